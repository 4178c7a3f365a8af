package train_test

import (
	"context"
	"fmt"
	"log"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

// Train on events held in memory, evaluate, and recommend. dataset.Read would read them from files.
func Example() {
	ctx := context.Background()
	meal := []string{"soup", "salad", "pasta", "cake", "coffee"}
	var events []dataset.Event
	for user := range 50 {
		for course := range 4 {
			events = append(events, dataset.Event{User: fmt.Sprint(user), Item: meal[(user+course)%len(meal)]})
		}
	}
	history, err := dataset.FromEvents(events, dataset.Options{})
	exitOn(err)
	split, err := history.Split(dataset.HoldoutLast)
	exitOn(err)

	config, err := model.Preset("hstu")
	exitOn(err)
	config.Epochs, config.Rate = 40, 0.01
	trainer, err := train.New(config, split, train.Options{})
	exitOn(err)
	exitOn(trainer.Fit(ctx, nil))
	snapshot, err := trainer.Snapshot() // or trainer.Save, and later model.Load
	exitOn(err)
	exitOn(trainer.Close())

	m, err := snapshot.Open(model.Options{})
	exitOn(err)
	report, err := train.Evaluate(ctx, m, split, train.EvalOptions{})
	exitOn(err)
	reply, err := m.Recommend(ctx, model.Request{History: []model.Event{{Item: "pasta"}, {Item: "cake"}}, Top: 1})
	exitOn(err)
	exitOn(m.Close())
	fmt.Println(report.Targets, "targets; after cake comes", reply.Items[0].Item)
	// Output: 50 targets; after cake comes coffee
}

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

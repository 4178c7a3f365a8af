package dataset_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/transducer/transducer/model/dataset"
)

func ExampleRead() {
	orders, err := dataset.Read(context.Background(), []string{"../../testdata/shop.csv"}, dataset.Options{Label: "name", MinEvents: 5})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(orders.Summary)
	// Output:
	// read 5964 events of 634 users on 120 items, 2025-01-02 21:49:00 to 2025-08-23 01:47:00 UTC
	// columns: user "customer", item "product", label "name", time "time"
	// Options.MinEvents dropped 66 users with 264 events
}

// The folder is as Spark writes it: the date is in the names of its subfolders, and a backslash escapes a quote.
func ExampleRead_folder() {
	orders, err := dataset.Read(context.Background(), []string{"testdata/writers/spark_csv"}, dataset.Options{Quote: "backslash", Label: "name"})
	if err != nil {
		log.Fatal(err)
	}
	history := orders.History(0)
	for i, item := range history.Items {
		fmt.Println(time.Unix(history.Times[i], 0).UTC().Format(time.DateOnly), orders.Labels[item])
	}
	// Output:
	// 1970-01-02 Best "dad" \ mug
	// 1970-01-03 12", red
}

func ExampleFromEvents() {
	noon := time.Date(2025, time.March, 3, 12, 0, 0, 0, time.UTC)
	orders, err := dataset.FromEvents([]dataset.Event{
		{User: "ann", Item: "grinder", Time: noon.Add(time.Hour)},
		{User: "bob", Item: "kettle", Time: noon},
		{User: "ann", Item: "beans", Time: noon},
	}, dataset.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for user, id := range orders.Users {
		for _, item := range orders.History(user).Items {
			fmt.Println(id, orders.Items[item])
		}
	}
	// Output:
	// ann beans
	// ann grinder
	// bob kettle
}

func ExampleLog_Split() {
	orders, err := dataset.FromEvents([]dataset.Event{
		{User: "ann", Item: "beans"}, {User: "ann", Item: "grinder"}, {User: "ann", Item: "mug"},
	}, dataset.Options{})
	if err != nil {
		log.Fatal(err)
	}
	split, err := orders.Split(dataset.HoldoutLast)
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range split.Cases {
		fmt.Printf("%s: predict %s from %d events\n", orders.Users[c.User], orders.Items[c.Targets[0]], len(c.History.Items))
	}
	// Output:
	// ann: predict mug from 2 events
}

package train

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

func TestLateAndHeldOutEventsAreLearntOnce(t *testing.T) {
	events := cyclicEvents(40, 8)
	parent, _ := trained(t, smallConfig(t), splitOf(t, events, dataset.HoldoutLast), onCPU)
	for user := range 5 {
		events = append(events, dataset.Event{User: fmt.Sprint(user), Item: "late", Time: time.Unix(1e9+5000, 0)})
	}
	split, config := splitOf(t, events, dataset.HoldoutNone), FineTuneConfig(parent)
	config.Batch = 100
	child, steps := finished(t, testkit.Must(FineTune(parent, config, split, Tuning{}, onCPU))(t))
	var counted int64
	for _, count := range contentsOf(child).Vocabulary.Counts {
		counted += count
	}
	if steps[0].Tokens != 40+5 || counted != int64(len(events)) || !slices.Contains(after(t, child, 100, "1"), "late") {
		t.Errorf("%d targets, and %d of %d events counted", steps[0].Tokens, counted, len(events))
	}
	_, err := FineTune(child, config, split, Tuning{}, onCPU)
	kerneltest.Refused(t, err, "nothing new")
}

func TestALogWithoutTimesIsLearntOnce(t *testing.T) {
	events := cyclicEvents(10, 6)
	for i := range events {
		events[i].Time = time.Time{}
	}
	parent, _ := trained(t, smallConfig(t), splitOf(t, events, dataset.HoldoutNone), onCPU)
	events = append(events, events[0], dataset.Event{User: "3", Item: "new"})
	if _, steps := tuned(t, parent, splitOf(t, events, dataset.HoldoutNone), Tuning{}, onCPU); steps[0].Tokens != 2 {
		t.Errorf("%d targets, want the repeat and the new item", steps[0].Tokens)
	}
}

func TestAModelOfFormat1CatchesUpOnWhatItHeldOut(t *testing.T) {
	parent := testkit.Must(model.Read("../../testdata/shop.model"))(t)
	log := testkit.Must(dataset.Read(t.Context(), []string{"../../testdata/shop.csv"}, dataset.Options{}))(t)
	split := testkit.Must(log.Split(dataset.HoldoutNone))(t)
	child, _ := finished(t, testkit.Must(FineTune(parent, FineTuneConfig(parent), split, Tuning{}, onCPU))(t))
	// One user's last event is newer than all that the model saw, and it cannot tell whether it held out the one before.
	if about := child.Describe(); about.Provenance.Events != len(log.Users)+1 || about.Format != 2 {
		t.Errorf("%d events of %d users, in format %d", about.Provenance.Events, len(log.Users), about.Format)
	}
	_, err := FineTune(child, FineTuneConfig(child), split, Tuning{}, onCPU)
	kerneltest.Refused(t, err, "nothing new")
}

func TestAnEventFarAheadHoldsBackNoOther(t *testing.T) {
	events := append(cyclicEvents(10, 4), dataset.Event{User: "0", Item: "1", Time: time.Unix(1e9+86400*200, 0)})
	parent, _ := trained(t, smallConfig(t), splitOf(t, events, dataset.HoldoutNone), onCPU)
	events = append(events, dataset.Event{User: "1", Item: "2", Time: time.Unix(1e9+86400, 0)})
	if _, steps := tuned(t, parent, splitOf(t, events, dataset.HoldoutNone), Tuning{}, onCPU); steps[0].Tokens != 1 {
		t.Errorf("%d targets", steps[0].Tokens)
	}
}

func TestAGradientThatIsNotFiniteIsCaughtWithoutClipping(t *testing.T) {
	trainer := newSmall(t, smallConfig(t), onCPU)
	testkit.Must(trainer.Step(t.Context(), randomBatch(1, 5)))(t)
	if norm := testkit.Must(trainer.state.Norm())(t); !(norm > 0) {
		t.Fatalf("the gradient was not measured: its norm is %v", norm)
	}
	last := trainer.network.Params[len(trainer.network.Params)-1]
	before := testkit.Must(trainer.state.Values(trainer.network.Params[0]))(t)
	testkit.Check(t, trainer.state.Set(last, slices.Repeat([]float32{float32(math.NaN())}, last.Len())))
	_, err := trainer.Step(t.Context(), randomBatch(1, 5))
	if !errors.Is(err, ErrDiverged) || !slices.Equal(testkit.Must(trainer.state.Values(trainer.network.Params[0]))(t), before) {
		t.Errorf("got %v, and the step was not skipped", err)
	}
}

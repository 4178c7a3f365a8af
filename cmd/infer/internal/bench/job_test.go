package bench

import (
	"context"
	"errors"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

func TestAJobThatLosesEventsHasNoTime(t *testing.T) {
	device := cpu.New()
	testkit.CloseLater(t, device)
	for lost, want := range [][2]string{{"", "1 events were predicted"}, {"read: got 19999 events", "read: got 19999 events"}} {
		program := Program{Folder: t.TempDir(), Run: func(ctx context.Context, args []string, watch func(any)) error {
			log := testkit.Must(dataset.Read(ctx, args[len(args)-3:][:1], dataset.Options{}))(t)
			log.Summary.Events -= lost
			watch(log.Summary)
			watch(train.Progress{Tokens: 1, EndsEpoch: true})
			return errors.New("it went no further")
		}}
		for pass, b := range testkit.Must(Select(kernels.F32, []string{"job:20k,500,1k"}, program))(t)[:len(want)] {
			if _, err := b.Measure(t.Context(), device); want[pass] == "" {
				testkit.Check(t, err)
			} else {
				testkit.Fails(t, err, want[pass])
			}
		}
	}
}

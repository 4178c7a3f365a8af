package bench

import (
	"context"
	"errors"
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// training times steps on one batch, from ids on the host to the loss on the host.
type training struct {
	size    size
	lengths []int
}

// largeCatalogue is a pass of T3, whose time should not depend on the number of items.
func largeCatalogue(pass string, items int, lengths []int) Benchmark {
	s := size{items: items, dim: 128, blocks: 4, heads: 2, sparse: true}
	return Benchmark{Case: "T3", Pass: pass, work: "train on 128 × jagged 200 with sparse Adagrad; " + s.String(), run: training{s, lengths}.run}
}

func (t training) run(ctx context.Context, device kernels.Device) (_ result, err error) {
	before := device.Allocated()
	trainer, err := t.size.trainer(model.Options{Backend: device})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, trainer.Close()) }()
	batch := t.size.histories(t.lengths)
	var losses []float32
	timed, err := wallClock(ctx, device, before, func() error {
		loss, err := trainer.Step(ctx, batch)
		losses = append(losses, loss)
		return err
	})
	if err != nil {
		return result{}, err
	}
	if first, last := losses[0], losses[len(losses)-1]; !(last < first) {
		return result{}, fmt.Errorf("the loss went from %v to %v in %d steps on one batch", first, last, len(losses))
	}
	if device.Info().ID == "cpu" {
		return timed, nil
	}
	return timed, t.compareWithCPU(ctx, batch, losses[:2])
}

// compareWithCPU repeats the first steps. The second loss depends on the first update.
func (t training) compareWithCPU(ctx context.Context, batch []dataset.History, losses []float32) (err error) {
	const tolerance = 0.01
	trainer, err := t.size.trainer(onCPU)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, trainer.Close()) }()
	for step, got := range losses {
		want, err := trainer.Step(ctx, batch)
		if err != nil {
			return err
		}
		if !within(got, want, tolerance*float64(want)) {
			return fmt.Errorf("step %d has loss %v, and %v on the CPU", step+1, got, want)
		}
	}
	return nil
}

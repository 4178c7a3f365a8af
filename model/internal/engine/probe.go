package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/transducer/transducer/model/internal/features"
	"github.com/transducer/transducer/model/internal/lease"
	"github.com/transducer/transducer/model/internal/modelfile"
)

// Probe runs a model on the CPU on a made-up history, and fails unless the result is finite. Weights that
// are finite can still be so large that they overflow. It costs little however large the catalogue is.
func Probe(file *modelfile.File) (err error) {
	const items, longest, multiplications = 16, 256, 1 << 27
	sample, err := file.Sample(items)
	if err != nil {
		return err
	}
	slot, err := Start(lease.OnCPU(), Model{File: sample}, Limits{})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, slot.Close()) }()
	call, err := slot.Begin(context.Background())
	if err != nil {
		return err
	}
	defer call.End()

	perEvent := 1
	for _, linear := range call.network.Linears {
		perEvent += linear.Weight.Len()
	}
	var events features.Events
	for i := range min(max(multiplications/perEvent, 2), longest) {
		events.Items, events.Times = append(events.Items, int32(i%sample.Vocabulary.Len())), append(events.Times, int64(i*i*i))
		events.Actions = append(events.Actions, features.Unknown)
	}
	end := len(events.Items)
	queries := []Query{{Mode: call.plainest, Sequence: call.Features.Window(call.Features.Readable(events), end, events.Times[end-1])}}
	if query := &queries[0]; query.Mode == TasksMode {
		query.Appended, query.Candidates = []features.Candidate{{Seen: int32(len(query.Items)), Time: query.Now}}, []int32{0}
	}
	if err := call.Submit(queries, false).Wait(); err != nil {
		return err
	}
	if !Finite(queries[0].Values) {
		return errors.New("its weights are so large that its scores are not finite")
	}
	return nil
}

// Finite reports whether no value is NaN or infinite.
func Finite(values []float32) bool {
	return !slices.ContainsFunc(values, func(value float32) bool { return math.IsNaN(float64(value)) || math.IsInf(float64(value), 0) })
}

package layers

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Schedule is the inputs of one graph that carry a [kernels.Batch] to its attention layers:
// which rows form each sequence, its pages and its mask. The batch may change from run to run.
type Schedule struct {
	name     string
	capacity kernels.Capacity
	words    *graph.Value
	needs    kernels.Needs // of the plan's launches, once it is recorded

	// Declared when a layer first needs them.
	groups []rowGroups
	zeros  map[int]*graph.Value // by width
}

// NewSchedule declares a schedule. length is the device's ScheduleLen for the capacity.
func NewSchedule(b *graph.Builder, name string, capacity kernels.Capacity, length int) *Schedule {
	if length < 1 {
		b.Failf("the device has no schedule for the capacity %+v", capacity)
	}
	return &Schedule{name: name, capacity: capacity, words: b.Input(name, kernels.I32, length), zeros: map[int]*graph.Value{}}
}

// Fill plans a batch for the plan's next Upload. Its slots must cover the live rows.
func (s *Schedule) Fill(device kernels.Device, plan *graph.Plan, batch kernels.Batch) error {
	if plan.Recorded() {
		batch.Only = s.needs
	}
	room := graph.Fill[int32](plan, s.words, s.words.Cols)
	planned, err := device.AppendSchedule(room[:0], s.capacity, batch)
	if err != nil {
		return err
	}
	if len(planned) > len(room) {
		return fmt.Errorf("%w: %s has %d elements, fewer than the device's ScheduleLen", kernels.ErrInvalid, s.name, s.words.Cols)
	}
	if words := graph.Fill[int32](plan, s.words, len(planned)); len(words) > 0 && &words[0] != &planned[0] {
		copy(words, planned)
	}
	for _, groups := range s.groups {
		groups.fill(plan, &batch)
	}
	return nil
}

func (s *Schedule) in(f *graph.Frame) kernels.Schedule {
	return kernels.Schedule{Capacity: s.capacity, Words: f.Tensor(s.words), Needs: &s.needs}
}

// zeroRow is as wide as a dense bias.
func (s *Schedule) zeroRow(b *graph.Builder) *graph.Value { return s.zerosOf(b, s.capacity.Longest) }

// zerosOf is an F32 input that is never filled.
func (s *Schedule) zerosOf(b *graph.Builder, cols int) *graph.Value {
	if s.zeros[cols] == nil {
		s.zeros[cols] = b.Input(fmt.Sprintf("%s zeros %d", s.name, cols), kernels.F32, cols)
	}
	return s.zeros[cols]
}

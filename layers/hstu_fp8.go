package layers

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// Grouping says which values of an FP8 operand of attention share a scale. The zero Grouping is no FP8.
type Grouping uint8

// The groupings, from the finest to the coarsest. Unused rows belong to no group.
const (
	ByRow      Grouping = iota + 1 // one head of a row
	ByBlock                        // one head of 128 rows of a sequence
	ByHead                         // one head of a sequence
	BySequence                     // all heads of a sequence
	ByTensor                       // everything, so that a sequence's rounding depends on the others
)

const groupBlockRows = 128

// rowGroups is the Groups of a [kernels.QuantizeHeads]. A group is named by its first row.
type rowGroups struct {
	grouping Grouping
	ofKeys   bool
	ids      *graph.Value
}

// groupsOf returns the groups of the rows of queries or keys, or nil if each row is its own.
func (s *Schedule) groupsOf(b *graph.Builder, grouping Grouping, ofKeys bool) *graph.Value {
	if grouping == ByRow {
		return nil
	}
	for _, known := range s.groups {
		if known.grouping == grouping && known.ofKeys == ofKeys {
			return known.ids
		}
	}
	side, rows := "query", s.capacity.Queries
	if ofKeys {
		side, rows = "key", s.capacity.Keys
	}
	ids := b.Input(fmt.Sprintf("%s %s groups %d", s.name, side, grouping), kernels.I32, rows)
	s.groups = append(s.groups, rowGroups{grouping, ofKeys, ids})
	return ids
}

func (g rowGroups) fill(plan *graph.Plan, batch *kernels.Batch) {
	slots := batch.Queries
	if g.ofKeys && batch.Keys.Offsets != nil {
		slots = batch.Keys
	}
	ids := graph.Fill[int32](plan, g.ids, g.ids.Cols)
	for row := range ids {
		ids[row] = -1
	}
	for i := range len(slots.Offsets) - 1 {
		first, end := slots.Offsets[i], slots.Offsets[i+1]
		if slots.Lengths != nil {
			end = first + slots.Lengths[i]
		}
		for row := first; row < end; row++ {
			switch g.grouping {
			case ByBlock:
				ids[row] = row - (row-first)%groupBlockRows
			case ByTensor:
				ids[row] = 0
			default:
				ids[row] = first
			}
		}
	}
}

// headed is one of attention's operands as its launches read it: floats, or FP8 codes with scales.
type headed struct{ values, scales *graph.Value }

func (h *HSTU) operand(b *graph.Builder, x *graph.Value, heads kernels.Heads, schedule *Schedule, ofKeys bool) headed {
	if h.FP8 == 0 {
		return headed{values: x}
	}
	groups, allHeads := schedule.groupsOf(b, h.FP8, ofKeys), h.FP8 >= BySequence
	codes := b.New(graph.Shape{Type: kernels.E4M3, Rows: x.Rows, Cols: x.Cols})
	scales := b.New(graph.Shape{Type: kernels.F32, Rows: x.Rows, Cols: heads.Count})
	b.Apply(graph.Op{Name: "quantize heads", In: list{x, groups}, Out: list{codes, scales}, Launch: func(f *graph.Frame) error {
		return f.Device.QuantizeHeads(kernels.QuantizeHeads{
			X: f.Tensor(x), Heads: heads, Groups: f.Tensor(groups), AllHeads: allHeads,
			Codes: f.Tensor(codes), Scales: f.Tensor(scales), Live: f.Live(x),
		})
	}})
	return headed{codes, scales}
}

package engine

import (
	"slices"
	"sync"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/rules"
)

// MaxBoosts bounds those of one query.
const MaxBoosts = 16

// Mask is some items of one version of a model. It goes to the device with the first query that has it, and stays for the next.
type Mask struct {
	set   rules.Set // nil if it was given as a list
	items func() []int32
	count int

	// The dispatcher's:
	batch      int64 // the last that has it
	generation int64 // of the pool in which it has a row
	row        int32
}

// Boost is added to the score of every item of a mask.
type Boost struct {
	*Mask
	By float32
}

// MaskOfSet keeps its argument.
func MaskOfSet(set rules.Set) *Mask {
	return &Mask{set: set, items: sync.OnceValue(set.Items), count: set.Len()}
}

// MaskOfList keeps its argument, which is rising and has no repeats.
func MaskOfList(items []int32) *Mask {
	return &Mask{items: func() []int32 { return items }, count: len(items)}
}

// Len counts the items.
func (m *Mask) Len() int { return m.count }

// Items lists them, rising.
func (m *Mask) Items() []int32 { return m.items() }

// Set is nil for a mask that was given as a list.
func (m *Mask) Set() rules.Set { return m.set }

// Has reports whether a mask has an item. The nil mask has all.
func (m *Mask) Has(item int32) bool {
	if m == nil || m.set != nil {
		return m == nil || m.set.Has(item)
	}
	_, found := slices.BinarySearch(m.items(), item)
	return found
}

// Within returns those of a mask's items that are in a set.
func (m *Mask) Within(set rules.Set) *Mask {
	switch {
	case m == nil:
		return MaskOfSet(set)
	case m.set != nil:
		return MaskOfSet(m.set.And(set))
	}
	return MaskOfList(slices.DeleteFunc(slices.Clone(m.items()), func(item int32) bool { return !set.Has(item) }))
}

// write sets the bit of each item's row of the table, in words that are clear.
func (m *Mask) write(words []uint32) {
	if m.set == nil {
		for _, item := range m.items() {
			row := item + arch.FirstItemRow
			words[row/32] |= 1 << (row % 32)
		}
		return
	}
	var carried uint32
	for at, word := range m.set {
		words[at], carried = word<<arch.FirstItemRow|carried, word>>(32-arch.FirstItemRow)
	}
	if carried != 0 {
		words[len(m.set)] = carried
	}
}

// maskPool holds a version's masks on the device. New ones take the next rows, so that one Write sends all of a batch's.
// When it is full it starts again, and those still in use are sent once more.
type maskPool struct {
	rows       kernels.Tensor // allocated for the first mask
	used       int
	generation int64
	staged     []uint32
}

// maskCapacity is the most masks of one batch, for a table of so many rows.
func maskCapacity(tableRows int) int {
	return min(max(batchIDs/maskWords(tableRows), 2*(1+MaxBoosts)), batchQueries)
}

func maskWords(tableRows int) int { return number.CeilDiv(tableRows, 32) }

// place gives each mask a row. It is safe while the batch before runs, since a device works in order.
func (p *maskPool) place(device kernels.Device, memory *layers.Weights, tableRows int, masks []*Mask) (err error) {
	if len(masks) == 0 {
		return nil
	}
	if !p.rows.Present() {
		if p.rows, err = memory.NewTensor(kernels.I32, maskCapacity(tableRows), maskWords(tableRows)); err != nil {
			return err
		}
		p.generation++
	}
	missing := slices.DeleteFunc(slices.Clone(masks), func(m *Mask) bool { return m.generation == p.generation })
	if len(missing) == 0 {
		return nil
	}
	if p.used+len(missing) > p.rows.Rows {
		p.generation, p.used, missing = p.generation+1, 0, masks
	}
	stride := p.rows.Stride
	p.staged = append(p.staged[:0], make([]uint32, len(missing)*stride)...)
	for i, m := range missing {
		m.write(p.staged[i*stride:])
	}
	if err := device.Write(p.rows.Buffer, p.rows.SliceRows(p.used, len(missing)).Offset, number.View[byte](p.staged)); err != nil {
		return err
	}
	for _, m := range missing {
		m.generation, m.row, p.used = p.generation, int32(p.used), p.used+1
	}
	return nil
}

// newMasks appends those of a query's masks that a batch lacks.
func (q *Query) newMasks(masks []*Mask, batch int64) []*Mask {
	if q.Mask != nil && q.Mask.batch != batch {
		masks = append(masks, q.Mask)
	}
	for _, boost := range q.Boosts {
		if boost.batch != batch {
			masks = append(masks, boost.Mask)
		}
	}
	return masks
}

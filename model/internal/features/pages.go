package features

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// PageSize is the number of rows in a page of a cache: one tile of a GPU's attention.
const PageSize = 64

// Paging is a sequence's place in a cache. With the zero Paging it has none.
type Paging struct {
	Pages  []int32
	Cached int // leading events whose rows are in the pages, and so get none in the batch
	Kept   int // leading events whose rows are in the pages after the batch
}

// pageInputs is what a plan with a cache has besides the Inputs of every plan.
type pageInputs struct {
	places *graph.Value
	kernels.Pages
}

// DeclarePlaces adds the input that gives each token's row in a cache, or −1.
func (in *Inputs) DeclarePlaces(b *graph.Builder) *graph.Value {
	in.paged = &pageInputs{places: b.Input("cache rows", kernels.I32, in.Items.Cols)}
	return in.paged.places
}

// fill returns the pages that the sequences read, and sets where their rows are written.
func (p *pageInputs) fill(plan *graph.Plan, offsets []int32, sequence func(i int) *Sequence) kernels.Pages {
	count := len(offsets) - 1
	places := graph.Fill[int32](plan, p.places, int(offsets[count]))
	p.Pages = kernels.Pages{Offsets: append(p.Offsets[:0], 0), IDs: p.IDs[:0], Lengths: p.Lengths[:0]}
	for i := range count {
		s, rows := sequence(i), places[offsets[i]:offsets[i+1]]
		p.IDs = append(p.IDs, s.Pages[:PagesFor(s.Cached)]...)
		p.Offsets, p.Lengths = append(p.Offsets, int32(len(p.IDs))), append(p.Lengths, int32(s.Cached))
		for row := range rows {
			if rows[row] = -1; s.Cached+row < s.Kept {
				event := s.Cached + row
				rows[row] = s.Pages[event/PageSize]*PageSize + int32(event%PageSize)
			}
		}
	}
	return p.Pages
}

// PagesFor is the number of pages that hold so many rows.
func PagesFor(rows int) int { return (rows + PageSize - 1) / PageSize }

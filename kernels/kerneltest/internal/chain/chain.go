package chain

import (
	"fmt"
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// chainCase is some links, each of which takes the result of the one before.
type chainCase struct {
	rows  rig.Extent
	in    kernels.Heads
	links []link
}

// link adds its operation to a chain.
type link interface{ add(*builder) }

// builder is a chain while its tensors are made.
type builder struct {
	*rig.Rig
	rows  rig.Extent
	live  kernels.Tensor
	start reference.Matrix // the first link's input, which it may still change
	first kernels.Tensor
	heads kernels.Heads // of the latest result
	built []builtLink
}

type builtLink struct {
	kernels.Link
	factor  float64
	outputs []kernels.Tensor // the result, and any other
	// compute returns the outputs. Its matrices have the columns of the tensors.
	compute func(round reference.Rounding, in reference.Matrix) []reference.Matrix
}

// in returns the next link's input. If that is the chain's own, the padding of its heads holds `padding`.
func (b *builder) in(padding float64) kernels.Tensor {
	if len(b.built) > 0 {
		return b.built[len(b.built)-1].outputs[0]
	}
	b.first = b.Input("in", b.Float, b.rows, rig.Spread(b.start, b.heads, padding))
	return b.first
}

// beside draws another input, if it is wanted.
func (b *builder) beside(name string, wanted bool, heads kernels.Heads) (kernels.Tensor, reference.Matrix) {
	if !wanted {
		return kernels.Tensor{}, reference.Matrix{}
	}
	values := b.Normal(b.rows.Live, heads.Count*heads.Size, 1)
	return b.Input(name, b.Float, b.rows, rig.Spread(values, heads, math.NaN())), values
}

// terms draws a term for each column, if they are wanted.
func (b *builder) terms(name string, wanted bool, heads kernels.Heads) (kernels.Tensor, reference.Matrix) {
	if !wanted {
		return kernels.Tensor{}, reference.Matrix{}
	}
	values := b.Normal(1, heads.Count*heads.Size, 1)
	return b.Constant(name, kernels.F32, rig.Spread(values, heads, math.NaN())), values
}

func (b *builder) output(name string, wanted bool) kernels.Tensor {
	if !wanted {
		return kernels.Tensor{}
	}
	return b.Output(name, b.Float, b.rows.Capacity, b.heads.Cols())
}

func (b *builder) dropout(wanted bool) (kernels.Dropout, reference.Dropout) {
	if !wanted {
		return kernels.Dropout{}, reference.Dropout{}
	}
	return b.Dropout(0.2, b.rows)
}

func (b *builder) link(op kernels.Linkable, passes, backward bool, compute func(reference.Rounding, reference.Matrix) []reference.Matrix, outputs ...kernels.Tensor) {
	factor := float64(rig.ValueFactor)
	if backward {
		factor = rig.GradientFactor
	}
	b.built = append(b.built, builtLink{kernels.Link{Op: op, Passing: passes}, factor, outputs, compute})
}

func (c chainCase) run(r *rig.Rig) {
	b := &builder{Rig: r, rows: c.rows, live: r.Live(c.rows), start: r.Normal(c.rows.Live, c.in.Count*c.in.Size, 1), heads: c.in}
	args := kernels.Chain{Fixed: true}
	for i, l := range c.links {
		l.add(b)
		b.built[i].Passing = b.built[i].Passing && i < len(c.links)-1
		args.Links = append(args.Links, b.built[i].Link)
	}
	r.Launch(func() error { return r.Device.Chain(args) })

	// The reference starts afresh from each result that is stored, so that a fault shows in its own link.
	exact := rig.Spread(b.start, c.in, 0)
	plain, rows := exact, reference.FirstRows(c.rows.Live)
	for i, l := range b.built {
		exacts, plains := l.compute(reference.Exact, exact), l.compute(rig.Rounding(r.Float), plain)
		for n, t := range l.outputs {
			if t.Present() && (n > 0 || !l.Passing) {
				name := fmt.Sprintf("output %d of link %d, %T%+[3]v,", n, i, c.links[i])
				r.Expect(name, t, c.rows.Live, exacts[n], r.Bound(l.factor, exacts[n], plains[n]))
			}
		}
		if exact, plain = exacts[0], plains[0]; !l.Passing {
			exact = r.Download(l.outputs[0], rows)
			plain = exact
		}
	}
}

package graph

import (
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
)

// passings notes whether the first link of each chain passes its result on.
type passings struct {
	kernels.Device
	seen []bool
}

func (p *passings) Chain(chain kernels.Chain) error {
	p.seen = append(p.seen, chain.Links[0].Passing)
	return nil
}

func TestLoweringFoldsWideLinksIntoProducts(t *testing.T) {
	device := &passings{Device: cpu.New()}
	testkit.CloseLater(t, device)
	lower := func(chainWidth int) *Plan {
		b := NewBuilder(kernels.Info{Float: kernels.F32, ChainWidth: chainWidth})
		x := b.External("x", kernels.Tensor{Type: kernels.F32, Rows: 4, Cols: 8})
		apply := func(name string, fold Fold, out *Value, in ...*Value) *Value {
			b.Apply(Op{Name: name, Fold: fold, Width: 65, In: in, Out: []*Value{out}, Link: func(*Frame) kernels.Linkable { return nil }})
			return out
		}
		link := func(name string, fold Fold, in ...*Value) *Value { return apply(name, fold, b.New(x.Shape), in...) }
		kept := link("kept norm", IntoReader, link("product", 0, link("norm", IntoReader, x)))
		y := link("product", 0, kept)
		y = link("product", 0, y, link("residual's norm", IntoReader, y))
		weights := apply("weights", 0, b.Effect(x), y, kept)
		dx := link("product", 0, y)
		bias := apply("bias", IntoSum, b.Effect(x), y)
		dx = link("norm backward", IntoWriter, dx)
		b.Keep(weights, bias, apply("lone bias", IntoSum, b.Effect(x), dx))
		plan := testkit.Must(b.Lower(NewArena(device)))(t)
		t.Cleanup(plan.Free)
		return plan
	}
	for width, want := range map[int]string{
		0:  "norm, product, kept norm, product, residual's norm, product, weights, product, bias, norm backward, lone bias",
		64: "norm + product, kept norm + product, residual's norm, product, weights + bias, product + norm backward, lone bias",
	} {
		if got := strings.Join(lower(width).Launches(), ", "); got != want {
			t.Errorf("with chains of width %d the launches are\n%s\nwant\n%s", width, got, want)
		}
	}
	plan := lower(64)
	plan.steps = slices.DeleteFunc(plan.steps, func(s *step) bool { return !strings.Contains(s.Name, "+") })
	testkit.Check(t, plan.Run())
	if want := []bool{true, false, false, true}; !slices.Equal(device.seen, want) {
		t.Errorf("the results that pass are %v, want %v", device.seen, want)
	}
}

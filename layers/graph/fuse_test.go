package graph

import (
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
)

func TestLoweringJoinsLinksAndDelaysSums(t *testing.T) {
	device := cpu.New()
	testkit.CloseLater(t, device)
	launches := func(chainWidth, rows int) string {
		b := NewBuilder(kernels.Info{Float: kernels.F32, ChainWidth: chainWidth})
		x := b.External("x", kernels.Tensor{Type: kernels.F32, Rows: rows, Cols: 8})
		apply := func(op Op, out *Value, in ...*Value) *Value {
			if op.In, op.Out = in, []*Value{out}; op.Launch == nil {
				op.Link = func(*Frame) kernels.Linkable { return nil }
			}
			b.Apply(op)
			b.Keep(out)
			return out
		}
		link := func(name string, in *Value) *Value { return apply(Op{Name: name, Width: 8}, b.New(x.Shape), in) }
		first := link("a", x)
		sum := apply(Op{Name: "sum 1"}, b.Effect(x), first)
		second := link("b", first)
		apply(Op{Name: "sum 2"}, b.Effect(x), second)
		link("unrelated", x)
		mixed := link("c", apply(Op{Name: "mix", MixesRows: true}, b.New(x.Shape), second))
		apply(Op{Name: "reader of sum 1", Launch: func(*Frame) error { return nil }}, b.Effect(x), sum)
		link("d", apply(Op{Name: "wide", Width: 65}, b.New(x.Shape), mixed))
		plan := testkit.Must(b.Lower(NewArena(device)))(t)
		defer plan.Free()
		return strings.Join(plan.Launches(), ", ")
	}
	got := []string{launches(0, 4), launches(64, 4), launches(64, lateBytes/32)}
	want := []string{
		"a, sum 1, b, sum 2, unrelated, mix, c, reader of sum 1, wide, d",
		"a + b, unrelated, mix + c, sum 1 + sum 2, reader of sum 1, wide, d",
		"a + b, sum 1 + sum 2, unrelated, mix + c, reader of sum 1, wide, d",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the launches are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

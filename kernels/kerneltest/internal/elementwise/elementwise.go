package elementwise

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func copyCases(l *rig.List) {
	add := func(s rig.Shape, fromF32, toF32 bool, variants ...rig.Variant) {
		l.Add(s.String()+rig.Flags("fromF32", fromF32, "toF32", toF32), func(r *rig.Rig) { runCopy(r, s, fromF32, toF32) }, variants...)
	}
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) { add(s, l.Coin(), l.Coin(), variants...) })
	for kinds := range 4 {
		add(rig.Shape{Rows: rig.Partial(70, 80), Cols: 131}, kinds&1 != 0, kinds&2 != 0, rig.Padded, rig.Odd)
	}
	add(rig.Shape{Rows: rig.Whole(1), Cols: 300001}, true, false)
	l.AddLarge(rig.HugeShape, func(r *rig.Rig) { runCopy(r, rig.HugeShape, false, false) })
}

func runCopy(r *rig.Rig, s rig.Shape, fromF32, toF32 bool) {
	from, to, x := r.Float, r.Float, r.Tall(s.Rows.Live, s.Cols, 1)
	if fromF32 {
		// Quarters of a bf16 step include the ties.
		from, x = kernels.F32, x.Map(func(float64) float64 { return float64(r.Random.IntN(2048)-1024) / 512 })
	}
	if toF32 {
		to = kernels.F32
	}
	args := kernels.Copy{From: r.Input("From", from, s.Rows, x), To: r.Output("To", to, s.Rows.Capacity, s.Cols), Live: r.Live(s.Rows)}
	r.Launch(func() error { return r.Device.Copy(args) })
	r.Expect("To", args.To, s.Rows.Live, x.Map(rig.Rounding(to)), 0)
}

func addCases(l *rig.List) {
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		l.Add(s, func(r *rig.Rig) { RunAdd(r, s, "") }, variants...)
	})
	for _, target := range []string{"A", "B"} {
		l.Add("into"+target, func(r *rig.Rig) { RunAdd(r, rig.UsualShape, target) }, rig.Padded, rig.Odd)
	}
	l.AddLarge(rig.HugeShape, func(r *rig.Rig) { RunAdd(r, rig.HugeShape, "A") })
}

// RunAdd checks one sum, written to the input that target names or else to a tensor of its own.
func RunAdd(r *rig.Rig, s rig.Shape, target string) {
	a, b := r.Tall(s.Rows.Live, s.Cols, 1), r.Tall(s.Rows.Live, s.Cols, 1)
	args := kernels.Add{A: r.Input("A", r.Float, s.Rows, a), B: r.Input("B", r.Float, s.Rows, b), Live: r.Live(s.Rows)}
	args.Out = r.OutputOr("Out", target != "", map[string]kernels.Tensor{"": args.A, "A": args.A, "B": args.B}[target])
	r.Launch(func() error { return r.Device.Add(args) })
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.Matrix { return reference.Add(round, a, b) })
	r.Expect("Out", args.Out, s.Rows.Live, exact, r.Bound(rig.ValueFactor, exact, plain))
}

func siluBackwardCases(l *rig.List) {
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		l.Add(s, func(r *rig.Rig) { runSiLUBackward(r, s, 3, false) }, variants...)
	})
	l.Add("inPlace", func(r *rig.Rig) { runSiLUBackward(r, rig.UsualShape, 3, true) }, rig.Padded, rig.Odd)
	l.Add("saturated", func(r *rig.Rig) { runSiLUBackward(r, rig.UsualShape, 100, false) })
}

func runSiLUBackward(r *rig.Rig, s rig.Shape, deviation float64, inPlace bool) {
	pre, dOut := r.Tall(s.Rows.Live, s.Cols, deviation), r.Tall(s.Rows.Live, s.Cols, 1)
	args := kernels.SiLUBackward{Pre: r.Input("Pre", r.Float, s.Rows, pre), DOut: r.Input("DOut", r.Float, s.Rows, dOut), Live: r.Live(s.Rows)}
	args.DPre = r.OutputOr("DPre", inPlace, args.DOut)
	r.Launch(func() error { return r.Device.SiLUBackward(args) })
	exact, plain := rig.Twice(r, func(round reference.Rounding) reference.Matrix { return reference.SiLUBackward(round, pre, dOut) })
	r.Expect("DPre", args.DPre, s.Rows.Live, exact, r.Bound(rig.GradientFactor, exact, plain))
}

func columnSumCases(l *rig.List) {
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		l.Add(s, func(r *rig.Rig) { runColumnSum(r, s) }, variants...)
	})
	wide := rig.Shape{Rows: rig.Whole(5), Cols: 9001}
	l.Add(wide, func(r *rig.Rig) { runColumnSum(r, wide) })
}

func runColumnSum(r *rig.Rig, s rig.Shape) {
	x := r.Tall(s.Rows.Live, s.Cols, 1)
	sum, start := r.Accumulator("Sum", 1, s.Cols, 1)
	args := kernels.ColumnSum{X: r.Input("X", r.Float, s.Rows, x), Sum: sum, Live: r.Live(s.Rows)}
	r.Launch(func() error { return r.Device.ColumnSum(args) })
	want := reference.ColumnSum(rig.TimesRepeats(x, s.Rows.Live))
	r.ExpectSum("Sum", sum, start, want, rig.F32Bound(want))
}

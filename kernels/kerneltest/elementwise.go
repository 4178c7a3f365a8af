package kerneltest

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// shape is the size of an operation that treats rows alike.
type shape struct {
	rows extent
	cols int
}

func (s shape) String() string { return fmt.Sprintf("R%v,C%d", s.rows, s.cols) }

var (
	usualShape = shape{partial(150, 300), 50}
	hugeShape  = shape{whole(1<<21 + 77), 1024} // more than 2³¹ elements
	rowWidths  = []int{1, 2, 3, 7, 8, 9, 31, 32, 33, 50, 64, 127, 128, 129, 255, 256, 257, 512, 520, 1023, 1024, 1025, 2048, 2056, 4095, kernels.MaxRowWidth}
)

// eachShape calls add with the shapes that every such operation must handle.
func (l *list) eachShape(add func(shape, ...variant)) {
	for _, cols := range rowWidths {
		add(shape{whole(min(37, 3+8192/cols)), cols})
	}
	add(usualShape, everyVariant...)
	add(shape{partial(33, 40), 256}, everyVariant...)
	add(shape{whole(1), 64})
	add(shape{partial(20001, 20480), 12})
	for _, rows := range liveExtents {
		add(shape{rows, 72})
	}
	for range randomCases {
		add(shape{l.anyExtent(200), l.upTo(300)}, l.anyVariant())
	}
}

func copyCases(l *list) {
	add := func(s shape, fromF32, toF32 bool, variants ...variant) {
		l.add(s.String()+flags("fromF32", fromF32, "toF32", toF32), func(r *rig) { s.copy(r, fromF32, toF32) }, variants...)
	}
	l.eachShape(func(s shape, variants ...variant) { add(s, l.coin(), l.coin(), variants...) })
	for kinds := range 4 {
		add(shape{partial(70, 80), 131}, kinds&1 != 0, kinds&2 != 0, padded, odd)
	}
	add(shape{whole(1), 300001}, true, false)
	l.addLarge(hugeShape, func(r *rig) { hugeShape.copy(r, false, false) })
}

func (s shape) copy(r *rig, fromF32, toF32 bool) {
	from, to, x := r.float, r.float, r.tall(s.rows.live, s.cols, 1)
	if fromF32 {
		// Quarters of a bf16 step include the ties.
		from, x = kernels.F32, x.Map(func(float64) float64 { return float64(r.random.IntN(2048)-1024) / 512 })
	}
	if toF32 {
		to = kernels.F32
	}
	args := kernels.Copy{From: r.input("From", from, s.rows, x), To: r.output("To", to, s.rows.capacity, s.cols), Live: r.live(s.rows)}
	r.launch(func() error { return r.device.Copy(args) })
	r.expect("To", args.To, s.rows.live, x.Map(rounding(to)), 0)
}

func addCases(l *list) {
	l.eachShape(func(s shape, variants ...variant) { l.add(s, func(r *rig) { s.add(r, "") }, variants...) })
	for _, target := range []string{"A", "B"} {
		l.add("into"+target, func(r *rig) { usualShape.add(r, target) }, padded, odd)
	}
	l.addLarge(hugeShape, func(r *rig) { hugeShape.add(r, "A") })
}

func (s shape) add(r *rig, target string) {
	a, b := r.tall(s.rows.live, s.cols, 1), r.tall(s.rows.live, s.cols, 1)
	args := kernels.Add{A: r.input("A", r.float, s.rows, a), B: r.input("B", r.float, s.rows, b), Live: r.live(s.rows)}
	args.Out = r.outputOr("Out", target != "", map[string]kernels.Tensor{"": args.A, "A": args.A, "B": args.B}[target])
	r.launch(func() error { return r.device.Add(args) })
	exact, plain := twice(r, func(round reference.Rounding) matrix { return reference.Add(round, a, b) })
	r.expect("Out", args.Out, s.rows.live, exact, r.bound(valueFactor, exact, plain))
}

// outputOr makes an output shaped as input or, in place, hands over input itself.
func (r *rig) outputOr(name string, inPlace bool, input kernels.Tensor) kernels.Tensor {
	if inPlace {
		return r.writable(input)
	}
	return r.output(name, input.Type, input.Rows, input.Cols)
}

func siluBackwardCases(l *list) {
	l.eachShape(func(s shape, variants ...variant) {
		l.add(s, func(r *rig) { s.siluBackward(r, 3, false) }, variants...)
	})
	l.add("inPlace", func(r *rig) { usualShape.siluBackward(r, 3, true) }, padded, odd)
	l.add("saturated", func(r *rig) { usualShape.siluBackward(r, 100, false) })
}

func (s shape) siluBackward(r *rig, deviation float64, inPlace bool) {
	pre, dOut := r.tall(s.rows.live, s.cols, deviation), r.tall(s.rows.live, s.cols, 1)
	args := kernels.SiLUBackward{Pre: r.input("Pre", r.float, s.rows, pre), DOut: r.input("DOut", r.float, s.rows, dOut), Live: r.live(s.rows)}
	args.DPre = r.outputOr("DPre", inPlace, args.DOut)
	r.launch(func() error { return r.device.SiLUBackward(args) })
	exact, plain := twice(r, func(round reference.Rounding) matrix { return reference.SiLUBackward(round, pre, dOut) })
	r.expect("DPre", args.DPre, s.rows.live, exact, r.bound(gradientFactor, exact, plain))
}

func columnSumCases(l *list) {
	l.eachShape(func(s shape, variants ...variant) { l.add(s, s.columnSum, variants...) })
	wide := shape{whole(5), 9001}
	l.add(wide, wide.columnSum)
}

func (s shape) columnSum(r *rig) {
	x := r.tall(s.rows.live, s.cols, 1)
	sum, start := r.accumulator("Sum", 1, s.cols, 1)
	args := kernels.ColumnSum{X: r.input("X", r.float, s.rows, x), Sum: sum, Live: r.live(s.rows)}
	r.launch(func() error { return r.device.ColumnSum(args) })
	want := reference.ColumnSum(timesRepeats(x, s.rows.live))
	r.expectSum("Sum", sum, start, want, f32Bound(want))
}

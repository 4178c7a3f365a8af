package vec

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var (
	nan      = float32(math.NaN())
	infinity = float32(math.Inf(1))
)

// guard is the number of elements past a list's end that must be left alone.
const guard = PanelCols

func normal(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return values
}

func requireNear(t *testing.T, got, want []float32, tolerance float64, context any) {
	t.Helper()
	for i := range want {
		g, w := float64(got[i]), float64(want[i])
		if g != w && !(math.IsNaN(g) && math.IsNaN(w)) && !(math.Abs(g-w) <= tolerance*(1+math.Abs(w))) {
			t.Fatalf("%v: element %d is %v, want %v", context, i, g, w)
		}
	}
}

// lists are a routine's arguments. It may change any of them.
type lists struct {
	a, b, c, d []float32
	keep, ids  []int32
	table      []float32
	result     []float32
}

const tableRows, tableStride = 9, 150

func newLists(n int) (l lists, memory []float32) {
	random := rand.New(rand.NewPCG(uint64(n), 0))
	memory = normal(random, 4*(n+guard)+tableRows*tableStride+2*tableRows)
	for i, list := range []*[]float32{&l.a, &l.b, &l.c, &l.d} {
		*list = memory[i*(n+guard):][:n]
	}
	l.table, l.result = memory[4*(n+guard):], memory[len(memory)-2*tableRows:]
	for range n {
		l.keep = append(l.keep, -random.Int32N(2))
	}
	for range n % tableRows {
		l.ids = append(l.ids, random.Int32N(tableRows))
	}
	return l, memory
}

func compare[F any](t *testing.T, name string, routine, twin F, call func(F, lists)) {
	t.Run(name, func(t *testing.T) {
		for n := range tableStride {
			l, got := newLists(n)
			call(routine, l)
			l, want := newLists(n)
			call(twin, l)
			requireNear(t, got, want, 1e-5, n)
		}
	})
}

func TestRoutinesMatchTwins(t *testing.T) { onEachPath(t, routinesMatchTwins) }

func routinesMatchTwins(t *testing.T) {
	type floats = []float32
	withSpecials := func(x floats) floats {
		for i := 3; i < len(x); i += 5 {
			x[i] = floats{nan, -infinity, 0}[i%3]
		}
		return x
	}
	binary := func(f func(_, _, _ floats), l lists) { f(l.a, l.b, l.c); f(l.c, l.d, l.c) }
	unary := func(f func(_, _ floats, _ float32), l lists) { Mul(l.b, l.b, l.b); f(l.a, l.b, 0.3); f(l.c, l.c, -0.3) }
	search := func(f func(floats, float32) int, l lists) {
		for i, least := range []float32{-infinity, -1, 0, 2, 9, nan} {
			l.result[i] = float32(f(withSpecials(l.a), least))
		}
	}
	compare(t, "Add", Add, addGo, binary)
	compare(t, "Mul", Mul, mulGo, binary)
	compare(t, "SiLUBackward", SiLUBackward, siluBackwardGo, binary)
	compare(t, "Scale", Scale, scaleGo, unary)
	compare(t, "InverseRoot", InverseRoot, inverseRootGo, unary)
	compare(t, "Exp", Exp, expGo, unary)
	compare(t, "FindAtLeast", FindAtLeast, findAtLeastGo, search)
	compare(t, "CountAtLeast", CountAtLeast, countAtLeastGo, search)
	compare(t, "Combine", Combine, combineGo, func(f func(_, _, _ floats, _, _ float32), l lists) { f(l.a, l.b, l.c, 2, -0.7) })
	compare(t, "Select", Select, selectGo, func(f func(_, _ floats, _ []int32, _ float32), l lists) {
		f(l.a, withSpecials(l.b), l.keep, 0.5)
	})
	compare(t, "Dropout", Dropout, dropoutGo, func(f func(_, _ floats, _, _ uint32, _ float32), l lists) {
		f(l.a, l.b, uint32(len(l.a))*0x3C6EF372, uint32(len(l.a))*(math.MaxUint32/tableStride), 1.25)
	})
	compare(t, "Sum", Sum, sumGo, func(f func(floats) float32, l lists) { l.result[0] = f(l.a) })
	compare(t, "Dot", Dot, dotGo, func(f func(_, _ floats) float32, l lists) { l.result[0] = f(l.a, l.b) })
	compare(t, "Max", Max, maxGo, func(f func(floats) float32, l lists) {
		Select(l.b, l.b, slices.Repeat([]int32{-1}, len(l.b)), -9) // all below the zeros of a partial load
		l.result[0], l.result[1] = f(withSpecials(l.a)), f(l.b)
	})
	compare(t, "SiLU", SiLU, siluGo, func(f func(_, _ floats, _, _ float32), l lists) { f(l.a, l.b, 30, 0.5); f(l.c, l.c, 1, 1) })
	compare(t, "SiLUBoth", SiLUBoth, siluBothGo, func(f func(_, _ floats, _, _ float32), l lists) { f(l.a, l.b, 3, 0.5) })
	compare(t, "AdamW", AdamW, adamWGo, func(f func(_, _, _, _ floats, _, _, _, _, _ float32), l lists) {
		Mul(l.d, l.d, l.d)
		f(l.a, l.b, l.c, l.d, 0.9, 0.98, 0.95, 0.1, 0.01)
	})
	compare(t, "DotRows", DotRows, dotRowsGo, func(f func(_ []int32, _, _, _, _ floats, _ int), l lists) {
		f(l.ids, l.result, l.result[tableRows:], l.a, l.table, tableStride)
	})
	compare(t, "SumRows", SumRows, sumRowsGo, func(f func(_ []int32, _, _, _ floats, _ int), l lists) {
		f(l.ids, l.result, l.a, l.table, tableStride)
	})
}

func TestExpOverItsRange(t *testing.T) { onEachPath(t, expOverItsRange) }

func expOverItsRange(t *testing.T) {
	var x []float32
	for value := float32(-87); value < 88; value += 0.003 {
		x = append(x, value)
	}
	got := make([]float32, len(x))
	Exp(got, x, 0)
	for i, value := range x {
		if want := math.Exp(float64(value)); math.Abs(float64(got[i])/want-1) > 5e-7 {
			t.Fatalf("exp(%v) = %v, want %v", value, got[i], want)
		}
	}

	extremes := []float32{-infinity, -1e30, -200, 200, 1e30, infinity, nan}
	Exp(got[:len(extremes)], extremes, 0)
	requireNear(t, got, []float32{0, 0, 0, infinity, infinity, infinity, nan}, 0, "exp")
	SiLU(got[:len(extremes)-1], extremes[1:], 1, 1)
	requireNear(t, got, []float32{0, 0, 200, 1e30, infinity, nan}, 0, "silu")
}

func TestProductsMatchPlainLoops(t *testing.T) { onEachPath(t, productsMatchPlainLoops) }

func productsMatchPlainLoops(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	matrix := func(rows, cols int) Matrix {
		stride := cols + random.IntN(4)
		return Matrix{normal(random, rows*stride+guard), stride}
	}
	for round := range 1000 {
		rows, cols, depth := 1+random.IntN(20), 1+random.IntN(150), 1+random.IntN(30)
		a, b := matrix(rows, depth), matrix(depth, cols)
		p := Product{Rows: rows, Cols: cols, Depth: depth, A: a, C: matrix(rows, cols), TransposedA: round%2 == 0}
		if p.TransposedA {
			p.A = matrix(depth, rows)
			Transpose(p.A, a, rows, depth)
		}
		memory := slices.Repeat([]float32{nan}, depth*(cols+PanelCols))
		if random.IntN(2) == 0 {
			p.B = Pack(memory, b, depth, cols)
			requireNear(t, p.B.data, packGo(normal(random, len(memory)), b, depth, cols).data, 0, []int{depth, cols})
		} else {
			stored := matrix(cols, depth)
			Transpose(stored, b, depth, cols)
			p.B = PackTransposed(memory, stored, depth, cols)
		}
		p.Addend = []Matrix{{}, p.C, {Data: normal(random, cols)}}[round%3]

		want := Matrix{slices.Clone(p.C.Data), p.C.Stride}
		for i := range rows {
			for j := range cols {
				var sum float64
				if p.Addend.Data != nil {
					sum = float64(p.Addend.Row(i, cols)[j])
				}
				for k := range depth {
					sum += float64(a.Row(i, depth)[k]) * float64(b.Row(k, cols)[j])
				}
				want.Row(i, cols)[j] = float32(sum)
			}
		}
		before := slices.Clone(p.C.Data)
		for _, multiply := range []func(Product){Multiply, multiplyGo} {
			copy(p.C.Data, before)
			multiply(p)
			requireNear(t, p.C.Data, want.Data, 1e-5, []int{rows, cols, depth})
		}

		got := matrix(cols, depth)
		want = Matrix{slices.Clone(got.Data), got.Stride}
		Transpose(got, b, depth, cols)
		transposeGo(want, b, depth, cols)
		requireNear(t, got.Data, want.Data, 0, []int{depth, cols})
	}
}

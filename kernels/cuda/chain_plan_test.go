package cuda

import (
	"slices"
	"testing"
	"unsafe"

	"github.com/transducer/transducer/kernels"
)

// someTensor is a bf16 matrix in memory of its own.
func someTensor(rows, cols int) kernels.Tensor {
	return kernels.Tensor{Buffer: new(buffer), Type: kernels.BF16, Rows: rows, Cols: cols, Stride: kernels.BF16.Pad(cols)}
}

func TestChainsAreCutWhereTheyMustBe(t *testing.T) {
	rows := func(cols int) kernels.Tensor { return someTensor(100, cols) }
	forward := func(dim, heads int, change func(*kernels.MatMul)) []kernels.Linkable {
		y, h, z := rows(heads), rows(dim), rows(dim)
		output := kernels.MatMul{A: y, B: someTensor(dim, heads), C: h, Epilogue: kernels.Epilogue{Residual: rows(dim)}}
		change(&output)
		return []kernels.Linkable{
			kernels.Norm{X: rows(heads), Gate: rows(heads), Out: y}, output, kernels.Norm{X: output.C, Out: z},
			kernels.MatMul{A: z, B: someTensor(4*heads, dim), C: rows(4 * heads), Epilogue: kernels.Epilogue{SiLU: true}},
		}
	}
	backward := func(dim, heads int) []kernels.Linkable {
		dPre, dz, dh, dy := rows(4*heads), rows(dim), rows(dim), rows(heads)
		return []kernels.Linkable{
			kernels.SiLUBackward{Pre: rows(4 * heads), DOut: rows(4 * heads), DPre: dPre},
			kernels.MatMul{Layout: kernels.NN, A: dPre, B: someTensor(4*heads, dim), C: dz},
			kernels.NormBackward{Norm: kernels.Norm{X: rows(dim)}, DOut: dz, Residual: rows(dim), DX: dh},
			kernels.MatMul{Layout: kernels.NN, A: dh, B: someTensor(dim, heads), C: dy},
			kernels.NormBackward{Norm: kernels.Norm{X: rows(heads), Gate: rows(heads)}, DOut: dy, DX: rows(heads), DGate: rows(heads)},
		}
	}
	same := func(*kernels.MatMul) {}
	for name, c := range map[string]struct {
		ops  []kernels.Linkable
		want []int // links in each launch
	}{
		"forward":            {forward(50, 64, same), []int{4}},
		"widest forward":     {forward(256, 256, same), []int{4}},
		"wide residual":      {forward(257, 64, same), []int{1, 1, 1, 1}},
		"wide heads":         {forward(64, 264, same), []int{1, 3}},
		"in place":           {forward(64, 64, func(m *kernels.MatMul) { m.Residual = m.C }), []int{1, 1, 2}},
		"residual from norm": {forward(64, 64, func(m *kernels.MatMul) { m.Residual = m.A }), []int{1, 3}},
		"unaligned weights":  {forward(64, 64, func(m *kernels.MatMul) { m.B.Offset = 2 }), []int{1, 1, 2}},
		"other live rows":    {forward(64, 64, func(m *kernels.MatMul) { m.Live = rows(1) }), []int{1, 1, 2}},
		"backward":           {backward(50, 64), []int{5}},
		"widest backward":    {backward(256, 256), []int{5}},
		"wide heads back":    {backward(64, 264), []int{3, 1, 1}},
	} {
		var links []kernels.Link
		for _, op := range c.ops {
			links = append(links, kernels.Link{Op: op})
		}
		var got []int
		for len(links) > 0 {
			taken := max(planChain(links).links, 1)
			got, links = append(got, taken), links[taken:]
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the launches take %v links, want %v", name, got, c.want)
		}
	}
}

func TestAResultThatPassesMayLieWhereTheLaunchReads(t *testing.T) {
	x, y := someTensor(100, 64), someTensor(100, 64)
	links := []kernels.Link{
		{Op: kernels.MatMul{A: x, B: someTensor(64, 64), C: y}},
		{Op: kernels.Norm{X: y, Out: x}, Passing: true},
		{Op: kernels.MatMul{A: x, B: someTensor(512, 64), C: someTensor(100, 512)}},
	}
	if whole, cut := planChain(links).links, planChain(links[:2]).links; whole != 3 || cut != 1 {
		t.Errorf("a launch takes %d of three links and %d of two, want 3 and 1", whole, cut)
	}
}

func TestOnlyManyRowsThatKeepNothingAreTall(t *testing.T) {
	for _, c := range []struct {
		rows                             int
		keepsNorm, keepsPre, drops, want bool
	}{{rows: 8449, want: true}, {rows: 8448}, {rows: 9000, keepsNorm: true}, {rows: 9000, keepsPre: true}, {rows: 9000, drops: true}} {
		norm := kernels.Norm{X: someTensor(c.rows, 256), Out: someTensor(c.rows, 256)}
		product := kernels.MatMul{A: norm.Out, B: someTensor(1024, 256), C: someTensor(c.rows, 1024), Epilogue: kernels.Epilogue{SiLU: true}}
		if c.keepsPre {
			product.Pre = someTensor(c.rows, 1024)
		}
		if c.drops {
			norm.Dropout.Rate = 0.2
		}
		plan := planChain([]kernels.Link{{Op: norm, Passing: !c.keepsNorm}, {Op: product}})
		if got := (&device{multiprocessors: 132}).isTall(&plan); plan.links != 2 || got != c.want {
			t.Errorf("%+v: a launch of %d links is tall: %v", c, plan.links, got)
		}
	}
}

// The kernel asserts the same size.
func TestALegHasTheSizeOfItsTwin(t *testing.T) {
	if size := unsafe.Sizeof(legParams{}); size != legBytes {
		t.Errorf("a leg has %d bytes, want %d", size, legBytes)
	}
}

func TestANetworkOfFewRowsIsOneLaunch(t *testing.T) {
	network := func(rows, heads, blocks int) (links []kernels.Link) {
		add := func(ops ...kernels.Linkable) {
			for _, op := range ops {
				links = append(links, kernels.Link{Op: op})
			}
		}
		width := 32 * heads
		h := someTensor(rows, width)
		add(kernels.Embed{Items: kernels.Lookup{Table: someTensor(9, width)}, Out: h})
		for range blocks {
			z, q, a, y, next := someTensor(rows, width), someTensor(rows, width), someTensor(rows, width), someTensor(rows, width), someTensor(rows, width)
			add(kernels.Norm{X: h, Out: z}, kernels.MatMul{A: z, B: someTensor(width, width), C: q, Epilogue: kernels.Epilogue{SiLU: true}},
				kernels.HSTU{
					Q: q, K: q, V: q, Out: a, Heads: kernels.Heads{Count: heads, Size: 32, Stride: 32},
					Schedule: kernels.Schedule{Capacity: kernels.Capacity{Sequences: 1, Queries: rows, Keys: rows}},
				},
				kernels.Norm{X: a, Out: y}, kernels.MatMul{A: y, B: someTensor(width, width), C: next, Epilogue: kernels.Epilogue{Residual: h}})
			h = next
		}
		user := someTensor(1, width)
		add(kernels.Embed{Items: kernels.Lookup{Table: h}, Out: user}, kernels.Norm{X: user, Out: someTensor(1, width)})
		return links
	}
	for _, c := range []struct{ rows, heads, blocks, legs, left int }{
		{256, 2, 8, 10, 0}, {256, 8, 16, 34, 0}, {256, 2, 70, maxLegs, 35}, {4096, 2, 1, 0, 8},
	} {
		links := network(c.rows, c.heads, c.blocks)
		if legs, taken := (&device{multiprocessors: 132}).planRelay(links); len(legs) != c.legs || len(links)-taken != c.left {
			t.Errorf("%+v: %d legs leave %d links", c, len(legs), len(links)-taken)
		}
	}
}

package cuda

import (
	"slices"
	"testing"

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

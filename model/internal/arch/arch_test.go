package arch

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/weights"
)

// plainTransformer encodes one sequence in float64, from the parameters' names and shapes in a file.
func plainTransformer(c Shape, values map[string][]float32, firstRow, length int) reference.Matrix {
	type matrix = reference.Matrix
	exact, size := reference.Exact, c.HeadSize
	param := func(name string, cols int) matrix {
		stored := values[name+".weight"]
		return reference.Generate(len(stored)/cols, cols, func(row, col int) float64 { return float64(stored[row*cols+col]) })
	}
	columns := func(m matrix, first, count int) matrix {
		return reference.Generate(m.Rows, count, func(row, col int) float64 { return m.At(row, first+col) })
	}
	linear := func(name string, x matrix) matrix { return reference.Product(x, param(name, x.Cols)) }
	norm := func(name string, x matrix) matrix {
		return reference.AffineNorm{Norm: reference.Norm{Kind: kernels.RMSNorm, Eps: 1e-6, X: x}, Weight: param(name, c.Dim)}.Forward(exact)
	}
	table := param("items", c.Dim)
	h := reference.Generate(length, c.Dim, func(row, col int) float64 {
		item, _, _ := tokenAt(firstRow + row)
		return math.Sqrt(float64(c.Dim)) * table.At(int(item), col)
	})
	for i := range c.Blocks {
		name := fmt.Sprintf("blocks.%d.", i)
		qkv := linear(name+"qkv", norm(name+"attention_norm", h))
		turned := func(head int) matrix {
			return reference.Rotate(exact, columns(qkv, head*size, size), size, reference.FirstRows(length), 10000)
		}
		attended := reference.Generate(length, c.Heads*size, func(row, col int) float64 {
			head := col / size
			shared := head / (c.Heads / c.KeyHeads)
			sum, total := 0.0, 0.0
			query := matrix{Rows: 1, Cols: size, Data: turned(head).Row(row)}
			for key, score := range reference.Product(query, turned(c.Heads+shared)).Data[:row+1] {
				weight := math.Exp(score / math.Sqrt(float64(size)))
				sum, total = sum+weight*qkv.At(key, (c.Heads+c.KeyHeads+shared)*size+col%size), total+weight
			}
			return sum / total
		})
		h = reference.Add(exact, h, linear(name+"output", attended))
		gateUp := linear(name+"gate_up", norm(name+"feed_forward_norm", h))
		swiglu := reference.Activate{Function: kernels.SiLU, X: columns(gateUp, 0, c.FeedForward), Gate: columns(gateUp, c.FeedForward, c.FeedForward)}
		h = reference.Add(exact, h, linear(name+"down", swiglu.Forward(exact)))
	}
	return reference.Norm{Kind: kernels.UnitNorm, X: norm("final_norm", h)}.Forward(exact)
}

func TestTransformerMatchesFloat64(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		c := testShape(Transformer).Resolved()
		r := newRig(t, device, c)
		var want []float32
		for i, end := range testOffsets[1:] {
			for _, value := range plainTransformer(c, r.values, int(testOffsets[i]), int(end-testOffsets[i])).Data {
				want = append(want, float32(value))
			}
		}
		got, _ := r.run(pass{})
		expectClose(t, "the encoding", got, want, kerneltest.Bound(device, 1e-5, 2e-2))
	})
}

// Differences need f32, so a GPU is compared with the CPU instead.
func TestGradientsAreSlopes(t *testing.T) {
	eachArchitecture(t, func(t *testing.T, c Shape) {
		r := newRig(t, newCPU(t), c)
		for i, gradient := range r.gradients() {
			p, length := r.network.Params[i], 0.0
			for _, slope := range gradient {
				length = math.Hypot(length, float64(slope))
			}
			lossAlongGradient := func(distance float64) float64 {
				moved := slices.Clone(r.values[p.Name])
				for j, slope := range gradient {
					moved[j] += float32(distance/length) * slope
				}
				testkit.Check(t, r.state.Set(p, moved))
				_, loss := r.run(pass{training: true})
				return loss
			}
			distance := 1e-3 / min(length, 1) // so that the loss changes by far more than its rounding
			if slope := (lossAlongGradient(distance) - lossAlongGradient(-distance)) / (2 * distance); !(math.Abs(slope-length) <= 0.01*length) {
				t.Errorf("%s: the slope is %.5f, and the gradient's length %.5f", p.Name, slope, length)
			}
			testkit.Check(t, r.state.Set(p, r.values[p.Name]))
		}
	})
}

func expectGradients(t *testing.T, got, want *rig, bound float64) {
	wanted := want.gradients()
	for i, gradient := range got.gradients() {
		expectClose(t, "the gradient of "+got.network.Params[i].Name, gradient, wanted[i], bound)
	}
}

func TestGradientsMatchTheCPUs(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		eachArchitecture(t, func(t *testing.T, c Shape) {
			expectGradients(t, newRig(t, device, c), newRig(t, newCPU(t), c), kerneltest.Bound(device, 0, 0.05))
		})
	})
}

func TestLastRowsAloneEncodeAsAll(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		eachArchitecture(t, func(t *testing.T, c Shape) {
			r := newRig(t, device, c)
			all, _ := r.run(pass{})
			var want []float32
			for _, end := range testOffsets[1:] {
				want = append(want, all[int(end-1)*c.Dim:][:c.Dim]...)
			}
			got, _ := r.run(pass{lastRows: true})
			expectClose(t, "the last rows", got, want, kerneltest.Bound(device, 1e-5, 2e-2))
		})
	})
}

// An e4m3 value is off by 2.6% on average. An output passes through about ten roundings, and a gradient three times as many.
const fp8OutputBound, fp8GradientBound = 0.08, 0.25

func TestFP8TrainingIsCloseToFloat(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		eachArchitecture(t, func(t *testing.T, c Shape) {
			c.HeadSize = 32 // so that an STU's gate quantises
			r := newRig(t, device, c)
			r.network.ChooseFP8(true, true)
			expectGradients(t, r, newRig(t, device, c), fp8GradientBound)
		})
	})
}

func TestStoredFP8IsCloseToFloat(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		eachArchitecture(t, func(t *testing.T, c Shape) {
			r := newRig(t, device, c)
			want, _ := r.run(pass{})
			r.network = New(c, testItems)
			r.network.ChooseFP8(false, true)
			memory, file := layers.NewWeights(device), &weights.File{Tensors: map[string]weights.Tensor{}}
			defer memory.Free()
			for _, p := range r.network.Params {
				if !r.network.IsFP8(p) {
					testkit.Check(t, memory.Load(p, r.values[p.Name]))
					continue
				}
				testkit.Must(file.Put(p.Name, weights.E4M3, r.values[p.Name], p.Shape()...))(t)
				testkit.Check(t, memory.LoadFP8(p, file.Tensors[p.Name].Data, testkit.Must(file.Float32(p.Name+weights.ScaleSuffix))(t)))
			}
			got, _ := r.run(pass{})
			if expectClose(t, "the encoding", got, want, fp8OutputBound); slices.Equal(got, want) {
				t.Error("nothing was rounded")
			}
		})
	})
}

func TestSASRecHasThePapersParameters(t *testing.T) {
	count := 0
	for _, p := range New(Shape{Architecture: SASRec, Dim: 50, Blocks: 2, Heads: 1, MaxLen: 200}, 3952).Params {
		count += p.Len()
	}
	if count != 238_800 {
		t.Errorf("the model for MovieLens-1M has %d parameters, want 238,800", count)
	}
}

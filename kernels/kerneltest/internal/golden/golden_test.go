package golden_test

import (
	"math"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/golden"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

func load(t *testing.T, file func() (map[string]reference.Matrix, error)) map[string]reference.Matrix {
	t.Helper()
	tensors, err := file()
	if err != nil {
		t.Fatal(err)
	}
	return tensors
}

func compare(t *testing.T, name string, got, want reference.Matrix, tolerance float64) {
	t.Helper()
	if got.Rows != want.Rows || got.Cols != want.Cols || len(want.Data) == 0 {
		t.Fatalf("%s is %d×%d, want %d×%d", name, got.Rows, got.Cols, want.Rows, want.Cols)
	}
	bound := tolerance * want.Largest()
	for i, value := range want.Data {
		if !(math.Abs(got.Data[i]-value) <= bound) {
			t.Fatalf("%s[%d] = %v, want %v", name, i, got.Data[i], value)
		}
	}
}

func TestAttentionMatchesFBGEMMAndMeta(t *testing.T) {
	for _, name := range golden.AttentionNames {
		t.Run(name, func(t *testing.T) {
			file, err := golden.LoadAttention(name)
			if err != nil {
				t.Fatal(err)
			}
			queries, keys := reference.FirstRows(file.Q.Rows), reference.FirstRows(file.K.Rows)
			got, want := file.Backward(reference.Exact, queries, keys, file.DOut), file.Gradients
			compare(t, "out", file.Forward(reference.Exact, queries), file.Out, 1e-5)
			compare(t, "dq", got.DQ, want.DQ, 1e-5)
			compare(t, "dk", got.DK, want.DK, 1e-5)
			compare(t, "dv", got.DV, want.DV, 1e-5)
			if file.DenseBias.Heads > 0 {
				compare(t, "dbias", got.DDenseBias, want.DDenseBias, 1e-5)
			}
		})
	}
}

func TestSDPAMatchesPyTorch(t *testing.T) {
	for _, name := range golden.SDPANames {
		t.Run(name, func(t *testing.T) {
			file, err := golden.LoadSDPA(name)
			if err != nil {
				t.Fatal(err)
			}
			queries := reference.FirstRows(file.Q.Rows)
			forward := file.Forward(reference.Exact, queries)
			got, want := file.Backward(reference.Exact, queries, reference.FirstRows(file.K.Rows), forward, file.DOut), file.Gradients
			for name, pair := range map[string][2]reference.Matrix{
				"out": {forward.Out, file.Out}, "dq": {got.DQ, want.DQ}, "dk": {got.DK, want.DK}, "dv": {got.DV, want.DV}, "dbias": {got.DBias, want.DBias},
			} {
				if name != "dbias" || file.Bias.Values.Present() {
					compare(t, name, pair[0], pair[1], 1e-5)
				}
			}
		})
	}
}

func TestQuantizationMatchesDeepGEMM(t *testing.T) {
	file := load(t, golden.FP8)
	x, w := reference.Quantize(file["x"], kernels.Block1x128, 0), reference.Quantize(file["w"], kernels.Block128x128, 0)
	for name, got := range map[string]reference.Matrix{"x_codes": x.Codes, "x_scales": x.Scales, "w_codes": w.Codes, "w_scales": w.Scales} {
		compare(t, name, got, file[name], 0)
	}
	compare(t, "product", reference.Product(x.Values(), w.Values()), file["product"], 1e-7)
}

func TestE4M3MatchesPyTorch(t *testing.T) {
	file := load(t, golden.FP8)
	for _, name := range []string{"round", "overflow"} {
		got := file[name+"_in"].Map(func(value float64) float64 { return float64(reference.E4M3Code(value)) })
		compare(t, name, got, file[name+"_codes"], 0)
	}
	for code, want := range file["code_values"].Data {
		got := reference.E4M3Value(byte(code))
		if math.IsNaN(got) != math.IsNaN(want) || !math.IsNaN(want) && math.Float64bits(got) != math.Float64bits(want) {
			t.Errorf("code %#x has value %v, want %v", code, got, want)
		}
	}
}

package weights

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/testkit"
)

func TestFP8MatchesDeepGEMM(t *testing.T) {
	reference := must(Read("testdata/fp8.safetensors"))
	file := &File{}
	must(file.Put("w.weight", E4M3, must(reference.Float32("w")), 200, 300))
	if !sameTensor(file.Tensors["w.weight"], reference.Tensors["w_codes"]) {
		t.Error("the codes differ")
	}
	if !sameTensor(file.Tensors["w.weight_scale_inv"], reference.Tensors["w_scales"]) {
		t.Error("the scales differ")
	}
	scales := must(reference.Float32("w_scales"))
	for i, got := range must(file.Float32("w.weight")) {
		row, col := i/300, i%300
		want := number.E4M3(reference.Tensors["w_codes"].Data[i]).Float32() * scales[row/128*3+col/128]
		if got != want || row < 128 && col/128 == 1 && got != 0 {
			t.Fatalf("element (%d, %d) widens to %v, want %v", row, col, got, want)
		}
	}
}

func TestNarrowingErrorIsBoundedAndMeasured(t *testing.T) {
	random := seeded(4)
	for dtype, roundoff := range map[DType]float64{F32: 0, F16: 0x1p-11, BF16: 0x1p-8, E4M3: 0x1p-4} {
		for range 12 {
			sizes := []int{0, 1, 50, 127, 128, 129, 257}
			rows, cols := sizes[random.IntN(len(sizes))], sizes[random.IntN(len(sizes))]
			values := normal(random, rows*cols)
			file := &File{}
			deviation := must(file.Put("a", dtype, values, rows, cols))
			restored := must(file.Float32("a", rows, cols))
			var largest, worst float64
			for i, value := range values {
				largest, worst = max(largest, math.Abs(float64(value))), max(worst, math.Abs(float64(restored[i]-value)))
			}
			if deviation.MaxAbs != worst || worst > roundoff*largest || deviation.Relative > roundoff {
				t.Errorf("%s %d×%d: reported %+v; the worst error is %v in values up to %v", dtype, rows, cols, deviation, worst, largest)
			}
			codes := file.Tensors["a"].Data
			if must(file.Put("a", dtype, restored, rows, cols)); !bytes.Equal(file.Tensors["a"].Data, codes) {
				t.Errorf("%s %d×%d: a second conversion changed the values", dtype, rows, cols)
			}
		}
	}
	got := must(new(File).Put("a", BF16, []float32{257, 0}))
	if want := 1.0 / 257; got.MaxAbs != 1 || math.Abs(got.Relative-want) > 1e-15 {
		t.Errorf("257 as bf16 deviates by %+v, want 1 and %v", got, want)
	}
}

func TestNarrowingRefusesBadValues(t *testing.T) {
	file := &File{}
	for _, dtype := range []DType{F32, F16, BF16, E4M3} {
		for phrase, bad := range map[string]float64{"NaN": math.NaN(), "+Inf": math.Inf(1), "-Inf": math.Inf(-1)} {
			_, err := file.Put("head.weight", dtype, []float32{1, float32(bad)}, 1, 2)
			testkit.Fails(t, err, `"head.weight" holds `+phrase+" at element 1")
		}
	}
	_, err := file.Put("a", F16, []float32{1e5})
	testkit.Fails(t, err, `"a"`, "too large for F16")
	_, err = file.Put("a", E4M3, []float32{1})
	testkit.Fails(t, err, `"a"`, "needs a matrix")
	_, err = file.Put("a", BF16, []float32{1}, 2, 2)
	testkit.Fails(t, err, `"a"`, "[2 2]")
	_, err = file.Put("a", I32, []float32{1})
	testkit.Fails(t, err, `"a"`, "I32")
	if len(file.Tensors) > 0 {
		t.Errorf("failed conversions left %v", file.Tensors)
	}
}

func TestFP8NeedsItsScales(t *testing.T) {
	file := sample()
	file.Tensors["layer.weight_scale_inv"] = FromFloat32([]float32{1}, 1, 1)
	_, err := file.Float32("layer.weight")
	testkit.Fails(t, err, `"layer.weight_scale_inv" has shape [1 1], not [1 2]`)

	codes := file.Tensors["layer.weight"]
	must(file.Put("layer.weight", F32, []float32{1}))
	if slices.Contains(sortedKeys(file.Tensors), "layer.weight_scale_inv") {
		t.Error("the scales outlived their codes")
	}
	file.Tensors["layer.weight"] = codes
	_, err = file.Float32("layer.weight")
	testkit.Fails(t, err, `"layer.weight_scale_inv" is missing`)
}

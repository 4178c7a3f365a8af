package number_test

import (
	"math"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/weights"
)

var infinity = float32(math.Inf(1))

func TestE4M3MatchesPyTorch(t *testing.T) {
	file, err := weights.Read("../../weights/testdata/fp8.safetensors")
	if err != nil {
		t.Fatal(err)
	}
	floats := func(name string) []float32 {
		values, err := file.Float32(name)
		if err != nil {
			t.Fatal(err)
		}
		return values
	}
	for code, want := range floats("code_values") {
		got := number.E4M3(code).Float32()
		if math.Float32bits(got) != math.Float32bits(want) && (got == got || want == want) {
			t.Errorf("code %#02x is %v, want %v", code, got, want)
		}
	}
	for _, set := range []string{"round", "overflow"} {
		for i, value := range floats(set + "_in") {
			if got, want := number.ToE4M3(value), file.Tensors[set+"_codes"].Data[i]; byte(got) != want {
				t.Errorf("%v became %#02x, want %#02x", value, got, want)
			}
		}
	}
}

// checkRounding tries every finite value of a format, and the midpoint to the next value
// with its two neighbours, in both signs.
func checkRounding[Code ~uint8 | ~uint16](t *testing.T, largest, sign Code, narrow func(float32) Code, widen func(Code) float32) {
	expect := func(value float32, want Code) {
		if got, negative := narrow(value), narrow(-value); got != want || negative != want|sign {
			t.Fatalf("±%v became %#x and %#x, want %#x", value, got, negative, want)
		}
	}
	for code := Code(0); code < largest; code++ {
		low, high := widen(code), widen(code+1)
		if low >= high || widen(code|sign) != -low {
			t.Fatalf("code %#x is %v, its negative %v and the next %v", code, low, widen(code|sign), high)
		}
		middle := low + (high-low)/2
		expect(low, code)
		expect(math.Nextafter32(middle, 0), code)
		expect(middle, code+code&1)
		expect(math.Nextafter32(middle, infinity), code+1)
	}
	for _, bits := range []uint32{0x7FC00000, 0x7F800001, 0xFFFFFFFF} {
		if got := widen(narrow(math.Float32frombits(bits))); got == got {
			t.Errorf("the NaN %#x became %v", bits, got)
		}
	}
}

func TestRoundsToNearestEven(t *testing.T) {
	t.Run("e4m3", func(t *testing.T) { checkRounding(t, 0x7E, 0x80, number.ToE4M3, number.E4M3.Float32) })
	t.Run("f16", func(t *testing.T) { checkRounding(t, 0x7BFF, 0x8000, number.ToF16, number.F16.Float32) })
	t.Run("bf16", func(t *testing.T) { checkRounding(t, 0x7F7F, 0x8000, number.ToBF16, number.BF16.Float32) })
}

func TestF16Landmarks(t *testing.T) {
	for code, value := range map[number.F16]float32{
		0x0001: 0x1p-24, 0x0400: 0x1p-14, 0x3C00: 1, 0xC100: -2.5, 0x7BFF: 65504, 0x7C00: infinity, 0xFC00: -infinity,
	} {
		if code.Float32() != value || number.ToF16(value) != code {
			t.Errorf("%#04x is %v and %v is %#04x", code, code.Float32(), value, number.ToF16(value))
		}
	}
	for value, code := range map[float32]number.F16{65519: 0x7BFF, 65520: 0x7C00, math.MaxFloat32: 0x7C00, 1e-30: 0} {
		if got := number.ToF16(value); got != code {
			t.Errorf("%v became %#04x, want %#04x", value, got, code)
		}
	}
}

package block

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

var formats = []Format{{Width: 1}, {Width: 2}, {Width: 4}, {Width: 8}, {Zstd: true, Width: 1}}

// skewed draws bytes below a limit, the small ones more often.
func skewed(random *rand.Rand, size, limit int) []byte {
	values := make([]byte, size)
	for i := range values {
		values[i] = byte(random.IntN(1 + random.IntN(limit)))
	}
	return values
}

// huff0 changes its path with a plane's length and its table's size.
func TestEverySmallLengthSurvives(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var encoder Encoder
	var decoder Decoder
	for _, format := range formats {
		for count := 1; count <= 900; count++ {
			size := count * format.Width
			if count%100 == 0 {
				size = Size - count%300*format.Width
			}
			values := skewed(random, size, 1<<random.IntN(9))
			stored, err := encoder.Encode(values, format)
			if err != nil {
				t.Fatal(err)
			}
			if length, possible := StoredSize([PrefixSize]byte(stored), size); !possible || length != len(stored) {
				t.Fatalf("%+v: %d bytes became %d, stated as %d", format, size, len(stored), length)
			}
			got := make([]byte, size)
			if err := decoder.Decode(got, stored, format); err != nil || !bytes.Equal(got, values) {
				t.Fatalf("%+v: %d bytes did not survive (error %v)", format, size, err)
			}
			if count%20 == 0 {
				if fresh, _ := new(Encoder).Encode(values, format); !bytes.Equal(fresh, stored) {
					t.Fatalf("%+v: the code of %d bytes depends on earlier blocks", format, size)
				}
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	random := rand.New(rand.NewPCG(2, 0))
	for i, format := range formats {
		for _, count := range []int{13, 1000} {
			stored, err := new(Encoder).Encode(skewed(random, count*format.Width, 8), format)
			if err != nil {
				f.Fatal(err)
			}
			f.Add(stored, uint8(i), uint16(count-1))
		}
	}
	var decoder Decoder
	f.Fuzz(func(t *testing.T, stored []byte, formatIndex uint8, lastElement uint16) {
		format := formats[int(formatIndex)%len(formats)]
		size := min(Size, (int(lastElement)+1)*format.Width)
		guarded := make([]byte, size+64)
		_ = decoder.Decode(guarded[:size], stored, format)
		if !bytes.Equal(guarded[size:], make([]byte, 64)) {
			t.Fatal("the decoder wrote past its block")
		}
	})
}

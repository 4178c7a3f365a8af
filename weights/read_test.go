package weights

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/weights/internal/block"
)

func TestReadsPythonsFile(t *testing.T) {
	file := must(Read("testdata/python.safetensors"))
	if len(file.Tensors) != 18 || file.Metadata["note"] != `größe "✓"` || file.ID != "" {
		t.Errorf("got %d tensors, metadata %v and id %q", len(file.Tensors), file.Metadata, file.ID)
	}
	floats := []float32{0, 1, -2.5, 0.375, 448, -0.015625}
	for name, want := range map[string][]float32{
		"f64": floats, "f32": floats, "f16": floats, "bf16": floats, "e4m3": floats, "scalar": {7}, "empty": {},
	} {
		if got := must(file.Tensors[name].Float32()); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	integers := map[string][]int64{"bool": {1, 0, 1}}
	for _, bits := range []string{"8", "16", "32", "64"} {
		integers["int"+bits], integers["uint"+bits] = []int64{-128, 0, 127}, []int64{0, 128, 255}
	}
	for name, want := range integers {
		if got := must(file.Tensors[name].Int64()); !slices.Equal(got, want) {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	_, err := file.Float32("int32")
	testkit.Fails(t, err, `"int32"`, "I32")
	_, err = file.Float32("absent")
	testkit.Fails(t, err, `"absent" is missing`)
	_, err = file.Float32("f32", 3, 2)
	testkit.Fails(t, err, `"f32" has shape [2 3], not [3 2]`)
}

func TestReadsOtherWritersSpellings(t *testing.T) {
	for _, header := range []string{
		`{"a":{"dtype":"F32","shape":[1],"data_offsets":[1,5]},"b":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}`,
		"{\n \"a\": {\"shape\": [1], \"data_offsets\": [0, 4], \"dtype\": \"F32\", \"extra\": 1},\r\n \"__metadata__\": null," +
			`"b": {"dtype": "F4", "shape": [2], "data_offsets": [4, 5]}}` + "  \n",
	} {
		file, err := decodeFile(section(ordinary(header, 5)))
		if err != nil || len(file.Tensors["a"].Data) != 4 || len(file.Tensors["b"].Data) != 1 {
			t.Errorf("%s gave %v, %v", header, file, err)
		}
	}
}

func TestHeaderDescribesWithoutReadingTensors(t *testing.T) {
	file := sample()
	data := encode(t, file, Options{})
	data[len(data)-1] ^= 1
	header := must(ReadHeader(saved(t, data)))
	if header.ID != file.ContentID() || header.Version != 1 || header.Size != int64(len(data)) || len(header.Metadata) != 1 {
		t.Errorf("the header is %+v", header)
	}
	var got []string
	for _, entry := range header.Tensors {
		got = append(got, fmt.Sprint(entry.Name, " ", entry.DType, entry.Shape, entry.Bytes, " ", entry.Coding))
	}
	want := []string{
		"bias F32[3] 12 plain", "counts I64[40] 320 huff0", "layer.weight F8_E4M3[3 130] 390 huff0",
		"layer.weight_scale_inv F32[1 2] 8 plain", "table BF16[40 8] 640 huff0", "vocabulary U8[340] 340 zstd",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryDamagedByteIsRefused(t *testing.T) {
	for form, options := range bothForms {
		data := encode(t, sample(), options)
		headerSize := int(binary.LittleEndian.Uint64(data))
		for i, original := range data {
			replacements := []byte{original ^ 1<<(i%8)}
			if i < lengthSize+headerSize { // where a change could still parse, to another meaning
				replacements = []byte{0, ' ', '"', '0'}
				for bit := range 8 {
					replacements = append(replacements, original^1<<bit)
				}
			}
			for _, data[i] = range replacements {
				if _, err := decodeFile(section(data)); err == nil && data[i] != original {
					t.Fatalf("%s: byte %d changed from %q to %q went unnoticed", form, i, original, data[i])
				}
			}
			data[i] = original
		}
	}
}

func TestEveryCutIsNamed(t *testing.T) {
	for form, options := range bothForms {
		data := encode(t, sample(), options)
		for size := 1; size < len(data); size++ {
			_, err := decodeFile(section(data[:size]))
			if testkit.Fails(t, err, "cut short"); !errors.Is(err, ErrDamaged) {
				t.Fatalf("%s, %d of %d bytes: %v", form, size, len(data), err)
			}
		}
	}
}

func TestErrorSaysWhatTheFileIs(t *testing.T) {
	good := encode(t, sample(), Options{Plain: true})
	flipped := bytes.Clone(good)
	flipped[len(good)-1] ^= 1
	newer := bytes.Replace(good, []byte(`"container.version":"1"`), []byte(`"container.version":"2"`), 1)
	for phrase, path := range map[string]string{
		"PyTorch checkpoint":              "testdata/torch.pt",
		"is a PyTorch checkpoint":         "testdata/torch-legacy.pt",
		"Git LFS pointer":                 saved(t, []byte("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n")),
		"empty":                           saved(t, nil),
		"directory":                       t.TempDir(),
		"format version 2, newer":         saved(t, newer),
		"unpack it first":                 saved(t, []byte("\x1f\x8b\x08\x00 and so on")),
		"not a safetensors file":          saved(t, []byte("user,item,time\n1,2,3\n")),
		"2 bytes follow":                  saved(t, slices.Concat(good, []byte("\r\n"))),
		`"vocabulary" fails its checksum`: saved(t, flipped),
		"header fails its checksum":       saved(t, bytes.Replace(good, []byte("dim"), []byte("dam"), 1)),
	} {
		_, err := Read(path)
		testkit.Fails(t, err, path+": ", phrase)
	}
	if _, err := ReadHeader("testdata/torch.pt"); !errors.Is(err, ErrCheckpoint) {
		t.Errorf("a checkpoint gave %v", err)
	}
	if _, err := Read(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

// forged is a file with a valid seal over one coded tensor that need not match its bytes.
func forged(shape []int, stored []byte) []byte {
	header := Header{ID: "00000000", Tensors: []Entry{{Name: "a", DType: F32, Shape: shape, Coding: huff0, StoredBytes: int64(len(stored))}}}
	return append(header.seal(0), stored...)
}

func TestLiesAllocateLittle(t *testing.T) {
	tensor := func(shape, offsets string) string {
		return `"a":{"dtype":"F32","shape":` + shape + `,"data_offsets":` + offsets + `}`
	}
	lengthOf := func(length uint64, data []byte) []byte {
		binary.LittleEndian.PutUint64(data, length)
		return data
	}
	const filler = 4 << 20
	for _, lie := range []struct {
		phrase string
		data   []byte
	}{
		{"header's length", lengthOf(1<<62, ordinary("{"+tensor("[1]", "[0,4]")+"}", 4))},
		{"cut short", lengthOf(maxHeaderSize, ordinary("{}", 0))},
		{"ends before its stated length", lengthOf(filler, ordinary("{}", filler))},
		{"cut short", ordinary("{"+tensor("[1000000000]", "[0,4000000000]")+"}", 4)},
		{"takes 4000000000 bytes", ordinary("{"+tensor("[1000000000]", "[0,4]")+"}", 4)},
		{"impossible", ordinary("{"+tensor("[4294967296,4294967296]", "[0,0]")+"}", 0)},
		{"impossible", ordinary("{"+tensor("[-1,-1]", "[0,4]")+"}", 4)},
		{"data_offsets", ordinary("{"+tensor("[1]", "[-4,0]")+"}", 4)},
		{"data_offsets", ordinary("{"+tensor("[1]", "[0]")+"}", 4)},
		{"starts at offset 4", ordinary("{"+tensor("[1]", "[4,8]")+"}", 8)},
		{"starts at offset 0", ordinary(`{"b":{"dtype":"U8","shape":[4],"data_offsets":[0,4]},`+tensor("[1]", "[0,4]")+"}", 4)},
		{"appears twice", ordinary("{"+tensor("[1]", "[0,4]")+","+tensor("[1]", "[4,8]")+"}", 8)},
		{`unknown element type "F128"`, ordinary(`{"a":{"dtype":"F128","shape":[],"data_offsets":[0,16]}}`, 16)},
		{"cannot hold", forged([]int{1 << 30}, make([]byte, 100))},
		{"do not add up", forged([]int{filler * block.MaxExpansion / 4}, make([]byte, filler))},
		{"do not add up", forged([]int{1000}, bytes.Repeat([]byte{0xFF}, 100))},
	} {
		var err error
		if size := allocated(func() { _, err = decodeFile(section(lie.data)) }); size > 1<<20 {
			t.Errorf("refusing with %q allocated %d bytes", lie.phrase, size)
		}
		testkit.Fails(t, err, "damaged", lie.phrase)
	}
}

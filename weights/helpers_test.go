package weights

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func normal(random *rand.Rand, count int) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = 0.02 * float32(random.NormFloat64())
	}
	return values
}

// sample is a small file that uses every coding.
func sample() *File {
	random := seeded(1)
	file := &File{Metadata: map[string]string{"config": `{"dim": 8}`}}
	must(file.Put("table", BF16, normal(random, 40*8), 40, 8))
	must(file.Put("layer.weight", E4M3, normal(random, 3*130), 3, 130))
	must(file.Put("bias", F32, normal(random, 3)))
	file.Tensors["vocabulary"] = FromBytes(bytes.Repeat([]byte("red mug\nblue cup\n"), 20))
	file.Tensors["counts"] = FromInt64(make([]int64, 40))
	return file
}

var bothForms = map[string]Options{"compressed": {}, "plain": {Plain: true}}

func encode(t testing.TB, file *File, options Options) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model")
	if _, err := Write(t.Context(), path, file, options); err != nil {
		t.Fatal(err)
	}
	return must(os.ReadFile(path))
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func saved(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// ordinary builds a safetensors file from a header's text and that many zero bytes.
func ordinary(header string, dataSize int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, dataSize))
}

func sameTensor(a, b Tensor) bool {
	return a.DType == b.DType && slices.Equal(a.Shape, b.Shape) && bytes.Equal(a.Data, b.Data)
}

func sameContent(a, b *File) bool {
	return maps.Equal(a.Metadata, b.Metadata) && maps.EqualFunc(a.Tensors, b.Tensors, sameTensor)
}

// allocated counts every byte that run allocates, freed or not, which bounds its peak.
func allocated(run func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func withCores(count int, run func()) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(count))
	run()
}

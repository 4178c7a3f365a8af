package weights

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/weights/internal/block"
)

// addMutants seeds a corpus with each input and with changed copies of it, so that
// every test run is a short fuzz run, and the same one.
func addMutants(f *testing.F, inputs ...[]byte) {
	const mutants = 150
	random := seeded(7)
	for _, input := range inputs {
		f.Add(input)
		for range mutants {
			data := bytes.Clone(input)
			for range 1 + random.IntN(3) {
				at, from, length := random.IntN(len(data)), random.IntN(len(input)), 1+random.IntN(8)
				switch piece := input[from:min(from+length, len(input))]; random.IntN(4) {
				case 0:
					data[at] = byte(random.Uint32())
				case 1:
					copy(data[at:], bytes.Repeat([]byte{"\x00\x7f\xff9"[random.IntN(4)]}, length))
				case 2:
					copy(data[at:], piece)
				case 3:
					data = slices.Insert(data, at, piece...)
				}
			}
			f.Add(data)
		}
	}
}

// checkDecoding requires sound tensors or a printable error, from memory in proportion to the file.
func checkDecoding(t *testing.T, data []byte) {
	var file *File
	var err error
	if size := allocated(func() { file, err = decodeCheckpoint(section(data)) }); size > 32<<20+4096*len(data) {
		t.Fatalf("a file of %d bytes allocated %d", len(data), size)
	}
	if err != nil {
		if message := err.Error(); strings.ContainsFunc(message, func(r rune) bool { return r < ' ' }) {
			t.Fatalf("%q has control characters", message)
		}
		return
	}
	for name, tensor := range file.Tensors {
		if err := tensor.check(); err != nil || len(tensor.Data) > block.MaxExpansion*len(data) {
			t.Fatalf("tensor %q has %d bytes: %v", name, len(tensor.Data), err)
		}
		if values, err := file.Float32(name); err == nil && len(values) != tensor.Len() {
			t.Fatalf("tensor %q of shape %v gave %d values", name, tensor.Shape, len(values))
		}
	}
}

// FuzzRead also reseals each input, so that mutations get past the header's checksum.
func FuzzRead(f *testing.F) {
	addMutants(f, encode(f, sample(), Options{}), encode(f, sample(), Options{Plain: true}),
		must(os.ReadFile("testdata/python.safetensors")), must(os.ReadFile("testdata/torch.pt")))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data)
		if isSafetensors(data) {
			raw := data[:min(len(data), lengthSize+int(binary.LittleEndian.Uint64(data)))]
			copy(checksumField(raw), blankChecksum)
			copy(checksumField(raw), fmt.Sprintf("%08x", checksum(raw)))
		}
		checkDecoding(t, data)
	})
}

// FuzzPickle mutates the instructions alone, where the archive's CRC would stop FuzzRead.
func FuzzPickle(f *testing.F) {
	records := fixtureRecords()
	const framed = "\x80\x04\x95\x0b\x00\x00\x00\x00\x00\x00\x00}\x94\x8c\x01aI12\ns."
	addMutants(f, records["torch/data.pkl"], []byte(pickledView(0, []int32{2, 2}, []int32{1, 2})), []byte(framed))
	f.Fuzz(func(t *testing.T, program []byte) {
		records["torch/data.pkl"] = program
		checkDecoding(t, zipped(records, zip.Store))
	})
}

func TestMisplacedTensorIsNotPrinted(t *testing.T) {
	calledTensor := strings.TrimSuffix(pickledView(0, []int32{4}, []int32{1}), ".") + ")R."
	_, err := decodeCheckpoint(section(checkpointOf(calledTensor)))
	testkit.Fails(t, err, "Callable object: a tensor")
}

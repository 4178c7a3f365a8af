package weights

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestCheckpointEqualsPyTorchsOwnExport(t *testing.T) {
	got, want := must(ReadCheckpoint("testdata/torch.pt")), must(ReadCheckpoint("testdata/torch.safetensors"))
	if !slices.Equal(sortedKeys(got.Tensors), sortedKeys(want.Tensors)) {
		t.Errorf("got tensors %q, want %q", sortedKeys(got.Tensors), sortedKeys(want.Tensors))
	}
	for name, tensor := range want.Tensors {
		if !sameTensor(got.Tensors[name], tensor) {
			t.Errorf("%s is %v, want %v", name, got.Tensors[name], tensor)
		}
	}
	if scalars := map[string]string{"epoch": "5", "groups/0/rate": "0.001", "groups/0/name": "all"}; !maps.Equal(got.Metadata, scalars) {
		t.Errorf("the metadata are %v, want %v", got.Metadata, scalars)
	}
	_, err := ReadCheckpoint("testdata/torch-legacy.pt")
	testkit.Fails(t, err, "before 1.6")
}

func TestReadsMetasCheckpoint(t *testing.T) {
	file := must(ReadCheckpoint(testenv.Shared(t, "reference", "hstu", "checkpoint.pt")))
	for key, gradient := range must(Read(testenv.Shared(t, "reference", "hstu", "step.safetensors"))).Tensors {
		if name, found := strings.CutPrefix(key, "grad."); found {
			if _, err := file.Float32("model_state_dict/module."+name, gradient.Shape...); err != nil {
				t.Error(err)
			}
		}
	}
}

func zipped(records map[string][]byte, method uint16) []byte {
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	for _, name := range sortedKeys(records) {
		must(must(writer.CreateHeader(&zip.FileHeader{Name: name, Method: method})).Write(records[name]))
	}
	must(0, writer.Close())
	return buffer.Bytes()
}

func fixtureRecords() map[string][]byte {
	data := must(os.ReadFile("testdata/torch.pt"))
	records := map[string][]byte{}
	for _, file := range must(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File {
		records[file.Name] = must(io.ReadAll(must(file.Open())))
	}
	return records
}

func TestRezippedCheckpoint(t *testing.T) {
	if !sameContent(must(decodeCheckpoint(section(zipped(fixtureRecords(), zip.Deflate)))), must(ReadCheckpoint("testdata/torch.pt"))) {
		t.Error("deflating the records changed the content")
	}
}

func TestDamagedCheckpointIsRefusedOrUnharmed(t *testing.T) {
	data := must(os.ReadFile("testdata/torch.pt"))
	want := must(decodeCheckpoint(section(data)))
	random := seeded(5)
	for range 1000 {
		changed := bytes.Clone(data)
		i := random.IntN(len(data))
		changed[i] ^= 1 << random.IntN(8)
		if got, err := decodeCheckpoint(section(changed)); err == nil && !sameContent(got, want) {
			t.Fatalf("a flipped bit in byte %d changed the content", i)
		}
	}
	_, err := decodeCheckpoint(section(data[:len(data)/2]))
	testkit.Fails(t, err, "cut short")
}

// pickledView is the pickle of a view on storage "0", a FloatStorage of 4 elements.
func pickledView(offset int32, shape, strides []int32) string {
	integer := func(value int32) string { return "J" + string(binary.LittleEndian.AppendUint32(nil, uint32(value))) }
	tuple := func(values []int32) string { return "(" + strings.Join(convert(values, integer), "") + "t" }
	return "ctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nK\x04tQ" +
		integer(offset) + tuple(shape) + tuple(strides) + "tR."
}

func checkpointOf(program string) []byte {
	return zipped(map[string][]byte{"a/data.pkl": []byte(program), "a/data/0": make([]byte, 16)}, zip.Store)
}

func TestCheckpointWithoutCRCs(t *testing.T) {
	data := must(os.ReadFile("testdata/torch.pt"))
	for _, file := range must(zip.NewReader(bytes.NewReader(data), int64(len(data)))).File {
		data = bytes.ReplaceAll(data, binary.LittleEndian.AppendUint32(nil, file.CRC32), make([]byte, 4))
	}
	if !sameContent(must(decodeCheckpoint(section(data))), must(ReadCheckpoint("testdata/torch.pt"))) {
		t.Error("the content changed")
	}
}

func TestTensorWithAttributes(t *testing.T) {
	arguments := strings.NewReplacer("_v2\n", "_v2\nctorch\nTensor\n", "R.", "}tR.").Replace(pickledView(0, []int32{4}, []int32{1}))
	file := must(decodeCheckpoint(section(checkpointOf("ctorch._tensor\n_rebuild_from_type_v2\n(" + arguments))))
	if _, err := file.Float32("", 4); err != nil {
		t.Error(err)
	}
}

func TestBadCheckpointsAllocateLittle(t *testing.T) {
	lyingRecord := checkpointOf("N.")
	binary.LittleEndian.PutUint32(lyingRecord[bytes.Index(lyingRecord, []byte("PK\x01\x02"))+24:], 1<<31) // the unpacked size
	for _, bad := range []struct {
		phrase string
		data   []byte
	}{
		{"claims 2147483648 bytes", lyingRecord},
		{"runs past the end", checkpointOf("X\xff\xff\xff\x7fabc.")},
		{"runs past the end", checkpointOf("\x95\x00\x00\x00\x00\x10\x00\x00\x00N.")},
		{"malformed instructions", checkpointOf("\xff.")},
		{"hold themselves", checkpointOf("]2a.")},
		{"nested too deeply", checkpointOf("N" + strings.Repeat("2\x86", 30) + ".")},
		{"does not fit", checkpointOf(pickledView(1, []int32{4}, []int32{1}))},
		{"does not fit", checkpointOf(pickledView(3, []int32{2}, []int32{-1}))},
		{"does not fit", checkpointOf(pickledView(0, []int32{2, 2}, []int32{1}))},
		{"does not fit", checkpointOf(pickledView(0, []int32{1 << 30}, []int32{1}))},
		{"times as large", checkpointOf(pickledView(0, []int32{1 << 30}, []int32{0}))},
		{`"data/7" is missing`, checkpointOf(strings.Replace(pickledView(0, nil, nil), "V0", "V7", 1))},
		{`type "torch.QInt8Storage"`, checkpointOf(strings.Replace(pickledView(0, nil, nil), "Float", "QInt8", 1))},
		{"state_dict()", checkpointOf("cmodels\nHSTU\n)\x81}b.")},
		{"TorchScript", zipped(map[string][]byte{"a/data.pkl": nil, "a/constants.pkl": nil}, zip.Store)},
		{"big-endian", zipped(map[string][]byte{"a/data.pkl": nil, "a/byteorder": []byte("big")}, zip.Store)},
		{"no data.pkl", zipped(map[string][]byte{"weights.npy": nil}, zip.Store)},
	} {
		var err error
		if size := allocated(func() { _, err = decodeCheckpoint(section(bad.data)) }); size > 8<<20 {
			t.Errorf("refusing with %q allocated %d bytes", bad.phrase, size)
		}
		testkit.Fails(t, err, bad.phrase)
	}
}

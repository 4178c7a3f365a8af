package weights

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/weights/internal/block"

	"github.com/transducer/transducer/internal/wholefile"
)

func randomFile(random *rand.Rand) *File {
	texts := []string{"", "a b:c", `"\`, "größe <✓>\n\x00", `x"container.checksum`, `{"container.checksum":"12345678"}`}
	text := func() string { return texts[random.IntN(len(texts))] }
	file := &File{Metadata: map[string]string{}, Tensors: map[string]Tensor{}}
	for range random.IntN(4) {
		file.Metadata[text()] = text()
	}
	dtypes := sortedKeys(elementBits)
	for range random.IntN(6) {
		tensor := Tensor{DType: dtypes[random.IntN(len(dtypes))]}
		for range random.IntN(4) {
			tensor.Shape = append(tensor.Shape, random.IntN(12))
		}
		if random.IntN(8) == 0 {
			tensor.Shape = []int{block.Size/tensor.DType.width()*(1+random.IntN(2)) + random.IntN(3) - 1}
		}
		size, err := byteSize(tensor.DType, tensor.Shape)
		if err != nil { // a type narrower than a byte, in a shape that it cannot have
			continue
		}
		tensor.Data = make([]byte, size)
		alphabet := 1 << random.IntN(9)
		for i := range tensor.Data {
			tensor.Data[i] = byte(random.IntN(alphabet))
		}
		file.Tensors[text()] = tensor
	}
	return file
}

func TestRandomFilesSurvive(t *testing.T) {
	for seed := range uint64(80) {
		file := randomFile(seeded(seed))
		for form, options := range bothForms {
			data := encode(t, file, options)
			got, err := decodeFile(section(data))
			if err != nil || !sameContent(got, file) || got.ID != file.ContentID() {
				t.Fatalf("seed %d, %s: the content changed (error %v)", seed, form, err)
			}
			// With its seal renamed, the file is what another reader sees.
			foreign := []byte(strings.NewReplacer(`{"`+sealPrefix, `{"CONTAINER.`, `,"`+sealPrefix, `,"CONTAINER.`).Replace(string(data)))
			header, dataStart, err := parseHeader(section(foreign))
			if err != nil {
				t.Fatalf("seed %d, %s: not a valid container: %v", seed, form, err)
			}
			for _, entry := range header.Tensors {
				if (dataStart+entry.start)%int64(entry.DType.width()) != 0 {
					t.Fatalf("seed %d, %s: tensor %q is not aligned", seed, form, entry.Name)
				}
				seen := Tensor{entry.DType, entry.Shape, data[dataStart+entry.start:][:entry.StoredBytes]}
				if options.Plain && !sameTensor(seen, file.Tensors[entry.Name]) {
					t.Fatalf("seed %d: plain tensor %q is not ordinary", seed, entry.Name)
				}
			}
		}
	}
}

// Files that users hold must stay readable, under the same id.
func TestReadsVersion1(t *testing.T) {
	file := must(Read("testdata/version1.safetensors"))
	if len(file.Tensors) != 6 || file.ID != "9b4f66a4" || file.ContentID() != file.ID {
		t.Errorf("got %d tensors with id %s, whose content hashes to %s", len(file.Tensors), file.ID, file.ContentID())
	}
}

func TestContentIDCoversEverything(t *testing.T) {
	seen := map[string]string{}
	for change, apply := range map[string]func(*File){
		"nothing":  func(*File) {},
		"metadata": func(f *File) { f.Metadata["config"] += " " },
		"value":    func(f *File) { f.Tensors["table"].Data[77]++ },
		"shape":    func(f *File) { copy(f.Tensors["table"].Shape, []int{8, 40}) },
		"type":     func(f *File) { f.Tensors["table"] = Tensor{F16, []int{40, 8}, f.Tensors["table"].Data} },
		"name":     func(f *File) { f.Tensors["tables"] = f.Tensors["table"]; delete(f.Tensors, "table") },
	} {
		file := sample()
		apply(file)
		id := file.ContentID()
		if seen[id] != "" {
			t.Errorf("changing %s and changing %s both give %s", change, seen[id], id)
		}
		seen[id] = change
	}
}

// large is a file with enough blocks to keep several cores busy.
func large(dtype DType) (file *File, size int) {
	file = &File{}
	must(file.Put("table", dtype, normal(seeded(2), 1<<20), 1<<13, 1<<7))
	table := file.Tensors["table"]
	for size = len(table.Data); size < 16<<20; size += len(table.Data) {
		file.Tensors[fmt.Sprint("copy", size)] = table
	}
	return file, size
}

func TestBytesAndMemoryDoNotDependOnCores(t *testing.T) {
	file, size := large(BF16)
	file.Tensors["vocabulary"] = sample().Tensors["vocabulary"]
	path := filepath.Join(t.TempDir(), "model")
	var first []byte
	for _, cores := range []int{1, 64} {
		withCores(cores, func() {
			writing := allocated(func() { must(Write(t.Context(), path, file, Options{})) })
			var got *File
			reading := allocated(func() { got = must(Read(path)) })
			t.Logf("%d cores: writing peaks below %.3f times the tensors, reading below %.3f",
				cores, 1+float64(writing)/float64(size), float64(reading)/float64(size))
			if limit := size * 13 / 10; size+writing > limit || reading > limit {
				t.Errorf("%d cores: for %d bytes, writing allocated %d more and reading %d", cores, size, writing, reading)
			}
			if !sameContent(got, file) {
				t.Errorf("%d cores: the content changed", cores)
			}
		})
		if data := must(os.ReadFile(path)); first == nil {
			first = data
		} else if !bytes.Equal(data, first) {
			t.Errorf("%d cores wrote other bytes than one", cores)
		}
	}
}

func sizeRatio(t *testing.T, file *File) float64 {
	return float64(len(encode(t, file, Options{}))) / float64(len(encode(t, file, Options{Plain: true})))
}

func TestCompressesNormalWeights(t *testing.T) {
	for dtype, limit := range map[DType]float64{BF16: 0.67, F32: 0.84, E4M3: 0.84} {
		file := &File{}
		must(file.Put("table", dtype, normal(seeded(3), 1<<18), 1<<10, 1<<8))
		if ratio := sizeRatio(t, file); ratio > limit {
			t.Errorf("%s shrinks to %.3f, want at most %v", dtype, ratio, limit)
		}
	}
}

func TestCompressesTrainedWeights(t *testing.T) {
	for _, architecture := range []string{"hstu", "sasrec"} {
		checkpoint := must(ReadCheckpoint(testenv.Shared(t, "reference", architecture, "checkpoint.pt")))
		file := &File{}
		for key, tensor := range checkpoint.Tensors {
			if name, found := strings.CutPrefix(key, "model_state_dict/module."); found && tensor.DType == F32 {
				must(file.Put(name, BF16, must(tensor.Float32()), tensor.Shape...))
			}
		}
		ratio := sizeRatio(t, file)
		t.Logf("%s: %d tensors shrink to %.4f", architecture, len(file.Tensors), ratio)
		if ratio > 0.68 {
			t.Errorf("%s shrinks to %.4f, want at most 0.68", architecture, ratio)
		}
	}
}

// failingDisk accepts a number of writes and refuses the rest.
type failingDisk struct{ writes atomic.Int64 }

var errDiskFull = errors.New("disk full")

func (d *failingDisk) WriteAt(data []byte, _ int64) (int, error) {
	if d.writes.Add(-1) < 0 {
		return 0, errDiskFull
	}
	return len(data), nil
}

func TestFullDiskStopsEveryWorker(t *testing.T) {
	file, _ := large(BF16)
	disk := &failingDisk{}
	disk.writes.Store(9)
	withCores(8, func() {
		if err := encodeFile(t.Context(), disk, file, must(file.plan(Options{}))); !errors.Is(err, errDiskFull) {
			t.Errorf("the error is %v", err)
		}
	})
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	old := encode(t, sample(), Options{})
	path := saved(t, old)
	unchanged := func() {
		t.Helper()
		if !bytes.Equal(must(os.ReadFile(path)), old) {
			t.Error("the old file changed")
		}
	}
	for phrase, file := range map[string]*File{
		`"a": F32 [3] takes 12 bytes, not 8`: {Tensors: map[string]Tensor{"a": FromFloat32([]float32{1, 2}, 3)}},
		"cannot be a tensor's name":          {Tensors: map[string]Tensor{metadataKey: FromBytes(nil)}},
		"reserved":                           {Metadata: map[string]string{idKey: "1"}},
		"not valid UTF-8":                    {Metadata: map[string]string{"a": "\xff"}},
	} {
		_, err := Write(t.Context(), path, file, Options{})
		testkit.Fails(t, err, path, phrase)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Write(cancelled, path, sample(), Options{Plain: true}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled write gave %v", err)
	}
	err := wholefile.Replace(t.Context(), path, func(target *os.File) error {
		must(target.WriteAt([]byte("half a model"), 0))
		unchanged() // as a kill would find it
		return errDiskFull
	})
	testkit.Fails(t, err, "disk full")
	unchanged()
	if left := must(os.ReadDir(filepath.Dir(path))); len(left) != 1 {
		t.Errorf("the directory holds %v", left)
	}
	_, err = Write(t.Context(), filepath.Dir(path), sample(), Options{})
	testkit.Fails(t, err, "directory")
}

func TestWriteActsLikeADirectOne(t *testing.T) {
	directory := t.TempDir()
	path, link, direct := filepath.Join(directory, "model"), filepath.Join(directory, "link"), filepath.Join(directory, "direct")
	mode := func(path string) os.FileMode { return must(os.Lstat(path)).Mode() }
	must(Write(t.Context(), path, &File{}, Options{}))
	if err := os.WriteFile(direct, nil, 0o666); err != nil || mode(path) != mode(direct) {
		t.Errorf("a new file has mode %v, want %v (error %v)", mode(path), mode(direct), err)
	}
	if err := errors.Join(os.Chmod(path, 0o640), os.Symlink("model", link)); err != nil {
		t.Fatal(err)
	}
	id := must(Write(t.Context(), link, sample(), Options{}))
	if mode(path) != 0o640 || mode(link).IsRegular() || must(Read(path)).ID != id {
		t.Errorf("after a write through a link, it has mode %v and its target %v", mode(link), mode(path))
	}
}

func BenchmarkFile(b *testing.B) {
	for _, dtype := range []DType{F32, BF16, E4M3} {
		file, size := large(dtype)
		path := filepath.Join(b.TempDir(), "model")
		b.Run(string(dtype)+"/write", func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				must(Write(b.Context(), path, file, Options{}))
			}
			b.ReportMetric(float64(must(os.Stat(path)).Size())/float64(size), "ratio")
		})
		b.Run(string(dtype)+"/read", func(b *testing.B) {
			must(Write(b.Context(), path, file, Options{}))
			b.SetBytes(int64(size))
			for b.Loop() {
				must(Read(path))
			}
		})
	}
}

package model_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/weights"
)

// forger changes what a file holds. Written again it has sound checksums, which
// would otherwise stop nearly every change before it reached the model's own checks.
type forger struct {
	*rand.Rand
	text string // from the fuzzer
}

func oneOf[E any](f forger, choices ...E) E { return choices[f.IntN(len(choices))] }

func keyOf[V any](f forger, m map[string]V) string { return oneOf(f, slices.Sorted(maps.Keys(m))...) }

// json replaces one value at any depth.
func (f forger) json(text string) string {
	var fields map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &fields) != nil || len(fields) == 0 || f.IntN(16) == 0 {
		return oneOf(f, f.text, "null", "0", "1", "2", "3", "-1", "257", "65536", "9223372036854775807", "1e38", "0.5", "true", `""`, `"keep"`, "[]", "[0]", "{}")
	}
	name := keyOf(f, fields)
	fields[name] = []byte(f.json(string(fields[name])))
	changed, err := json.Marshal(fields)
	if err != nil {
		return f.text
	}
	return string(changed)
}

func (f forger) tensor(t weights.Tensor) weights.Tensor {
	if len(t.Data) == 0 {
		return t
	}
	t.Data, t.Shape = bytes.Clone(t.Data), slices.Clone(t.Shape)
	width := len(t.Data) / t.Len()
	switch f.IntN(6) {
	case 0:
		copy(t.Data[f.IntN(t.Len())*width:], oneOf(f, f.text, "\xff\xff\xff\xff\xff\xff\xff\xff", "\xff\xff\x7f\x7f\xff\xff\xff\x7f", "\x00\x00\x80\x7f"))
	case 1:
		t.Data = bytes.Repeat([]byte{oneOf[byte](f, 0, 0x7f, 0xff)}, len(t.Data))
	case 2:
		t.Shape = oneOf(f, []int{t.Len()}, []int{1, t.Len()}, []int{t.Len(), 1}, append(t.Shape, 1))
	case 3:
		t.Shape, t.Data = oneOf(f, []int{0}, []int{0, 1 << 40}, []int{1 << 40, 0}), nil
	case 4:
		axis := f.IntN(len(t.Shape))
		t.Shape[axis] = oneOf(f, 1, t.Shape[axis]-1, t.Shape[axis]+1, 2*t.Shape[axis])
		t.Data = bytes.Repeat(t.Data, 2)[:t.Len()*width]
	case 5:
		widths := map[string]int{"BOOL": 1, "F8_E4M3": 1, "BF16": 2, "F16": 2, "F32": 4, "I32": 4, "F64": 8, "U64": 8}
		t.DType = weights.DType(keyOf(f, widths))
		t.Data = bytes.Repeat(t.Data, 8)[:t.Len()*widths[string(t.DType)]]
	}
	return t
}

func (f forger) file(original *weights.File) *weights.File {
	file := &weights.File{Metadata: maps.Clone(original.Metadata), Tensors: maps.Clone(original.Tensors)}
	for range oneOf(f, 1, 1, 2, 3) {
		switch name, kind := keyOf(f, file.Tensors), f.IntN(10); {
		case kind < 4 && len(file.Metadata) > 0:
			key := keyOf(f, file.Metadata)
			file.Metadata[key] = f.json(file.Metadata[key])
		case kind == 4:
			delete(file.Tensors, name)
		case kind == 5:
			file.Tensors[oneOf(f, "x"+f.text, name+weights.ScaleSuffix, strings.Replace(name, ".0.", ".255.", 1), keyOf(f, file.Tensors))] = file.Tensors[name]
		default:
			file.Tensors[name] = f.tensor(file.Tensors[name])
		}
	}
	return file
}

// fuzzFiles requires that open refuses a forged file by its name, or gives a model that answers.
func fuzzFiles(f *testing.F, originals []*weights.File, open func(path string) (*model.Model, error)) {
	for seed := range uint64(150) {
		f.Add(seed, "\x1b[2J")
	}
	f.Fuzz(func(t *testing.T, seed uint64, text string) {
		forger := forger{rand.New(rand.NewPCG(seed, 0)), strings.ToValidUTF8(text, "")}
		path := filepath.Join(t.TempDir(), "forged")
		testkit.Must(weights.Write(t.Context(), path, forger.file(oneOf(forger, originals...)), weights.Options{Plain: true}))(t)
		m, err := open(path)
		if err != nil {
			if message := err.Error(); !strings.HasPrefix(message, path) || strings.Contains(message, "\x1b") {
				t.Fatalf("%q should name the file, and quote its text", message)
			}
			return
		}
		testkit.CloseLater(t, m)
		testkit.Must(json.Marshal(m.Describe()))(t)
		events := randomHistory(seed, 3)
		events[2].Item = "1" // which an imported model knows
		for _, history := range [][]model.Event{nil, events} {
			// Weights that are finite can still overflow, and that must be an error.
			if reply, err := m.Recommend(t.Context(), model.Request{History: history}); err == nil {
				testkit.Must(json.Marshal(reply))(t)
			}
		}
	})
}

var fuzzOptions = model.Options{Device: "cpu"}

func FuzzLoad(f *testing.F) {
	var originals []*weights.File
	for _, timed := range []bool{true, false} {
		path := filepath.Join(f.TempDir(), "model")
		testkit.Check(f, trained(f, smallConfig(f), timed).Save(f.Context(), path, model.SaveOptions{}))
		originals = append(originals, testkit.Must(weights.Read(path))(f))
	}
	fuzzFiles(f, originals, func(path string) (*model.Model, error) { return model.Load(path, fuzzOptions) })
}

func FuzzImport(f *testing.F) {
	checkpoint := &weights.File{Tensors: metaTensors("")}
	open := func(path string) (*model.Model, error) {
		snapshot, err := model.Import(path, model.ImportOptions{Heads: 2, AllRows: true})
		if err != nil {
			return nil, err
		}
		return snapshot.Open(fuzzOptions)
	}
	path := filepath.Join(f.TempDir(), "checkpoint")
	testkit.Must(weights.Write(f.Context(), path, checkpoint, weights.Options{}))(f)
	testkit.CloseLater(f, testkit.Must(open(path))(f))
	fuzzFiles(f, []*weights.File{checkpoint}, open)
}

package model_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/weights"
)

func checkpoint(t *testing.T) string { return testenv.Shared(t, "reference", "hstu", "checkpoint.pt") }

func referenceLines[V any](t *testing.T, architecture, name string) (values []V) {
	for line := range bytes.Lines(testkit.Must(os.ReadFile(testenv.Shared(t, "reference", architecture, name)))(t)) {
		var value V
		testkit.Check(t, json.Unmarshal(line, &value))
		values = append(values, value)
	}
	return values
}

func TestImportedModelMatchesMeta(t *testing.T) {
	for _, architecture := range []string{"hstu", "sasrec"} {
		t.Run(architecture, func(t *testing.T) { matchMeta(t, architecture) })
	}
}

func matchMeta(t *testing.T, architecture string) {
	path, source := filepath.Join(t.TempDir(), "imported.model"), testenv.Shared(t, "reference", architecture, "checkpoint.pt")
	testkit.Check(t, testkit.Must(model.Import(source, model.ImportOptions{Heads: 2}))(t).Save(t.Context(), path, model.SaveOptions{}))
	requests := referenceLines[model.Request](t, architecture, "requests.jsonl")
	expected := referenceLines[struct{ Items []model.Scored }](t, architecture, "expected.jsonl")

	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		m := testkit.Must(model.Load(path, model.Options{Backend: device}))(t)
		testkit.CloseLater(t, m)
		var worst float64
		for i, batched := range testkit.Must(m.RecommendBatch(t.Context(), requests))(t) {
			for _, reply := range []model.Reply{batched, testkit.Must(m.Recommend(t.Context(), requests[i]))(t)} {
				worst = max(worst, disagreement(t, reply.Items, expected[i].Items))
				if device.Info().Float == kernels.F32 && !slices.Equal(ids(reply.Items), ids(expected[i].Items)) {
					t.Errorf("request %d: got %v, want %v", i, reply.Items, expected[i].Items)
				}
			}
		}
		t.Logf("%d requests: scores are off by at most %.1e", len(requests), worst)
		if len(requests) != 64 || !(worst <= kerneltest.Bound(device, 1e-4, 2e-2)) {
			t.Error("that is out of bounds")
		}
	})
}

func TestImportMapsRowsToItems(t *testing.T) {
	options := model.Options{Device: "cpu"}
	byRow := testkit.Must(testkit.Must(model.Import(checkpoint(t), model.ImportOptions{Heads: 2}))(t).Open(options))(t)
	testkit.CloseLater(t, byRow)
	items := []model.ImportedItem{{Row: 900, ID: "c"}, {Row: 7, ID: "a", Label: "A film"}, {Row: 31, ID: "b"}}
	named := testkit.Must(testkit.Must(model.Import(checkpoint(t), model.ImportOptions{Heads: 2, Items: items}))(t).Open(options))(t)
	testkit.CloseLater(t, named)

	want := testkit.Must(byRow.Recommend(t.Context(), model.Request{History: untimed("900", "31"), Allow: []string{"7"}}))(t).Items[0]
	want.Item, want.Label = "a", "A film"
	if got := testkit.Must(named.Recommend(t.Context(), model.Request{History: untimed("c", "b")}))(t).Items; len(got) != 1 ||
		got[0].Item != want.Item || got[0].Label != want.Label || !(math.Abs(float64(got[0].Score-want.Score)) <= 1e-6) { // an allow list sums in another order
		t.Errorf("got %v, want only %v", got, want)
	}
	if !byRow.Describe().Provenance.RowIDs || named.Describe().Provenance.RowIDs || byRow.Knows("0") || !byRow.Knows("1500") {
		t.Error("the ids of an unmapped import are its rows from 1, and only it says so")
	}
	_, err := byRow.Recommend(t.Context(), model.Request{History: untimed("new")})
	kerneltest.Refused(t, err, "history", "no counts")
}

func TestImportRefusals(t *testing.T) {
	const bias = "model_state_dict/module._hstu._attention_layers.1._o.bias"
	edited := func(edit func(tensors map[string]weights.Tensor)) string {
		file := testkit.Must(weights.ReadCheckpoint(checkpoint(t)))(t)
		edit(file.Tensors)
		flat := &weights.File{Tensors: map[string]weights.Tensor{}}
		for key, tensor := range file.Tensors {
			if key, inModel := strings.CutPrefix(key, "model_state_dict/"); inModel {
				flat.Tensors[key] = tensor
			}
		}
		path := filepath.Join(t.TempDir(), "state.safetensors")
		testkit.Must(weights.Write(t.Context(), path, flat, weights.Options{Plain: true}))(t)
		return path
	}
	two := model.ImportOptions{Heads: 2, AllRows: true}
	whole := testkit.Must(model.Import(edited(func(map[string]weights.Tensor) {}), two))(t)
	if want := testkit.Must(model.Import(checkpoint(t), two))(t); whole.Describe().ID != want.Describe().ID {
		t.Error("the same weights give another model from safetensors")
	}
	notANumber := make([]float32, 50)
	notANumber[3] = float32(math.NaN())
	for _, c := range []struct {
		path    string
		options model.ImportOptions
		says    string
	}{
		{checkpoint(t), model.ImportOptions{}, "ImportOptions.Heads"},
		{checkpoint(t), model.ImportOptions{Heads: 5}, "trained with 2"},
		{checkpoint(t), model.ImportOptions{Heads: 3}, "does not divide"},
		{checkpoint(t), model.ImportOptions{Heads: 2, Items: []model.ImportedItem{{Row: 1501, ID: "a"}}}, "row 1501"},
		{checkpoint(t), model.ImportOptions{Heads: 2, Items: []model.ImportedItem{{Row: 1, ID: "a"}, {Row: 1, ID: "b"}}}, "row 1 is listed twice"},
		{checkpoint(t), model.ImportOptions{Heads: 2, Items: []model.ImportedItem{{Row: 1, ID: "a"}, {Row: 2, ID: "a"}}}, `the id "a"`},
		{testenv.Shared(t, "reference", "sasrec", "checkpoint.pt"), model.ImportOptions{Heads: 5}, "does not divide the 48"},
		{edited(func(tensors map[string]weights.Tensor) { delete(tensors, bias) }), two, "1._o.bias"},
		{edited(func(tensors map[string]weights.Tensor) { tensors[bias] = weights.FromFloat32(make([]float32, 49)) }), two, "1._o.bias"},
		{edited(func(tensors map[string]weights.Tensor) { tensors[bias] = weights.FromFloat32(notANumber) }), two, "1._o.bias"},
		{edited(func(tensors map[string]weights.Tensor) { tensors[bias+"_extra"] = tensors[bias] }), two, "bias_extra"},
	} {
		_, err := model.Import(c.path, c.options)
		kerneltest.Refused(t, err, c.says)
	}
	if _, err := model.Read(checkpoint(t)); err == nil || !strings.Contains(err.Error(), "PyTorch checkpoint") {
		t.Errorf("a checkpoint read as a model: %v", err)
	}
}

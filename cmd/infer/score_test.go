package main

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/weights"
)

func TestScoreAndEmbedAgreeWithRecommend(t *testing.T) {
	request, _, _ := strings.Cut(readFile(t, shopRequests), "\n")
	best := recommend(t, shopModel, request, "--top", "2")[0].Items
	request = strings.Replace(request, "{", fmt.Sprintf(`{"candidates":[%q,"new",%q],`, best[1].Item, best[0].Item), 1)

	output := call(t, exitFailure, request+"\n{}", "score", "--device", "cpu", "--model", shopModel)
	scored := decodeLines[reply](t, output.out)
	if got := scored[0]; !slices.Equal(got.ids(), []string{best[1].Item, "new", best[0].Item}) || got.Items[1].Score != nil ||
		math.Abs(*got.Items[2].Score-*best[0].Score) > 1e-4 || !slices.Equal(got.Unknown, []string{"new"}) {
		t.Errorf("score gives %s", output.out)
	}
	if failed := scored[1]; failed.Line != 2 || failed.Error.Field != "candidates" {
		t.Errorf("a request without candidates gives %s", output.out)
	}

	output = call(t, exitSuccess, request, "embed", "--device", "cpu", "--model", shopModel)
	contains(t, output.out, `"ignored":["candidates"]`)
	user := decodeLines[struct{ Vector []float32 }](t, output.out)[0].Vector
	exported := writeFile(t, "items.safetensors", call(t, exitSuccess, "", "embed", "--items", "--model", shopModel).out)
	contains(t, call(t, exitFailure, "", "convert", "--model", shopModel, "--out", exported).err, "is not a model")
	items := testkit.Must(weights.Read(exported))(t)
	var ids []string
	testkit.Check(t, json.Unmarshal(items.Tensors["ids"].Data, &ids))
	vectors := testkit.Must(items.Float32("vectors", len(ids), len(user)))(t)
	var dot float64
	for i, value := range user {
		dot += float64(value * vectors[slices.Index(ids, best[0].Item)*len(user)+i])
	}
	if math.Abs(dot-*best[0].Score) > 1e-4 || items.Metadata["model"] != scored[0].Model {
		t.Errorf("the vectors of model %s give %v, want %v", items.Metadata["model"], dot, *best[0].Score)
	}
	contains(t, call(t, exitWrongCall, "", "embed", "--items", "--model", shopModel, "out.safetensors").err, "standard output")
}

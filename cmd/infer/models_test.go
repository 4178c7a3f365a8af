package main

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/weights"
)

func TestInspect(t *testing.T) {
	about := inspect(t, shopModel)
	if about.Items != 120 || !about.Compressed || about.FileBytes != int64(len(readFile(t, shopModel))) {
		t.Errorf("%+v", about)
	}
	contains(t, call(t, exitSuccess, "", "inspect", shopModel).out, about.ID, "120, with labels", "hold-out", about.Tensors[0].Name)
	contains(t, call(t, exitSuccess, "", "inspect", shopModelFP8).out, "blocks.0.uvqk, ")
	contains(t, call(t, exitSuccess, "", "inspect", "--dot", shopModel).out, "digraph", "->")
}

func TestFilesThatAreNotModels(t *testing.T) {
	whole := readFile(t, shopModel)
	flipped := []byte(whole)
	flipped[len(flipped)-100] ^= 1
	for want, content := range map[string]string{
		"cut short": whole[:len(whole)/2],
		"checksum":  string(flipped),
		"Git LFS":   "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n",
		"empty":     "",
	} {
		path := writeFile(t, "bad.model", content)
		for _, args := range [][]string{
			{"inspect", path},
			{"recommend", "--model", path},
			{"eval", "--model", path, shopLog},
			{"convert", "--model", path, "--out", path + ".new"},
		} {
			contains(t, call(t, exitFailure, "", args...).err, "bad.model", want)
		}
	}
}

func TestConvert(t *testing.T) {
	convert := func(from string, flags ...string) (string, conversion) {
		out := filepath.Join(t.TempDir(), "new.model")
		got := call(t, exitSuccess, "", append([]string{"convert", "--json", "--model", from, "--out", out}, flags...)...)
		return out, decodeLines[conversion](t, got.out)[0]
	}
	worst := func(c conversion) (relative float64) {
		for _, tensor := range c.Tensors {
			relative = max(relative, tensor.Relative)
		}
		return relative
	}
	plain, unpacked := convert(shopModel, "--plain")
	if worst(unpacked) != 0 || unpacked.BytesAfter <= unpacked.BytesBefore || unpacked.Model != inspect(t, shopModel).ID {
		t.Errorf("to plain: %+v", unpacked)
	}
	if back, _ := convert(plain); readFile(t, back) != readFile(t, shopModel) {
		t.Error("compressing the plain file does not give the first one")
	}
	original := recommend(t, shopModel, "", shopRequests)
	for flag, bound := range map[string]float64{"--dtype=bf16": 1.0 / 256, "--force-fp8": 1.0 / 16} {
		path, c := convert(shopModel, flag)
		if worst(c) == 0 || worst(c) > bound || c.BytesAfter >= c.BytesBefore {
			t.Errorf("%s: %+v", flag, c)
		}
		for i, r := range recommend(t, path, "", shopRequests) {
			if math.Abs(*r.Items[0].Score-*original[i].Items[0].Score) > 2e-2 {
				t.Errorf("%s: the best score moved from %v to %v", flag, *original[i].Items[0].Score, *r.Items[0].Score)
			}
		}
	}
	inPlace := call(t, exitSuccess, "", "convert", "--model", plain, "--out", plain, "--dtype", "fp8")
	contains(t, inPlace.out, "relative L2 error", "The file went from")
	contains(t, inPlace.err, "--force-fp8")
}

func TestImportGivesTheReferenceAnswers(t *testing.T) {
	checkpoint := testenv.Shared(t, "reference", "hstu", "checkpoint.pt")
	beside := func(name string) string { return filepath.Join(filepath.Dir(checkpoint), name) }
	out := filepath.Join(t.TempDir(), "films.model")
	contains(t, call(t, exitSuccess, "", "import", "--heads", "2", "--out", out, checkpoint).err, "cannot be checked", "linear_activation=silu", "row numbers")
	sameAnswers(t, recommend(t, out, "", beside("requests.jsonl")), decodeLines[reply](t, readFile(t, beside("expected.jsonl"))))
	contains(t, call(t, exitFailure, "", "inspect", checkpoint).err, "PyTorch checkpoint", "infer import")

	items := writeFile(t, "items.csv", "row,item,label\n1,007,First\n2,008,Second\n")
	call(t, exitSuccess, "", "import", "--heads", "2", "--items", items, "--out", out, checkpoint)
	if got := recommend(t, out, `{"history":["007"]}`)[0]; !slices.Equal(got.ids(), []string{"008"}) || got.Items[0].Label != "Second" {
		t.Errorf("with --items: %+v", got)
	}
}

func TestImportAsksForItemsWithoutOptimiserState(t *testing.T) {
	file := testkit.Must(weights.ReadCheckpoint(testenv.Shared(t, "reference", "hstu", "checkpoint.pt")))(t)
	maps.DeleteFunc(file.Tensors, func(key string, _ weights.Tensor) bool { return strings.HasPrefix(key, "optimizer") })
	bare, out := filepath.Join(t.TempDir(), "bare.safetensors"), filepath.Join(t.TempDir(), "films.model")
	testkit.Must(weights.Write(t.Context(), bare, file, weights.Options{Plain: true}))(t)
	contains(t, call(t, exitFailure, "", "import", "--heads", "2", "--out", out, bare).err, "with --items or", "give --items all")
	contains(t, call(t, exitSuccess, "", "import", "--heads", "2", "--items", "all", "--out", out, bare).err, "--heads 2", "1500 items")
}

func TestImportRefusesWhatIsNoCheckpoint(t *testing.T) {
	for _, path := range []string{shopLog, shopModel} {
		contains(t, call(t, exitFailure, "", "import", "--heads", "2", "--out", filepath.Join(t.TempDir(), "m"), path).err, path)
	}
}

func TestItemMaps(t *testing.T) {
	want := []model.ImportedItem{{Row: 1, ID: "007", Label: "Mug, red"}, {Row: 3, ID: "NA"}}
	for _, content := range []string{
		"row,item,label\n1,007,\"Mug, red\"\n3,NA\n",
		"\ufeffOur items\r\n\r\nName; Item ;ROW;\r\nMug, red; 007 ;1;\r\n;;;\r\n;NA;3;",
		"row\titem\tlabel\n1\t007\tMug, red\n3.0\tNA\t\n",
	} {
		if got, err := readItemMap(t.Context(), writeFile(t, "items.csv", content)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v", content, got, err)
		}
	}
	for content, want := range map[string]string{
		"1,007\n":                          "needs the header",
		"row,code\n1,007\n":                "needs the header",
		"row,item\n":                       "no items",
		"Title\nrow,item\none,007\n":       `line 3: the row "one"`,
		"row,item\n1,\n":                   "line 2: the item is empty",
		"row,item,label\n1,007,Mug, red\n": "line 2: 4 cells",
		"row,item\n1,caf\xe9\n":            `line 2: the item "caf\xe9" is not UTF-8`,
	} {
		if _, err := readItemMap(t.Context(), writeFile(t, "items.csv", content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

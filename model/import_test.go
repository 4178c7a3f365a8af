package model_test

import (
	"archive/zip"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/weights"
)

const metaBlock = "_hstu._attention_layers.0."

// metaTensors is an HSTU of one block and nine rows, with a prefix on its keys.
// With trained rows, it has the optimiser state that shows them.
func metaTensors(prefix string, trained ...int) map[string]weights.Tensor {
	const rows, dim, positions = 9, 4, 16
	shapes := map[string][]int{
		"_embedding_module._item_emb.weight": {rows, dim}, "_input_features_preproc._pos_emb.weight": {positions, dim},
		metaBlock + "_uvqk": {dim, 4 * dim}, metaBlock + "_o.weight": {dim, dim}, metaBlock + "_o.bias": {dim},
		metaBlock + "_rel_attn_bias._pos_w": {2*positions - 1}, metaBlock + "_rel_attn_bias._ts_w": {129},
	}
	random, tensors := rand.New(rand.NewPCG(1, 0)), map[string]weights.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		values := make([]float32, weights.Tensor{Shape: shapes[name]}.Len())
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
		tensors[prefix+name] = weights.FromFloat32(values, shapes[name]...)
	}
	if len(trained) > 0 {
		moments := [2][]float32{make([]float32, rows*dim), make([]float32, rows*dim)}
		for i, row := range trained {
			moments[i%2][row*dim+i%dim] = 1e-44 // all that is left of one gradient, long ago
		}
		tensors["optimizer_state_dict/state/0/exp_avg"] = weights.FromFloat32(moments[0], rows, dim)
		tensors["optimizer_state_dict/state/0/exp_avg_sq"] = weights.FromFloat32(moments[1], rows, dim)
	}
	return tensors
}

// importTensors imports them from a file of that name, and returns what was logged too.
func importTensors(t *testing.T, name string, tensors map[string]weights.Tensor, options model.ImportOptions) (*model.Snapshot, string, error) {
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(weights.Write(t.Context(), path, &weights.File{Tensors: tensors}, weights.Options{Plain: true}))(t)
	var log strings.Builder
	options.Heads, options.Logger = 2, slog.New(slog.NewTextHandler(&log, nil))
	snapshot, err := model.Import(path, options)
	return snapshot, log.String(), err
}

func TestImportLeavesOutUntrainedRows(t *testing.T) {
	gaps, listed := metaTensors("model_state_dict/module.", 2, 5, 8), []model.ImportedItem{{Row: 8, ID: "h"}, {Row: 3, ID: "c"}, {Row: 2, ID: "b"}}
	every := strings.Fields("1 2 3 4 5 6 7 8")
	for name, c := range map[string]struct {
		tensors map[string]weights.Tensor
		options model.ImportOptions
		want    []string
		says    string
	}{
		"by the optimiser state": {gaps, model.ImportOptions{}, []string{"2", "5", "8"}, "5 of the 8 rows were never trained"},
		"of those listed":        {gaps, model.ImportOptions{Items: listed}, []string{"b", "h"}, "1 of the 3 rows were never trained"},
		"unless all are wanted":  {gaps, model.ImportOptions{AllRows: true}, every, "AllRows keeps them"},
		"no state, listed":       {metaTensors(""), model.ImportOptions{Items: listed}, []string{"b", "c", "h"}, ""},
		"no state, all":          {metaTensors(""), model.ImportOptions{AllRows: true}, every, ""},
	} {
		snapshot, log, err := importTensors(t, "checkpoint", c.tensors, c.options)
		testkit.Check(t, err)
		m := testkit.Must(snapshot.Open(model.Options{Device: "cpu"}))(t)
		testkit.CloseLater(t, m)
		others := ids(testkit.Must(m.Recommend(t.Context(), model.Request{History: untimed(c.want[0])}))(t).Items)
		if slices.Sort(others); !slices.Equal(others, c.want[1:]) || !strings.Contains(log, c.says) {
			t.Errorf("%s: got %v, want %v; the log is %s", name, others, c.want[1:], log)
		}
	}

	for _, unknown := range []map[string]weights.Tensor{metaTensors(""), metaTensors("model_state_dict/", 0)} {
		_, _, err := importTensors(t, "checkpoint", unknown, model.ImportOptions{})
		kerneltest.Refused(t, err, "ImportOptions.Items", "ImportOptions.AllRows")
	}
	_, _, err := importTensors(t, "checkpoint", gaps, model.ImportOptions{Items: listed[1:2]})
	kerneltest.Refused(t, err, "no row")
	_, _, err = importTensors(t, "checkpoint", gaps, model.ImportOptions{Items: listed, AllRows: true})
	kerneltest.Refused(t, err, "together")
}

func TestImportIgnoresWrappers(t *testing.T) {
	all := model.ImportOptions{AllRows: true}
	want, _, err := importTensors(t, "checkpoint", metaTensors(""), all)
	testkit.Check(t, err)
	inner := map[string]weights.Tensor{}
	for key, tensor := range metaTensors("module.") {
		inner[strings.Replace(key, "_hstu.", "_hstu._orig_mod.", 1)] = tensor
	}
	for _, tensors := range []map[string]weights.Tensor{metaTensors("module._orig_mod."), metaTensors("model_state_dict/_orig_mod.module."), inner} {
		if got, _, err := importTensors(t, "checkpoint", tensors, all); err != nil || got.Describe().ID != want.Describe().ID {
			t.Errorf("keys such as %s give another model, or the error %v", slices.Min(slices.Collect(maps.Keys(tensors))), err)
		}
	}
	maps.Copy(inner, metaTensors(""))
	_, _, err = importTensors(t, "checkpoint", inner, all)
	kerneltest.Refused(t, err, "twice")
}

func TestImportChecksTheSettingsThatAFileShows(t *testing.T) {
	const paper = "HSTU-b1-h2-dqk2-dv2-lsilud0.2-ad0.0_DotProduct_local-l2-eps1e-06_ssl-t0.05-n128-b128-lr0.001_ep100"
	all := model.ImportOptions{AllRows: true}
	for name, assumed := range map[string]string{
		paper:                  "scores: normalization=rel_bias, user_embedding_norm=l2_norm\"",
		"checkpoint":           "scores: ImportOptions.Heads=2, linear_activation=silu, normalization=rel_bias, user_embedding_norm=l2_norm, item_l2_norm=True",
		"HSTU-b8-h4-of-others": "ImportOptions.Heads=2",
	} {
		if _, log, err := importTensors(t, name, metaTensors(""), all); err != nil || !strings.Contains(log, assumed) {
			t.Errorf("%s: got %v and the log %s", name, err, log)
		}
	}
	for _, c := range [][3]string{
		{"lsilu", "lnone", "linear_activation=none"},
		{"-h2", "-h1", "trained with 1"},
		{"local-l2-eps1e-06", "local", "item_l2_norm=False"},
		{"local-l2-eps1e-06", "in-batch-dedup", "item_l2_norm=False"},
	} {
		_, _, err := importTensors(t, strings.Replace(paper, c[0], c[1], 1), metaTensors(""), all)
		kerneltest.Refused(t, err, c[2])
	}

	unbiased, concatenated := metaTensors(""), metaTensors("")
	maps.DeleteFunc(unbiased, func(key string, _ weights.Tensor) bool { return strings.Contains(key, "_rel_attn_bias") })
	concatenated[metaBlock+"_o.weight"] = weights.FromFloat32(make([]float32, 4*12), 4, 12)
	for setting, tensors := range map[string]map[string]weights.Tensor{"enable_relative_attention_bias": unbiased, "concat_ua": concatenated} {
		_, _, err := importTensors(t, "checkpoint", tensors, all)
		kerneltest.Refused(t, err, setting)
	}
}

// torch.save names the archive's top folder after the file, so the settings outlast a renaming.
func TestImportReadsTheSettingsOfARenamedCheckpoint(t *testing.T) {
	source := testkit.Must(zip.OpenReader(testenv.Shared(t, "reference", "sasrec", "checkpoint.pt")))(t)
	testkit.CloseLater(t, source)
	for settings, says := range map[string]string{"l2-ffn48-relu": "", "l2-ffn48-gelu": "ffn_activation_fn=gelu", "ln-ffn48-relu": "user_embedding_norm=layer_norm"} {
		file := testkit.Must(os.Create(filepath.Join(t.TempDir(), "best.pt")))(t)
		archive := zip.NewWriter(file)
		for _, record := range source.File {
			renamed := *record
			_, inFolder, _ := strings.Cut(record.Name, "/")
			renamed.Name = "SASRec-d48-b2-h2-posi_d0.2-" + settings + "-d0.2_DotProduct_local-l2-eps1e-06_ssl-t0.05-n128-b128-lr0/" + inFolder
			testkit.Check(t, archive.Copy(&renamed))
		}
		testkit.Check(t, archive.Close())
		testkit.Check(t, file.Close())
		if _, err := model.Import(file.Name(), model.ImportOptions{Heads: 2}); says == "" {
			testkit.Check(t, err)
		} else {
			kerneltest.Refused(t, err, says)
		}
	}
}

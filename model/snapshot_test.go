package model_test

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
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

func saved(t *testing.T, snapshot *model.Snapshot, options model.SaveOptions) string {
	path := filepath.Join(t.TempDir(), "saved.model")
	testkit.Check(t, snapshot.Save(t.Context(), path, options))
	return path
}

// rewritten saves a model with its contents changed, under good checksums.
func rewritten(t *testing.T, snapshot *model.Snapshot, edit func(*weights.File)) string {
	path := saved(t, snapshot, model.SaveOptions{})
	file := testkit.Must(weights.Read(path))(t)
	edit(file)
	testkit.Must(weights.Write(t.Context(), path, file, weights.Options{}))(t)
	return path
}

func converted(t *testing.T, snapshot *model.Snapshot, options model.ConvertOptions) (*model.Snapshot, []model.TensorError) {
	result, changes, err := snapshot.Convert(options)
	testkit.Check(t, err)
	return result, changes
}

func TestSavedModelIsTheSame(t *testing.T) {
	snapshot, request := trained(t, smallConfig(t), true), model.Request{History: randomHistory(1, 20)}
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		want := testkit.Must(open(t, snapshot, device).Recommend(t.Context(), request))(t)
		for _, plain := range []bool{false, true} {
			m := testkit.Must(model.Load(saved(t, snapshot, model.SaveOptions{Plain: plain}), model.Options{Backend: device}))(t)
			testkit.CloseLater(t, m)
			if got := testkit.Must(m.Recommend(t.Context(), request))(t); !reflect.DeepEqual(got, want) || !reflect.DeepEqual(m.Describe(), snapshot.Describe()) {
				t.Errorf("plain %v: got %+v from %+v", plain, got, m.Describe())
			}
		}
	})
}

func TestFilesThatAreNoWholeModel(t *testing.T) {
	const name = "blocks.1.output.bias"
	snapshot := trained(t, smallConfig(t), true)
	for says, edit := range map[string]func(*weights.File){
		name + `" is missing`:    func(f *weights.File) { delete(f.Tensors, name) },
		name + `" has shape [3]`: func(f *weights.File) { f.Tensors[name] = weights.FromFloat32(make([]float32, 3)) },
		name + `" has type I64`:  func(f *weights.File) { f.Tensors[name] = weights.FromInt64(make([]int64, 20)) },
		"vocabulary.ids":         func(f *weights.File) { f.Tensors["vocabulary.ids"] = weights.FromBytes([]byte("short")) },
		"not a Transducer model": func(f *weights.File) { clear(f.Metadata) },
		`format "5"`:             func(f *weights.File) { f.Metadata["transducer.format"] = "5" },
		"dim":                    func(f *weights.File) { f.Metadata["transducer.config"] = `{"architecture":"hstu","dim":1000000000}` },
		"uvqk.weight_scale_inv": func(f *weights.File) {
			f.Tensors["blocks.0.uvqk.weight"] = weights.Tensor{DType: weights.E4M3, Shape: []int{80, 20}, Data: make([]byte, 1600)}
		},
	} {
		path := rewritten(t, snapshot, edit)
		_, err := model.Load(path, model.Options{})
		kerneltest.Refused(t, err, path, says)
	}

	path := saved(t, snapshot, model.SaveOptions{})
	whole := testkit.Must(os.ReadFile(path))(t)
	testkit.Check(t, os.WriteFile(path, whole[:len(whole)/2], 0o600))
	if _, err := model.Read(path); !errors.Is(err, weights.ErrDamaged) {
		t.Errorf("half a file: %v", err)
	}
	testkit.Check(t, os.WriteFile(path, []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"), 0o600))
	if _, err := model.Read(path); err == nil || !strings.Contains(err.Error(), "Git LFS") {
		t.Errorf("a pointer: %v", err)
	}
}

func TestConvert(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	for _, c := range []struct {
		options      model.ConvertOptions
		linear, rest string
	}{
		{model.ConvertOptions{}, "f32", "f32"},
		{model.ConvertOptions{DType: "bf16"}, "bf16", "bf16"},
		{model.ConvertOptions{DType: "fp8"}, "bf16", "bf16"},
		{model.ConvertOptions{DType: "fp8", ForceFP8: true}, "fp8", "bf16"},
	} {
		result, changes := converted(t, snapshot, c.options)
		for i, change := range changes {
			want := c.rest
			if strings.HasPrefix(change.Name, "blocks") && strings.HasSuffix(change.Name, ".weight") {
				want = c.linear
			}
			halfStep := map[string]float64{"bf16": 1.0 / 256, "fp8": 1.0 / 16}[want]
			if change.To != want || result.Describe().Tensors[i].DType != want || change.Relative > halfStep || change.Relative < halfStep/8 ||
				(change.BytesAfter < change.BytesBefore) != (want != "f32") {
				t.Errorf("%+v: %+v", c.options, change)
			}
		}
		for _, again := range []model.ConvertOptions{c.options, {}} {
			if twice, _ := converted(t, result, again); twice.Describe().ID != result.Describe().ID {
				t.Errorf("%+v, then %+v, changes the model again", c.options, again)
			}
		}
		widened, changes := converted(t, testkit.Must(model.Read(saved(t, result, model.SaveOptions{})))(t), model.ConvertOptions{DType: "f32"})
		if len(widened.Describe().FP8Layers) > 0 || slices.ContainsFunc(changes, func(change model.TensorError) bool { return change.MaxAbs > 0 }) {
			t.Errorf("%+v: widening gives %+v", c.options, changes)
		}
	}
}

func TestConvertMakesOnlyWideLayersFP8(t *testing.T) {
	config := smallConfig(t)
	config.Dim, config.Blocks, config.Heads, config.Epochs = 1024, 1, 4, 1 // 1024 → 1024, and 256 → 1024
	result, _ := converted(t, trained(t, config, true), model.ConvertOptions{DType: "fp8"})
	if d := result.Describe(); !slices.Equal(d.FP8Layers, []string{"blocks.0.uvqk"}) || !slices.Equal(d.WideLayers, []string{"blocks.0.output"}) {
		t.Errorf("FP8 layers %v, others %v", d.FP8Layers, d.WideLayers)
	}
	var dot strings.Builder
	testkit.Check(t, result.WriteDOT(&dot))
	for _, label := range []string{`"fp8 linear"`, `"linear"`, `"hstu attention"`, `"top k"`, `"blocks.0.time_bias"`, `"blocks.0.uvqk.weight codes"`} {
		if !strings.Contains(dot.String(), label) {
			t.Errorf("the drawing lacks %s", label)
		}
	}
}

func TestConvertRefusals(t *testing.T) {
	snapshot := trained(t, smallConfig(t), true)
	_, _, err := snapshot.Convert(model.ConvertOptions{DType: "int8"})
	kerneltest.Refused(t, err, "int8")
	for _, bad := range []float64{math.NaN(), math.Inf(-1)} {
		spoilt := testkit.Must(model.Read(rewritten(t, snapshot, func(f *weights.File) { testkit.Must(f.Float32("blocks.0.uvqk.weight"))(t)[7] = float32(bad) })))(t)
		for _, options := range []model.ConvertOptions{{DType: "f32"}, {DType: "bf16"}, {DType: "fp8", ForceFP8: true}} {
			_, _, err := spoilt.Convert(options)
			kerneltest.Refused(t, err, "blocks.0.uvqk.weight")
		}
	}
}

func TestFP8ModelRunsOnAnyDevice(t *testing.T) {
	request := model.Request{History: randomHistory(1, 30)}
	for _, headSize := range []int{48, 50} { // the second is padded, so its blocks of 128 are not the device's
		config := smallConfig(t)
		config.Dim, config.Heads, config.HeadSize, config.Rate = 150, 3, headSize, 0.002
		fp8, _ := converted(t, trained(t, config, true), model.ConvertOptions{DType: "fp8", ForceFP8: true})
		widened, _ := converted(t, fp8, model.ConvertOptions{DType: "f32"})
		testenv.Devices(t, func(t *testing.T, device kernels.Device) {
			answer := func(snapshot *model.Snapshot, device kernels.Device) []model.Scored {
				return testkit.Must(open(t, snapshot, device).Recommend(t.Context(), request))(t).Items
			}
			want := answer(widened, device)
			if !device.Info().FP8 && !slices.Equal(answer(fp8, device), want) {
				t.Error("without FP8 hardware, the answer is not that of the widened weights")
			}
			worst := disagreement(t, answer(fp8, &kerneltest.Spy{Device: device, ClaimFP8: true}), want)
			t.Logf("heads of %d: FP8 activations move scores by %.1e", headSize, worst)
			if !(worst > 0 && worst <= 2e-2) {
				t.Error("that is out of bounds")
			}
		})
	}
}

func TestAModelOfAnUnknownKindOfBlockNamesIt(t *testing.T) {
	file, path := testkit.Must(weights.Read("../testdata/shop.model"))(t), filepath.Join(t.TempDir(), "m.model")
	file.Metadata["transducer.config"] = strings.Replace(file.Metadata["transducer.config"], `"hstu"`, `"hstu+mamba"`, 1)
	testkit.Must(weights.Write(t.Context(), path, file, weights.Options{}))(t)
	_, err := model.Read(path)
	kerneltest.Refused(t, err, `no kind of block "mamba"`, "RegisterBlock")
}

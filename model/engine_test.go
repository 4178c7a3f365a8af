package model_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/train"
	"github.com/transducer/transducer/weights"
)

func TestModelsShareADevice(t *testing.T) {
	config := smallConfig(t)
	first := trained(t, config, true)
	config.Architecture, config.Dim = "sasrec", 16
	second, request := trained(t, config, true), model.Request{User: "u", History: randomHistory(1, 70)}
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		var want []model.Reply
		for _, snapshot := range []*model.Snapshot{first, second} {
			alone := open(t, snapshot, device)
			want = append(want, subject{alone, t, device}.ask(request))
			testkit.Check(t, alone.Close())
		}
		a := testkit.Must(first.Open(model.Options{Backend: device, CacheBytes: 1 << 20}))(t)
		b := testkit.Must(second.Open(model.Options{Beside: a, CacheBytes: 1 << 20}))(t)
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				got, err := []*model.Model{a, b}[caller%2].Recommend(t.Context(), request)
				if err != nil {
					t.Error(err)
				}
				subject{a, t, device}.same(got, want[caller%2])
			})
		}
		callers.Wait()
		testkit.Check(t, a.Close())
		if survivor := (subject{b, t, device}); survivor.ask(request).Model != want[1].Model || b.Stats().Requests != 9 || b.Stats().CachedEvents == 0 {
			t.Errorf("the second model has %+v", b.Stats())
		}
		_, err := first.Open(model.Options{Beside: a})
		if testkit.Check(t, b.Close()); !errors.Is(err, model.ErrClosed) {
			t.Errorf("beside a closed model: %v", err)
		}
	})
}

// meteredDevice counts the bytes that are uploaded, and can lose its context.
type meteredDevice struct {
	kernels.Device
	written int
	lost    atomic.Bool
}

func (d *meteredDevice) Write(dst kernels.Buffer, offset int, src []byte) error {
	if d.written += len(src); d.lost.Load() {
		return fmt.Errorf("illegal address: %w", kernels.ErrDeviceLost)
	}
	return d.Device.Write(dst, offset, src)
}

func TestAllowListsUploadLittle(t *testing.T) {
	config, device := smallConfig(t), &meteredDevice{Device: cpu.New()}
	config.Dim, config.Heads, config.Blocks, config.TableOptimizer = 2, 1, 1, "adagrad"
	testkit.CloseLater(t, device)
	trainer := testkit.Must(train.NewForCount(config, 1_000_000, train.Options{Options: model.Options{Device: "cpu"}}))(t)
	testkit.CloseLater(t, trainer)
	m := subject{open(t, testkit.Must(trainer.Snapshot())(t), device), t, device}
	for _, allowed := range []int{100, 50_000} { // scored one by one, and searched under a mask
		request := model.Request{History: untimed("1", "2")}
		for i := range allowed {
			request.Allow = append(request.Allow, fmt.Sprint(20*i+7))
		}
		before := device.written
		items := ids(m.ask(request).Items)
		if uploaded := device.written - before; uploaded >= 200_000 || len(items) != 10 || !slices.Contains(request.Allow, items[9]) {
			t.Errorf("%d allowed items: %d bytes were uploaded for %v", allowed, uploaded, items)
		}
	}
}

func TestRequestsOfOneBatchKeepTheirOwnAllowLists(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, m subject) {
		random := rand.New(rand.NewPCG(1, 2))
		requests := make([]model.Request, 40)
		for i := range requests {
			requests[i].History = randomHistory(uint64(i), 5)
			if choice := random.IntN(3); choice == 0 && i > 0 {
				requests[i].Allow = requests[i-1].Allow
			} else if choice == 1 {
				for _, item := range random.Perm(catalogue)[:30] {
					requests[i].Allow = append(requests[i].Allow, itemID(item), "missing")
				}
			}
		}
		for i, got := range testkit.Must(m.RecommendBatch(t.Context(), requests))(t) {
			request := requests[i]
			allowed := request.Allow
			request.Allow, request.Top = nil, catalogue
			want := m.ask(request)
			want.Items = slices.DeleteFunc(want.Items, func(s model.Scored) bool { return allowed != nil && !slices.Contains(allowed, s.Item) })[:10]
			if m.same(got, want); slices.Equal(got.Unknown, []string{"missing"}) != (allowed != nil) {
				t.Errorf("request %d has the unknown items %q", i, got.Unknown)
			}
		}
	})
}

func TestALostDeviceFailsEveryLaterCall(t *testing.T) {
	device := &meteredDevice{Device: cpu.New()}
	testkit.CloseLater(t, device)
	m := open(t, trained(t, smallConfig(t), true), device)
	for _, lost := range []bool{true, false} {
		device.lost.Store(lost)
		if err := m.Warm(t.Context()); !errors.Is(err, kernels.ErrDeviceLost) || !errors.Is(m.Err(), kernels.ErrDeviceLost) {
			t.Errorf("got %v and %v", err, m.Err())
		}
	}
}

func TestAReplacementKeepsEveryCall(t *testing.T) {
	config := testkit.Must(model.Preset("ranker"))(t)
	config.Dim, config.Epochs, config.Patience, config.Tasks = 8, 1, 0, "bought=buy"
	retriever, ranker := trained(t, smallConfig(t), true), trained(t, config, true)
	m := testkit.Must(ranker.Open(model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, m)
	testkit.Check(t, m.Replace(retriever))
	kerneltest.Refused(t, m.Replace(ranker), "cannot answer recommend")
	if m.ID() != retriever.Describe().ID {
		t.Error("the ranker is serving")
	}
}

func TestAModelWithoutFiniteScoresIsNeitherOpenedNorSaved(t *testing.T) {
	config := smallConfig(t)
	config.Architecture = "sasrec"
	path := filepath.Join(t.TempDir(), "m.model")
	testkit.Check(t, trained(t, config, true).Save(t.Context(), path, model.SaveOptions{}))
	sound := testkit.Must(model.Load(path, model.Options{Device: "cpu"}))(t)
	testkit.CloseLater(t, sound)
	for says, factor := range map[string]float32{"not finite": 1e15, "NaN or infinity": float32(math.Inf(1))} {
		file := testkit.Must(weights.Read(path))(t)
		for name, tensor := range file.Tensors {
			if tensor.DType == weights.F32 {
				values := testkit.Must(file.Float32(name))(t)
				for i := range values {
					values[i] *= factor
				}
			}
		}
		testkit.Must(weights.Write(t.Context(), path+"2", file, weights.Options{}))(t)
		snapshot := testkit.Must(model.Read(path + "2"))(t)
		_, err := snapshot.Open(model.Options{Device: "cpu"})
		for _, err := range []error{err, snapshot.Save(t.Context(), path, model.SaveOptions{}), sound.Replace(snapshot)} {
			kerneltest.Refused(t, err, says)
		}
	}
}

func TestOneValueThatIsNotFiniteIsFoundInAnyRowOfTheItems(t *testing.T) {
	file, path := testkit.Must(weights.Read("../testdata/shop.model"))(t), filepath.Join(t.TempDir(), "m.model")
	sound, shape := testkit.Must(file.Float32("items.weight"))(t), file.Tensors["items.weight"].Shape
	for i, row := range []int{0, 1, 2, shape[0] / 3, shape[0] / 2, shape[0] - 1} {
		values := slices.Clone(sound)
		values[row*shape[1]+i] = float32([]float64{math.NaN(), math.Inf(-1)}[i%2])
		file.Tensors["items.weight"] = weights.FromFloat32(values, shape...)
		testkit.Must(weights.Write(t.Context(), path, file, weights.Options{}))(t)
		_, err := model.Load(path, model.Options{Device: "cpu"})
		kerneltest.Refused(t, err, `"items.weight" holds NaN or infinity`)
	}
}

func TestReadingFromMemoryAndFileSystems(t *testing.T) {
	const folder, name = "../testdata", "shop.model"
	want, content := testkit.Must(model.Read(filepath.Join(folder, name)))(t), testkit.Must(os.ReadFile(filepath.Join(folder, name)))(t)
	for _, got := range []*model.Snapshot{
		testkit.Must(model.ReadFS(os.DirFS(folder), name))(t), testkit.Must(model.ReadFrom(bytes.NewReader(content), int64(len(content))))(t),
	} {
		if !reflect.DeepEqual(got.Describe(), want.Describe()) {
			t.Errorf("got %+v", got.Describe())
		}
	}
	if _, err := model.ReadFrom(bytes.NewReader(content), 1000); !errors.Is(err, weights.ErrDamaged) {
		t.Errorf("a file cut short gives %v", err)
	}
}

package bench

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestSelect(t *testing.T) {
	selected, err := Select(kernels.BF16, []string{"r1", "G2/bf16", "H7"}, Program{})
	var names []string
	for _, b := range selected {
		names = append(names, b.Case+"/"+b.Pass)
	}
	if want := []string{"R1/small", "R1/large", "R1/small+blend", "R1/large+blend", "G2/bf16", "H7/forward", "H7/backward"}; err != nil || !slices.Equal(names, want) {
		t.Errorf("got %v and %v, want %v", names, err, want)
	}
	if _, err := Select(kernels.F32, Quick, Program{}); err != nil {
		t.Error(err)
	}
	for name, want := range map[string]string{
		"H0":                               `no case "H0"; choose from H1, H2, H3, H4, H5, H6, H7, H8, H9, S1, S2, S3, S4, G1`,
		"g1/bf16":                          `no G1 pass "bf16"; choose from block, row, f32`,
		"conv:1,2":                         `no kind of shape "conv"; choose from gemm:M,N,K, sdpa:B,LEN,H,D[,causal], hstu:B,MAXLEN,H,D[,bias]`,
		"gemm:1,2":                         "is not of the form gemm:M,N,K",
		"sdpa:1,2,3,4,bias":                "is not of the form sdpa:B,LEN,H,D[,causal]",
		"gemm:1,0,3":                       `has "0" for N`,
		"gemm:1,2,3e3":                     `has "3e3" for K`,
		"hstu:1,2,3,257":                   `has "257" for D; want a whole number from 1 to 256`,
		"sdpa:1048576,1048576,1048576,256": "past the limit",
		"job:1M,1k":                        "is not of the form job:EVENTS,USERS,ITEMS",
		"job:1M,NaN,1k":                    `has "NaN" for a size`,
		"job:1M,1M,1k":                     "at least 10 events a user",
		"gemm:1,2,3/forward":               `no gemm:1,2,3 pass "forward"`,
	} {
		if _, err := Select(kernels.F32, []string{name}, Program{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestAnyShapeIsMeasured(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		selected, err := Select(device.Info().Float, []string{"gemm:5,391,130", "SDPA:2,33,3,20,causal", "sdpa:1,1,1,1/forward", "hstu:9,12,2,25,bias/backward"}, Program{})
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, b := range selected {
			m, err := b.Measure(t.Context(), device)
			if err != nil {
				t.Errorf("%s/%s: %v", b.Case, b.Pass, err)
			}
			got = append(got, m.Case+" is "+m.Work)
		}
		want := []string{
			"gemm:5,391,130 is M 5, N 391, K 130", "SDPA:2,33,3,20,causal is 2 × 33, 3 heads of 20",
			"sdpa:1,1,1,1 is 1 × 1, 1 heads of 1, no mask", "hstu:9,12,2,25,bias is 9 × up to 12, 2 heads of 25, bias",
		}
		if len(got) != 7 || !slices.Equal(slices.Compact(got), want) {
			t.Errorf("got %q, want seven passes of %q", got, want)
		}
	})
}

var (
	tiny         = size{items: 900, dim: 16, blocks: 1, heads: 2}
	tinyTraining = Benchmark{run: training{tiny, []int{3, 20}}.run}
	tinyServing  = Benchmark{run: serving{size: tiny, lengths: []int{20, 3}}.run}
	tinyCached   = Benchmark{run: cachedRanking{tiny, 8, 70, 8, 20, 1 << 20}.run}
	tinyLibrary  = Benchmark{run: load{serving{size: tiny, lengths: []int{20, 3, 7, 1}}, 2, 0, callLibrary}.run}
	tinyHTTP     = Benchmark{run: load{serving{size: tiny, lengths: []int{20, 3, 7, 1}}, 2, 0, callServer(goClient)}.run}
	tinyByUser   = Benchmark{run: load{serving{size: tiny, lengths: []int{20, 3, 7, 1}}, 2, 0, callByUser(socketClient)}.run}
)

func TestModelsAreMeasured(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		for _, b := range []Benchmark{tinyTraining, tinyServing, tinyCached, tinyLibrary, tinyHTTP, tinyByUser} {
			m, err := b.Measure(t.Context(), device)
			if err != nil || m.Runs < 3 || m.MemoryBytes < 2*tiny.items*tiny.dim || m.Device != device.Info().Name {
				t.Errorf("got %+v and %v", m, err)
			}
		}
	})
}

// inattentive is a device whose attention has the wrong sign, and that is not taken for the CPU.
type inattentive struct{ kernels.Device }

func (d inattentive) Info() kernels.Info {
	info := d.Device.Info()
	info.ID = "inattentive"
	return info
}

func (d inattentive) HSTU(args kernels.HSTU) error {
	args.Scale = -1000
	return d.Device.HSTU(args)
}

func TestWrongResultsAreNotReported(t *testing.T) {
	device := inattentive{cpu.New()}
	defer func() { _ = device.Close() }()
	for _, b := range []Benchmark{tinyTraining, tinyServing, tinyCached, tinyLibrary, tinyHTTP, tinyByUser} {
		if m, err := b.Measure(t.Context(), device); err == nil || m.Micros != 0 {
			t.Errorf("got %+v and %v, want only an error", m, err)
		}
	}
}

func TestCancellation(t *testing.T) {
	device := cpu.New()
	defer func() { _ = device.Close() }()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := tinyTraining.Measure(ctx, device); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}

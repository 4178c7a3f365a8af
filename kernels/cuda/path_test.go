package cuda

import (
	"errors"
	"strings"
	"testing"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

func TestEachCardGetsImagesThatItsDriverRuns(t *testing.T) {
	for _, c := range []struct {
		major, minor int
		driver       driver.Version
		forced       bool
		want         *target.Target
		complaint    string
	}{
		{7, 5, 13000, false, nil, "compute capability 7.5"},
		{8, 0, 12000, false, target.SM80, ""},
		{8, 6, 12020, true, target.SM80, ""},
		{8, 9, 11080, false, nil, "release 525"},
		{8, 7, 12020, false, target.PTX, ""},
		{8, 7, 11040, false, nil, "release 535"},
		{9, 0, 12040, false, target.SM90, ""},
		{9, 0, 12020, false, nil, "release 550"},
		{9, 0, 12020, true, target.PTX, ""},
		{9, 0, 12010, true, nil, "release 535"},
		{10, 0, 13000, false, target.PTX, ""},
		{12, 0, 12080, false, target.PTX, ""},
	} {
		card, got := assess(0, driver.Card{Major: c.major, Minor: c.minor, Driver: c.driver}, c.forced)
		if got != c.want || card.Supported != (got != nil) || card.Supported != (card.Reason == "") || !strings.Contains(card.Reason, c.complaint) {
			t.Errorf("%+v: got %v for %+v", c, got, card)
		}
	}
}

func TestEnvironmentForcesThePath(t *testing.T) {
	for value, want := range map[string]bool{"": false, "ampere": true} {
		t.Setenv(pathVariable, value)
		if got, err := (Options{}).forcesAmpere(); got != want || err != nil {
			t.Errorf("%q: got %v and error %v", value, got, err)
		}
	}
	t.Setenv(pathVariable, "turing")
	if _, err := Open(0, Options{}); !errors.Is(err, kernels.ErrInvalid) || !strings.Contains(err.Error(), pathVariable) {
		t.Errorf("an unknown path gave %v", err)
	}
}

func TestAmperePathRefusesMoreSharedMemoryThanItsSmallestCardHas(t *testing.T) {
	o := operation{device: &device{target: target.PTX, ampere: true}}
	zeroKernel.launch(&o, driver.Grid{Blocks: 1, SharedBytes: 99<<10 + 1}, &zeroParams{})
	if o.err == nil || !strings.Contains(o.err.Error(), "shared memory") {
		t.Errorf("got %v", o.err)
	}
}

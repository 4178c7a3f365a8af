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
		{8, 9, 11080, false, target.SM80, "release 525"},
		{9, 0, 12040, false, target.SM90, ""},
		{9, 0, 12020, false, target.SM90, "release 550"},
		{9, 0, 12090, true, target.PTX, ""},
		{9, 0, 12040, true, target.PTX, "release 575"},
		{10, 0, 13000, false, target.PTX, ""},
		{12, 0, 12080, false, target.PTX, "release 575"},
	} {
		card := driver.Card{Major: c.major, Minor: c.minor, Driver: c.driver}
		got := chooseTarget(card, c.forced)
		err := checkCard(card, got)
		complains := errors.Is(err, ErrUnavailable) && strings.Contains(err.Error(), c.complaint)
		if got != c.want || complains != (c.complaint != "") {
			t.Errorf("%+v: got %v and error %v", c, got, err)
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

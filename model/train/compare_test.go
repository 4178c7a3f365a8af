package train

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model/dataset"
)

func TestWithOneTargetAUserTheIntervalIsStudents(t *testing.T) {
	// The mean is 0.25, the deviation √(1/60), and t at 3 degrees of freedom 3.182446.
	mean, low, high := pairedInterval([]userGain{{0.1, 1}, {0.2, 1}, {0.3, 1}, {0.4, 1}})
	if margin := 3.182446 * math.Sqrt(1.0/60) / 2; max(math.Abs(mean-0.25), math.Abs(mean-margin-low), math.Abs(mean+margin-high)) > 1e-6 {
		t.Errorf("got %v, from %v to %v", mean, low, high)
	}
	if mean, low, high := pairedInterval([]userGain{{-3.1, 1}, {-3, 1}, {-2.9, 1}}); !(low < mean && mean < high && high < -2) {
		t.Errorf("a fall of 3 in a loss gave %v, from %v to %v", mean, low, high)
	}
	if _, low, high := pairedInterval([]userGain{{-5, 9}}); low != -1 || high != 1 {
		t.Errorf("one user gives %v to %v", low, high)
	}
}

func TestTheIntervalHoldsWhenAUsersTargetsMoveTogether(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const trials = 2000
	held := 0
	for range trials {
		gains := make([]userGain, 200)
		for i := range gains {
			targets := 1 + random.IntN(30)
			gains[i] = userGain{float64(targets) * (0.01 + 0.1*random.NormFloat64()), targets}
		}
		if _, low, high := pairedInterval(gains); low <= 0.01 && 0.01 <= high {
			held++
		}
	}
	if share := float64(held) / trials; share < 0.935 || share > 0.965 {
		t.Errorf("the interval held the truth in %v of the trials", share)
	}
}

func TestEvaluateAgainstAnOldModel(t *testing.T) {
	config, split := smallConfig(t), splitOf(t, cyclicEvents(80, 8), dataset.HoldoutLast)
	poor := fitted(t, config, split, onCPU)
	config.Epochs, config.Rate = 10, 0.01
	good := fitted(t, config, split, onCPU)

	worse := testkit.Must(Evaluate(t.Context(), poor, split, EvalOptions{Against: good, Metric: "HR@3"}))(t)
	newer, _ := worse.Get("hr@3")
	older, _ := worse.Old.Get("hr@3")
	if c := worse.Against; !c.Regressed || math.Abs(c.Difference-(newer-older)) > 1e-12 || c.Low >= c.Difference || c.High <= c.Difference {
		t.Errorf("%v against %v: %+v", newer, older, c)
	}
	for name, options := range map[string]EvalOptions{"itself": {Against: poor}, "tolerated": {Against: good, Tolerance: 0.99}} {
		if c := testkit.Must(Evaluate(t.Context(), poor, split, options))(t).Against; c.Regressed {
			t.Errorf("%s: %+v", name, c)
		}
	}
	_, err := Evaluate(t.Context(), good, split, EvalOptions{Against: fitted(t, smallConfig(t), splitOf(t, cyclicEvents(80, 8), dataset.HoldoutNone), onCPU)})
	kerneltest.Refused(t, err, "--against", "trained on")
}

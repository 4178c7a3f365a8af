package eval

import (
	"math"
	"math/rand/v2"
	"testing"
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

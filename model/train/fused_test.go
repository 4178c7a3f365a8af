package train

import (
	"strings"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model/internal/features"
)

func TestAllBetweenTwoAttentionsIsOneChain(t *testing.T) {
	width := 256
	spy := &kerneltest.Spy{Device: cpu.New(), ChainWidth: &width}
	testkit.CloseLater(t, spy)
	trainer := newSmall(t, smallConfig(t), on(spy))
	plan := testkit.Must(trainer.plans.Get(planKey{Capacity: features.CapacityFor(1, 1)}, trainer.newStepPlan))(t)
	const toNorm, sums = "linear backward + norm backward", "weight gradient + bias gradient + weight gradient"
	want := []string{
		"sample negatives", "embed + norm + linear", "hstu attention + norm + linear + norm + linear", "hstu attention + norm + linear + norm",
		"sampled softmax", "sampled softmax backward",
		"norm backward + " + toNorm, "hstu attention backward", "silu backward + " + toNorm + " + " + toNorm, "hstu attention backward",
		"silu backward + " + toNorm, "embed backward", sums + " + " + sums,
	}
	if got, want := strings.Join(plan.Launches(), "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("launches:\n%s\nwant:\n%s", got, want)
	}
}

package train

import (
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

func on(device kernels.Device) Options { return Options{Options: model.Options{Backend: device}} }

// lossAndGradients runs a step without its update.
func lossAndGradients(t *testing.T, trainer *Trainer, histories []dataset.History) (float32, [][]float32) {
	t.Helper()
	plan := uploaded(t, trainer, histories)
	testkit.Check(t, plan.RunSegment(0))
	loss := testkit.Must(trainer.finish(plan))(t)
	var gradients [][]float32
	for _, p := range trainer.network.Params {
		gradients = append(gradients, testkit.Must(trainer.state.Gradient(p))(t))
	}
	return loss, gradients
}

func uploaded(t *testing.T, trainer *Trainer, histories []dataset.History) *stepPlan {
	t.Helper()
	plan, _, err := trainer.prepare(testkit.Must(trainer.examplesOf(histories))(t))
	testkit.Check(t, err)
	testkit.Check(t, plan.Upload())
	return plan
}

package eval

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestAUCCountsPairs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	predictions := make([]Prediction, 200)
	for i := range predictions {
		label := random.IntN(2)
		predictions[i] = Prediction{float64(label+random.IntN(6)) / 8, float64(label)}
	}
	var wins, pairs float64
	for _, positive := range predictions {
		for _, negative := range predictions {
			if positive.Label > negative.Label {
				pairs++
				wins += 0.5 + 0.5*min(max(8*(positive.Value-negative.Value), -1), 1)
			}
		}
	}
	if got := TaskMetrics(predictions, false)["auc"]; math.Abs(got-wins/pairs) > 1e-12 {
		t.Errorf("the AUC is %v, want %v", got, wins/pairs)
	}
	oneClass := TaskMetrics([]Prediction{{0.25, 1}, {0.9, math.NaN()}}, false)
	if len(oneClass) != 1 || math.Abs(oneClass["logloss"]-math.Log(4)) > 1e-12 {
		t.Errorf("one class gives %v", oneClass)
	}
}

package layers

import (
	"slices"
	"sync"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

func TestRanksMakeTheUpdateOfOneProcess(t *testing.T) {
	t.Run("cpu", func(t *testing.T) { compareRanks(t, func(*testing.T) kernels.Device { return cpu.New() }) })
	t.Run("gpu", func(t *testing.T) { compareRanks(t, func(t *testing.T) kernels.Device { return testenv.GPU(t) }) })
}

func compareRanks(t *testing.T, open func(*testing.T) kernels.Device) {
	const size, items = 3, 300
	eachTable(t, func(t *testing.T, table tableChoice) {
		alone := newToy(t, open(t), items, table)
		var models []*toy
		for _, rank := range localRanks(size) {
			rank.device = open(t)
			models = append(models, newToy(t, rank.device, items, func(o *TrainOptions, params []*Param) {
				table(o, params)
				o.Ranks = rank
			}))
		}
		for step := range size {
			batch, update := toyBatch(uint64(step), 20*(step+1), items), toyUpdate(int64(step+1))
			update.Clip = 0.1
			want := alone.step(update, batch)
			// In turn, a rank has two parts, one, and none.
			for i, parts := range [][][]toyToken{{batch[:4], batch[4:13]}, {batch[13:]}, nil} {
				m := models[(i+step)%size]
				m.reserve(toyTokens)
				for _, part := range parts {
					m.backward(part)
				}
			}
			var updating sync.WaitGroup
			for _, m := range models {
				updating.Go(func() {
					if err := m.Update(update); err != nil {
						t.Error(err)
					}
				})
			}
			updating.Wait()
			alone.expectNear("norm", []float32{testkit.Must(models[0].Norm())(t)}, []float32{want})
			alone.expectNear("state", models[0].state(), alone.state())
			for rank, m := range models {
				if !slices.Equal(m.state(), models[0].state()) {
					t.Errorf("step %d: rank %d has other bits than rank 0", step+1, rank)
				}
			}
		}
	})
}

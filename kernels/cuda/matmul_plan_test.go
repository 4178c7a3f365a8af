package cuda

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

func randomProduct(random *rand.Rand) product {
	size := func() int { return int(math.Exp2(18 * random.Float64())) }
	families := append(layoutFamilies[:], blockFamily, rowFamily, gradientFamily)
	i := random.IntN(len(families))
	p := product{family: families[i], c: kernels.Tensor{Rows: size(), Cols: size()}}
	p.a.Codes = kernels.Tensor{Type: kernels.BF16, Rows: p.c.Rows, Cols: size()}
	if i >= len(layoutFamilies) {
		p.a.Codes.Type = kernels.E4M3
	}
	if p.aByDepth {
		p.a.Codes.Rows, p.a.Codes.Cols = p.a.Codes.Cols, p.a.Codes.Rows
	}
	if !p.addsToC && random.IntN(2) == 0 {
		p.Residual.Buffer = &buffer{}
	}
	return p
}

// The kernels take these for granted, and would hang or compute nonsense without them.
func TestProductPlansSuitTheKernels(t *testing.T) {
	const blockSharedBytes = 227 << 10
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		p, multiprocessors := randomProduct(random), 2+random.IntN(140)
		plan := p.plan(p.choose(multiprocessors), multiprocessors)
		chunksEach := plan.rows * plan.cols * kernels.BF16.Size() / (chunkRows * chunkRowBytes) / plan.consumerWarps
		if plan.tile == alternatingTile {
			chunksEach *= 2
		}
		for rule, holds := range map[string]bool{
			"the kernel exists":                      p.has(plan.tile),
			"the grid is of whole clusters":          plan.grid.Blocks > 0 && plan.grid.Blocks%plan.grid.Cluster == 0,
			"shared memory fits":                     plan.grid.SharedBytes <= blockSharedBytes,
			"a stage can fill while another is held": plan.stages >= 2 && plan.stages <= maxStages,
			"only sums into C split K":               plan.splits == 1 || p.addsToC && plan.splits > 1,
			"the buffers hold a warp's residual":     !p.Residual.Present() || plan.buffers >= chunksEach,
			"each block of a pair loads whole boxes": !plan.paired || !p.bByDepth || plan.cols >= 128,
			"a resident block keeps its column": !plan.resident ||
				plan.tile == alternatingTile && !plan.paired && plan.band == 1 && plan.grid.Blocks%number.CeilDiv(p.c.Cols, plan.cols) == 0,
		} {
			if !holds {
				t.Fatalf("C %v, depth %d, %d multiprocessors: %+v breaks the rule that %s", p.c, p.depth(), multiprocessors, plan, rule)
			}
		}
	}
}

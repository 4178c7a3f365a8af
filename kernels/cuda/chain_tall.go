package cuda

import (
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// tallParams is the struct of src/chain/chain_tall.cu.
type tallParams struct {
	chain      chainParams
	_          [56]byte // to the alignment of its tensor maps
	inputs     [2 * maxRounds]columns
	inputCount int32
	padded     [maxRounds]int32
}

// mostTallBiasCols is kMostBiasCols there.
const mostTallBiasCols = 2048

type tallKernel struct {
	kernel[tallParams]
	workers int
}

// tallKernels are listed by width.
var tallKernels = map[int]tallKernel{
	64:  {newHopperKernel[tallParams]("chain_tall", "chain_tall_64"), 4},
	128: {newHopperKernel[tallParams]("chain_tall", "chain_tall_128"), 3},
	256: {newHopperKernel[tallParams]("chain_tall", "chain_tall_256"), 2},
}

// isTall reports whether a plan has so many rows that each multiprocessor gets more than a warpgroup's 64,
// and needs nothing that the kernels for those lack. That leaves out training, which keeps its norms' results and SiLU's input.
func (d *device) isTall(p *chainPlan) bool {
	if p.rows() <= panelCols*d.multiprocessors || !p.first.isNorm || p.first.backward {
		return false
	}
	return !slices.ContainsFunc(p.slots[:], func(s *stage) bool {
		return s != nil && (s.dropout.Rate > 0 || s.relu || s.pre.Present() || s.bias.Cols > mostTallBiasCols ||
			s.isNorm && (s.weights.Present() || !s.passing || s == p.final))
	})
}

func (o *operation) launchTall(plan chainPlan, width int, chain *chainParams) {
	params := tallParams{chain: *chain}
	for i, s := range plan.products() {
		if s != nil {
			params.chain.weights[i+1] = o.tensorMap(s.weights, width, panelCols, 2*panelCols)
		}
	}
	for i, round := range chain.rounds {
		for _, input := range []columns{round.residual, round.norm.gate} {
			if input.data != 0 {
				params.inputs[params.inputCount] = input
				params.inputCount++
			}
		}
		if norm := plan.slots[2*i+1]; norm != nil {
			params.padded[i] = number.Bit(norm.heads.Size < norm.heads.Stride)
		}
	}
	k := tallKernels[width]
	k.launch(o, driver.Grid{Blocks: o.multiprocessors, Threads: (k.workers + 1) * groupThreads, SharedBytes: o.maxSharedBytes()}, &params)
}

package cuda

import "github.com/transducer/transducer/kernels/cuda/internal/driver"

var tallKernel = newHopperKernel[chainParams]("chain_tall", "chain_tall")

// tallBytes is the size of TallMemory in src/chain/chain_tall.cu.
const tallBytes = (16+8+2)*boxBytes + 8*chainWidth*4 + 64

// isTall reports whether the kernel for many wide rows can run a plan, whose tile would otherwise be this.
func (p *chainPlan) isTall(tile chainTile) bool {
	last := p.slots[lastSlot]
	return tile.width == chainWidth && tile.rows == 128 && p.first.isNorm && !p.first.backward && (last == nil || last.out.Cols%vectorValues == 0)
}

func (o *operation) launchTall(plan chainPlan, params *chainParams) {
	for i, s := range plan.products() {
		if s != nil {
			params.weights[i+1] = o.tensorMap(s.weights, chainWidth, panelCols, 2*panelCols)
		}
	}
	tallKernel.launch(o, driver.Grid{Blocks: o.multiprocessors, Threads: 3 * groupThreads, SharedBytes: tallBytes}, params)
}

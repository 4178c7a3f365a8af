package cuda

import (
	"fmt"
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// These are the structs of src/chain/chain_params.cuh.
type (
	columns struct {
		data            driver.Pointer
		rowBytes, count int32
	}
	productStage struct {
		bias          driver.Pointer
		out           columns
		panels, steps int32
	}
	normStage struct {
		dropout                       dropout
		weight, bias                  driver.Pointer
		x, gate, residual, dGate, out columns
		valid                         [chainWidth / 32]uint32
		kind                          int32
		width, inverseWidth           float32
		addedEps, mostInverse         float32
	}
	chainRound struct {
		product         productStage
		dropout         dropout
		residual        columns
		relu, activates int32
		norm            normStage
	}
	chainParams struct {
		weights                            [maxRounds + 1]driver.TensorMap
		rounds                             [maxRounds]chainRound
		last                               productStage
		pre, in, scale, scaled             columns
		extent                             extent
		silu, buffers, stages, wave, fixed int32
	}
)

const (
	leastTileRows    = 16
	streamingBuffers = 8
	groupThreads     = 128
	boxBytes         = panelCols * panelCols * 2
)

// chainTile is so many rows, each up to so wide. The registers hold `resident` blocks of its kernel.
type chainTile struct{ width, rows, resident int }

// buffers counts the panels of a product's result and of the next one's operand.
func (t chainTile) buffers() int32 { return int32(chainGroups + t.width/panelCols) }

type chainKernel struct {
	kernel[chainParams]
	chainTile
}

// chainKernels are those going forward and backward, the smallest first.
var chainKernels = [...][]chainKernel{declareChains("forward"), declareChains("backward")}

func declareChains(direction string) (all []chainKernel) {
	for _, k := range []chainTile{{64, 16, 1}, {64, 64, 2}, {64, 128, 1}, {128, 16, 1}, {128, 64, 1}, {128, 128, 1}, {256, 16, 1}, {256, 64, 1}, {256, 128, 1}} {
		name := fmt.Sprintf("chain_%s_%dx%d", direction, k.width, k.rows)
		all = append(all, chainKernel{newHopperKernel[chainParams]("chain_"+direction, name), k})
	}
	return all
}

// chainKernel returns the one with the least tile that takes the rows in one wave, or else with the largest.
func (d *device) chainKernel(plan chainPlan) (chosen chainKernel) {
	all := chainKernels[plan.direction()]
	narrowest := slices.IndexFunc(all, func(k chainKernel) bool { return k.width >= plan.width })
	for _, k := range all[narrowest:] {
		if k.width == all[narrowest].width {
			if chosen = k; k.rows*k.resident*d.multiprocessors >= plan.rows() {
				break
			}
		}
	}
	return chosen
}

func (o *operation) launchChain(plan chainPlan, fixed bool) {
	params := o.chainParams(plan)
	params.fixed = number.Bit(fixed)
	k := o.chainKernel(plan)
	if o.isTall(&plan) {
		o.launchTall(plan, k.width, &params)
		return
	}
	if params.buffers = k.buffers(); !plan.first.isNorm {
		params.buffers = streamingBuffers
	}
	k.launch(o, o.chainGrid(k.chainTile, number.CeilDiv(plan.rows(), k.rows), &params), &params)
}

// chainGrid divides the work among blocks, and their shared memory among its uses.
func (d *device) chainGrid(k chainTile, tiles int, p *chainParams) driver.Grid {
	const headerBytes, reservedBytes, maxStages = 1024, 1024, 8
	lastPanels := int(p.last.panels)
	// Where there are few tiles, idle multiprocessors share the last product's panels.
	splits := max(min(number.CeilDiv(lastPanels, chainGroups), d.multiprocessors/tiles), 1)
	rings, boxes := min(lastPanels, chainGroups), number.CeilDiv(lastPanels, splits*chainGroups)*int(p.last.steps)
	for _, round := range p.rounds {
		rings, boxes = max(rings, int(round.product.panels)), boxes+int(round.product.steps)
	}
	fixedBytes, stageBytes, resident := headerBytes+int(p.buffers)*k.rows*panelCols*kernels.BF16.Size(), rings*boxBytes, 1
	room := d.maxSharedBytes()
	if shared := (room+reservedBytes)/k.resident - reservedBytes; tiles > d.multiprocessors && fixedBytes+min(boxes, 2)*stageBytes <= shared {
		room, resident = shared, k.resident
	}
	stages := min(max(boxes, 1), maxStages, (room-fixedBytes)/stageBytes)
	wave := d.multiprocessors * resident
	if tiles <= d.multiprocessors/2 {
		wave = tiles
	}
	p.stages, p.wave = int32(stages), int32(wave)
	return driver.Grid{Blocks: number.RoundUp(tiles, wave), BlocksY: splits, Threads: chainGroups * groupThreads, SharedBytes: fixedBytes + stages*stageBytes}
}

func (o *operation) chainParams(plan chainPlan) (p chainParams) {
	first := plan.first
	p.extent = o.extent(first.out, first.live)
	if first.isNorm {
		p.rounds[0].residual = o.columns(first.in)
	} else if !first.mixesRows() {
		p.in, p.scale, p.scaled = o.columns(first.in), o.columns(first.scale), o.result(first.scaled, first.scaledPasses)
	}
	for slot, s := range plan.slots {
		if s == nil {
			continue
		}
		out := o.result(s.out, s.passing && s != plan.final)
		if s.isNorm {
			p.rounds[slot/2].norm = o.normStage(s, out)
			continue
		}
		panels := int32(number.CeilDiv(s.out.Cols, panelCols))
		if s.mixesRows() {
			p.rounds[0].product, p.rounds[0].norm.valid = productStage{out: out, panels: panels}, allColumns(s.out)
			continue
		}
		p.weights[slot/2] = o.tensorMap(s.weights, panelCols, panelCols, 2*panelCols)
		product := productStage{o.address(s.bias), out, panels, int32(number.CeilDiv(s.in.Cols, panelCols))}
		if slot == lastSlot {
			p.last, p.pre, p.silu = product, o.columns(s.pre), number.Bit(s.silu)
		} else {
			round := &p.rounds[slot/2]
			round.activates, round.norm.valid = number.Bit(s.relu || s.dropout.Rate > 0), allColumns(s.out)
			round.product, round.dropout, round.residual, round.relu = product, o.dropout(s.dropout), o.columns(s.residual), number.Bit(s.relu)
		}
	}
	return p
}

func (o *operation) normStage(s *stage, out columns) normStage {
	norm := normStage{
		dropout: o.dropout(s.dropout), weight: o.address(s.weights), bias: o.address(s.bias),
		x: o.columns(s.x), gate: o.columns(s.gate), residual: o.columns(s.residual), dGate: o.columns(s.gateResult), out: out,
		valid: validColumns(s.heads), kind: int32(s.kind) + 1, width: float32(s.heads.Count * s.heads.Size), addedEps: s.eps, mostInverse: float32(math.Inf(1)),
	}
	if s.kind == kernels.UnitNorm {
		norm.width, norm.addedEps, norm.mostInverse = 1, 0, 1/s.eps
	}
	norm.inverseWidth = 1 / norm.width
	return norm
}

func validColumns(heads kernels.Heads) (bits [chainWidth / 32]uint32) {
	for col := range heads.Cols() {
		bits[col/32] |= uint32(number.Bit(col%heads.Stride < heads.Size)) << (col % 32)
	}
	return bits
}

func allColumns(t kernels.Tensor) [chainWidth / 32]uint32 {
	return validColumns(kernels.Heads{Count: 1, Size: t.Cols, Stride: t.Cols})
}

func (o *operation) columns(t kernels.Tensor) columns {
	return columns{o.address(t), int32(t.Stride * t.Type.Size()), int32(t.Cols)}
}

// result is columns, without the data if only the next link reads it.
func (o *operation) result(t kernels.Tensor, passes bool) columns {
	if passes {
		t.Buffer = nil
	}
	return o.columns(t)
}

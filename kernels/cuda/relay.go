package cuda

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/schedule"
)

// These are the structs of src/chain/relay_attention.cuh and relay.cu.
type (
	attendingParams struct {
		q, k, v                                  columns
		bias                                     relativeBias
		schedule                                 driver.Pointer
		fingerprint, heads, headSize, headStride int32
		alpha, scale                             float32
		pairs                                    int32
	}
	tableLookup struct {
		table columns
		ids   driver.Pointer
		rows  int64
	}
	span struct {
		data  driver.Pointer
		bytes int64
	}
	legParams struct {
		rounds                [maxRounds]chainRound
		last                  productStage
		weights               [2]columns
		attention             attendingParams
		items, positions      tableLookup
		later                 [3]span
		extent                extent
		itemScale             float32
		opening, splits, silu int32
	}
	legSize struct {
		extent        extent
		shift, splits int32
	}
	relayParams struct {
		legs, counters driver.Pointer
		sizes          [maxLegs]legSize
		count          int32
	}
)

const (
	byRows = iota
	byLookup
	byAttention
)

const (
	legBytes          = 896
	maxLegs           = 64
	prefetchedLegs    = 4 // how far ahead weights are brought to the L2 cache
	relayCounterBytes = 256
)

var relayKernels = func() map[int]kernel[relayParams] {
	all := map[int]kernel[relayParams]{}
	for width := panelCols; width <= chainWidth; width *= 2 {
		all[width] = newHopperKernel[relayParams]("relay", fmt.Sprint("relay_", width))
	}
	return all
}()

// relayBytes is the size of a RelayMemory.
func relayBytes(width int) int {
	const warps = 16
	tileBytes := func(cols int) int { return schedule.StripRows * (cols + vectorValues) * kernels.BF16.Size() }
	tiles := 2 + 2*warps
	if width == chainWidth {
		tiles = 2 + warps
	}
	return tiles*tileBytes(width) + (1+2*warps)*tileBytes(panelCols)
}

func (o *operation) launchRelay(plans []chainPlan) {
	params := relayParams{count: int32(len(plans))}
	legs, width, jobs := make([]legParams, len(plans)), panelCols, 0
	for slices.ContainsFunc(plans, func(plan chainPlan) bool { return plan.legWidth() > width }) {
		width *= 2
	}
	for i, plan := range plans {
		legs[i], params.sizes[i] = o.legParams(plan, width)
		jobs += plan.tiles() * plan.splits(width)
	}
	// Blocks get ready for later legs while one runs.
	grid := driver.Grid{Blocks: min(jobs, o.multiprocessors), Threads: chainGroups * groupThreads, SharedBytes: relayBytes(width)}
	params.legs, params.counters = o.table(number.View[byte](legs)), o.table(make([]byte, relayCounterBytes))
	for i := prefetchedLegs; i < len(plans); i++ {
		later := &legs[i-prefetchedLegs].later
		for n, s := range plans[i].products() {
			if s != nil {
				later[n] = span{o.address(s.weights), int64(s.weights.Bytes() / vectorBytes * vectorBytes)}
			}
		}
		later[2] = span{params.legs + driver.Pointer(i*legBytes), legBytes}
	}
	relayKernels[width].launch(o, grid, &params)
}

func (o *operation) legParams(plan chainPlan, width int) (legParams, legSize) {
	chain := o.chainParams(plan)
	leg := legParams{rounds: chain.rounds, last: chain.last, extent: chain.extent, splits: int32(plan.splits(width)), silu: chain.silu}
	for i, s := range plan.products() {
		if s != nil {
			leg.weights[i] = o.columns(s.weights)
		}
	}
	if e := plan.first.lookup; e != nil {
		table := func(l kernels.Lookup) tableLookup {
			return tableLookup{o.columns(l.Table), o.address(l.IDs), int64(l.Table.Rows)}
		}
		leg.opening, leg.items, leg.positions, leg.itemScale = byLookup, table(e.Items), table(e.Positions), e.Scale
	}
	a := plan.attention()
	if a == nil {
		return leg, legSize{leg.extent, int32(bits.TrailingZeros(schedule.StripRows)), leg.splits}
	}
	leg.opening = byAttention
	jobs := o.scheduleParams(a.Schedule, a.Heads.Count)
	o.reads(schedule.Strips)
	leg.attention = attendingParams{
		q: o.columns(a.Q), k: o.columns(a.K), v: o.columns(a.V), bias: o.relativeBias(a), schedule: jobs.schedule, fingerprint: jobs.fingerprint,
		heads: jobs.heads, headSize: int32(a.Heads.Size), headStride: int32(a.Heads.Stride), alpha: a.Alpha, scale: a.Scale, pairs: int32(headPairs(a.Heads)),
	}
	strips := jobs.schedule + driver.Pointer(schedule.StripCountWord*kernels.I32.Size())
	return leg, legSize{extent: extent{live: strips, rows: int32(plan.tiles())}, splits: leg.splits}
}

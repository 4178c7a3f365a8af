package cuda

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/transducer/transducer/kernels"
)

func productOf(f *family, rows, cols, depth int) product {
	p := product{family: f, c: kernels.Tensor{Type: kernels.BF16, Buffer: &buffer{}, Rows: rows, Cols: cols, Stride: cols}}
	p.a.Codes = kernels.Tensor{Type: kernels.BF16, Buffer: &buffer{}, Rows: rows, Cols: depth, Stride: depth}
	if !slices.Contains(layoutFamilies[:], f) {
		p.a.Codes.Type = kernels.E4M3
	}
	if p.aByDepth {
		p.a.Codes.Rows, p.a.Codes.Cols = depth, rows
	}
	if p.addsToC {
		p.c.Type = kernels.F32
	}
	return p
}

func randomProduct(random *rand.Rand) product {
	size := func() int { return int(math.Exp2(18 * random.Float64())) }
	families := productFamilies()
	p := productOf(families[random.IntN(len(families))], size(), size(), size())
	if !p.addsToC && random.IntN(2) == 0 {
		p.Residual.Buffer = &buffer{}
	}
	if random.IntN(2) == 0 {
		p.live.Buffer = &buffer{}
	}
	return p
}

// The kernels take these for granted, and would hang or compute nonsense without them.
func TestProductPlansSuitTheKernels(t *testing.T) {
	const blockSharedBytes = 227 << 10
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		p, multiprocessors := randomProduct(random), 2+random.IntN(140)
		for choice := range p.tilings(multiprocessors) {
			plan := p.plan(choice, multiprocessors)
			cost := p.cost(&plan, multiprocessors)
			for _, rule := range []struct {
				name  string
				holds bool
			}{
				{"the grid is of whole clusters", plan.grid.Blocks > 0 && plan.grid.Blocks%plan.grid.Cluster == 0 && plan.grid.Cluster <= 8},
				{"shared memory fits", plan.grid.SharedBytes <= blockSharedBytes},
				{"a stage can fill while another is held", plan.stages >= 2 && plan.stages <= maxStages},
				{"each split has a step", plan.splits <= p.steps()},
				{"a cluster that splits K has one tile", !p.splitsInCluster(choice) || plan.grid.Blocks == p.jobs(choice) && !plan.paired && !plan.alternates},
				{"the buffers hold a warp's residual", !p.Residual.Present() || plan.buffers >= plan.chunks()},
				{"the tiles cover C", plan.tileRows <= plan.rows && plan.tileRows*p.rowTiles(choice) >= p.c.Rows},
				{"tiles meet between two warps' rows", plan.tileRows%chunkRows == 0 || plan.tileRows == p.c.Rows},
				{"tiles are of full height if their number is not known", plan.tileRows == plan.rows || plan.ignoresLive || !p.live.Present()},
				{"a resident block keeps its column", !plan.resident || plan.alternates && plan.band == 1 && plan.grid.Blocks%p.colTiles(choice) == 0},
				{"a plan has a cost", cost > 0 && !math.IsInf(cost, 0)},
			} {
				if !rule.holds {
					t.Fatalf("C %v, depth %d, %d multiprocessors: %#v breaks the rule that %s", p.c, p.depth(), multiprocessors, plan, rule.name)
				}
			}
		}
	}
}

func TestFewDeepTilesAreSplit(t *testing.T) {
	const multiprocessors = 132
	for _, f := range productFamilies() {
		deep, shallow := productOf(f, 96, 256, 12000), productOf(f, 96, 256, 128)
		if plan, _ := deep.choose(multiprocessors); plan.splits < 3 {
			t.Errorf("%s: a deep product has %d splits of %v", f.name, plan.splits, plan.tile)
		}
		if plan, _ := shallow.choose(multiprocessors); plan.splits > 1 {
			t.Errorf("%s: a shallow product has %d splits of %v", f.name, plan.splits, plan.tile)
		}
	}
}

func TestNeighboursInOneWaveShareTheLargerOperand(t *testing.T) {
	narrow := tiling{tile: tile{rows: 64, cols: 128}, splits: 1}
	tall, wide := productOf(layoutFamilies[kernels.NT], 2560, 384, 8192), productOf(layoutFamilies[kernels.NT], 640, 1536, 8192)
	if band := tall.plan(narrow, 132).band; band != 1 {
		t.Errorf("a tall product is walked %d rows of tiles at a time, want 1", band)
	}
	if band := wide.plan(narrow, 132).band; band != 10 {
		t.Errorf("a wide product is walked %d rows of tiles at a time, want all 10", band)
	}
}

// These are shapes of the case list, which would otherwise never run a product in two parts.
func TestRowsPastWholeWavesAreCutOff(t *testing.T) {
	for _, c := range []struct {
		family                                   *family
		rows, cols, depth, multiprocessors, want int
	}{
		{layoutFamilies[kernels.NT], 16950, 256, 4100, 132, 132 * 128},
		{layoutFamilies[kernels.NN], 16950, 256, 4100, 132, 132 * 128},
		{layoutFamilies[kernels.NT], 520, 123, 4100, 2, 512},
		{layoutFamilies[kernels.NN], 520, 123, 4100, 2, 512},
		{blockFamily, 520, 123, 6200, 2, 512},
		{rowFamily, 520, 123, 6200, 2, 512},
		{layoutFamilies[kernels.NT], 132 * 128, 256, 4100, 132, 0},
	} {
		p := productOf(c.family, c.rows, c.cols, c.depth)
		p.Epilogue = kernels.Epilogue{SiLU: true, Pre: p.c, Residual: p.c}
		_, cost := p.choose(c.multiprocessors)
		if got := p.cut(cost, c.multiprocessors); got != c.want {
			t.Errorf("%s %v on %d multiprocessors: cut at row %d, want %d", p.name, p.c, c.multiprocessors, got, c.want)
		}
		if p.live.Buffer = (&buffer{}); p.cut(cost, c.multiprocessors) != 0 {
			t.Errorf("%s %v: a count of live rows cannot be cut in two", p.name, p.c)
		}
	}
}

func BenchmarkChoosePlan(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		p := randomProduct(random)
		_, cost := p.choose(132)
		p.cut(cost, 132)
	}
}

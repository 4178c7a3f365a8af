package kerneltest

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type writeCacheCase struct {
	shape
	valueCols int
	timed     bool
}

func (c writeCacheCase) String() string {
	return fmt.Sprintf("%v,V%d%s", c.shape, c.valueCols, flags("times", c.timed))
}

func writeCacheCases(l *list) {
	l.eachShape(func(s shape, variants ...variant) {
		c := writeCacheCase{s, pick(l, s.cols, l.upTo(2*s.cols)), l.coin()}
		l.add(c, c.run, variants...)
	})
	l.add("invalid", invalidWriteCache)
}

func (c writeCacheCase) run(r *rig) {
	cacheRows := c.rows.live + 9
	places := r.random.Perm(cacheRows)[:c.rows.live]
	for i := range places {
		if stray := r.id(cacheRows, true); stray < 0 || stray >= cacheRows {
			places[i] = stray
		}
	}
	args := kernels.WriteCache{Rows: integers(r, "Rows", kernels.I32, c.rows.capacity, places), Live: r.live(c.rows)}
	operand := func(name string, cols int) (fresh, cached kernels.Tensor, want matrix) {
		rows, start := r.normal(c.rows.live, cols, 1), r.normal(cacheRows, cols, 1)
		cached = r.fill(r.output("Cache."+name, r.float, cacheRows, cols), cacheRows, start)
		return r.input(name, r.float, c.rows, rows), cached, reference.Place(start, rows, places)
	}
	var wantK, wantV, wantTimes matrix
	args.K, args.Cache.K, wantK = operand("K", c.cols)
	args.V, args.Cache.V, wantV = operand("V", c.valueCols)
	if c.timed {
		times := make([]int64, c.rows.live)
		fresh := reference.Generate(c.rows.live, 1, func(row, _ int) float64 {
			times[row] = r.random.Int64N(1 << 50)
			return float64(times[row])
		})
		args.Times = integers(r, "Times", kernels.I64, c.rows.capacity, times)
		args.Cache.Times = r.writable(integers(r, "Cache.Times", kernels.I64, cacheRows, make([]int, cacheRows)))
		wantTimes = reference.Place(reference.New(cacheRows, 1), fresh, places).Transposed()
	}
	r.launch(func() error { return r.device.WriteCache(args) })
	r.expect("Cache.K", args.Cache.K, cacheRows, wantK, 0)
	r.expect("Cache.V", args.Cache.V, cacheRows, wantV, 0)
	if c.timed {
		r.expect("Cache.Times", args.Cache.Times, 1, wantTimes, 0)
	}
}

func invalidWriteCache(r *rig) {
	valid := kernels.WriteCache{
		K: r.floats(1, 16), V: r.floats(1, 8), Times: r.zeros(kernels.I64, 1, 1), Rows: r.list(1),
		Cache: kernels.Cache{K: r.floats(4, 16), V: r.floats(4, 8), Times: r.zeros(kernels.I64, 1, 4)},
	}
	refusals(r, r.device.WriteCache, valid, map[string]func(*kernels.WriteCache){
		"times with no place":  func(a *kernels.WriteCache) { a.Cache.Times = kernels.Tensor{} },
		"a place but no times": func(a *kernels.WriteCache) { a.Times = kernels.Tensor{} },
		"other widths":         func(a *kernels.WriteCache) { a.K, a.V = a.V, a.K },
		"keys in the cache":    func(a *kernels.WriteCache) { a.K = a.Cache.K.SliceRows(0, 1) },
	})
}

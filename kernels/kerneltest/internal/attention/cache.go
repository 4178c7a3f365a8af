package attention

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

type writeCacheCase struct {
	rig.Shape
	valueCols int
	timed     bool
}

func (c writeCacheCase) String() string {
	return fmt.Sprintf("%v,V%d%s", c.Shape, c.valueCols, rig.Flags("times", c.timed))
}

func writeCacheCases(l *rig.List) {
	l.EachShape(func(s rig.Shape, variants ...rig.Variant) {
		c := writeCacheCase{s, rig.Pick(l, s.Cols, l.UpTo(2*s.Cols)), l.Coin()}
		l.Add(c, c.run, variants...)
	})
	l.Add("invalid", invalidWriteCache)
}

func (c writeCacheCase) run(r *rig.Rig) {
	cacheRows := c.Rows.Live + 9
	places := r.Random.Perm(cacheRows)[:c.Rows.Live]
	for i := range places {
		if stray := r.ID(cacheRows, true); stray < 0 || stray >= cacheRows {
			places[i] = stray
		}
	}
	args := kernels.WriteCache{Rows: rig.Integers(r, "Rows", kernels.I32, c.Rows.Capacity, places), Live: r.Live(c.Rows)}
	operand := func(name string, cols int) (fresh, cached kernels.Tensor, want reference.Matrix) {
		rows, start := r.Normal(c.Rows.Live, cols, 1), r.Normal(cacheRows, cols, 1)
		cached = r.Fill(r.Output("Cache."+name, r.Float, cacheRows, cols), cacheRows, start)
		return r.Input(name, r.Float, c.Rows, rows), cached, reference.Place(start, rows, places)
	}
	var wantK, wantV, wantTimes reference.Matrix
	args.K, args.Cache.K, wantK = operand("K", c.Cols)
	args.V, args.Cache.V, wantV = operand("V", c.valueCols)
	if c.timed {
		times := make([]int64, c.Rows.Live)
		fresh := reference.Generate(c.Rows.Live, 1, func(row, _ int) float64 {
			times[row] = r.Random.Int64N(1 << 50)
			return float64(times[row])
		})
		args.Times = rig.Integers(r, "Times", kernels.I64, c.Rows.Capacity, times)
		args.Cache.Times = r.Writable(rig.Integers(r, "Cache.Times", kernels.I64, cacheRows, make([]int, cacheRows)))
		wantTimes = reference.Place(reference.New(cacheRows, 1), fresh, places).Transposed()
	}
	r.Launch(func() error { return r.Device.WriteCache(args) })
	r.Expect("Cache.K", args.Cache.K, cacheRows, wantK, 0)
	r.Expect("Cache.V", args.Cache.V, cacheRows, wantV, 0)
	if c.timed {
		r.Expect("Cache.Times", args.Cache.Times, 1, wantTimes, 0)
	}
}

func invalidWriteCache(r *rig.Rig) {
	valid := kernels.WriteCache{
		K: r.Floats(1, 16), V: r.Floats(1, 8), Times: r.Zeros(kernels.I64, 1, 1), Rows: r.Int32s(1),
		Cache: kernels.Cache{K: r.Floats(4, 16), V: r.Floats(4, 8), Times: r.Zeros(kernels.I64, 1, 4)},
	}
	rig.Refusals(r, r.Device.WriteCache, valid, map[string]func(*kernels.WriteCache){
		"times with no place":  func(a *kernels.WriteCache) { a.Cache.Times = kernels.Tensor{} },
		"a place but no times": func(a *kernels.WriteCache) { a.Times = kernels.Tensor{} },
		"other widths":         func(a *kernels.WriteCache) { a.K, a.V = a.V, a.K },
		"keys in the cache":    func(a *kernels.WriteCache) { a.K = a.Cache.K.SliceRows(0, 1) },
	})
}

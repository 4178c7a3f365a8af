package cpu

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

func (d *device) WriteCache(args kernels.WriteCache) error {
	b := d.bind("WriteCache", check.WriteCache(args, kernels.F32))
	k, v, times, rows := b.matrix(args.K), b.matrix(args.V), b.int64s(args.Times), b.int32s(args.Rows)
	cachedK, cachedV, cachedTimes := b.matrix(args.Cache.K), b.matrix(args.Cache.V), b.int64s(args.Cache.Times)
	return b.launchRows(args.Live, k.rows, k.cols+v.cols, func(_ *worker, row int) {
		if !within(rows[row], cachedK.rows) {
			return
		}
		to := int(rows[row])
		copy(cachedK.row(to), k.row(row))
		copy(cachedV.row(to), v.row(row))
		if times != nil {
			cachedTimes[to] = times[row]
		}
	})
}

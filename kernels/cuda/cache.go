package cuda

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/internal/check"
)

type writeCacheParams struct {
	k, v, cachedK, cachedV   matrix
	times, cachedTimes, rows driver.Pointer
	extent                   extent
	kCols, vCols, cacheRows  int32
}

var writeCacheKernel = newKernel[writeCacheParams]("cache", "write_cache")

func (d *device) WriteCache(args kernels.WriteCache) error {
	return d.run(check.WriteCache(args, kernels.BF16), func(o *operation) {
		wider := args.K
		wider.Cols = max(args.K.Cols, args.V.Cols, 1)
		writeCacheKernel.launch(o, vectorGrid(wider), &writeCacheParams{
			k: o.matrix(o.input(args.K)), v: o.matrix(o.input(args.V)),
			cachedK: o.matrix(o.update(args.Cache.K)), cachedV: o.matrix(o.update(args.Cache.V)),
			times: o.address(args.Times), cachedTimes: o.address(args.Cache.Times), rows: o.address(args.Rows),
			extent: o.extent(wider, args.Live), kCols: int32(args.K.Cols), vCols: int32(args.V.Cols), cacheRows: int32(args.Cache.K.Rows),
		})
	})
}

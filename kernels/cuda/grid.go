package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

const (
	blockThreads = 256 // of the kernels that use no tensor cores
	vectorValues = 8   // kVector in src/common.cuh
)

// threadGrid has at least so many threads.
func threadGrid(threads int) driver.Grid {
	return driver.Grid{Blocks: number.CeilDiv(threads, blockThreads), Threads: blockThreads}
}

// vectorGrid has a thread for each vector of t.
func vectorGrid(t kernels.Tensor) driver.Grid {
	return threadGrid(t.Rows * number.CeilDiv(t.Cols, vectorValues))
}

package cuda

import (
	"math/bits"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// maxTeam is kMaxTeam in src/common/row_team.cuh.
const maxTeam = kernels.MaxRowWidth / vectorValues

// rowGrid gives each row a RowTeam: a thread for each vector, rounded up to a power of two.
func rowGrid(rows, cols int) driver.Grid {
	team := 1 << bits.Len(uint(max(cols-1, 0)/vectorValues))
	threads := max(team, blockThreads)
	return driver.Grid{Blocks: number.CeilDiv(rows, threads/team), Threads: threads}
}

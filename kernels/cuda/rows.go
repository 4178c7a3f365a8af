package cuda

import (
	"math/bits"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// maxTeam is kMaxTeam in src/common/row_team.cuh.
const maxTeam = kernels.MaxRowWidth / vectorValues

// teamSize is that of a row's RowTeam: a thread for each vector, rounded up to a power of two.
func teamSize(cols int) int { return 1 << bits.Len(uint(max(cols-1, 0)/vectorValues)) }

// rowGrid gives each row a RowTeam.
func rowGrid(rows, cols int) driver.Grid {
	team := teamSize(cols)
	threads := max(team, blockThreads)
	return driver.Grid{Blocks: number.CeilDiv(rows, threads/team), Threads: threads}
}

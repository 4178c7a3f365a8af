package cuda

import (
	"math/bits"

	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// maxTeam is kMaxTeam in src/row_team.cuh.
const maxTeam = kernels.MaxRowWidth / vectorValues

// rowGrid gives each row a RowTeam: a thread for each vector, rounded up to a power of two.
func rowGrid(rows, cols int) driver.Grid {
	team := 1 << bits.Len(uint(max(cols-1, 0)/vectorValues))
	threads := max(team, blockThreads)
	return driver.Grid{Blocks: number.CeilDiv(rows, threads/team), Threads: threads}
}

// random is Random in src/keyed.cuh.
type random struct {
	keys   driver.Pointer
	stream uint32
}

func (o *operation) random(r kernels.Random) random { return random{o.address(r.Keys), r.Stream} }

// dropout is Dropout in src/keyed.cuh.
type dropout struct {
	random        random
	threshold     uint32
	survivorScale float32
}

func (o *operation) dropout(d kernels.Dropout) dropout {
	if d.Rate == 0 {
		return dropout{}
	}
	return dropout{o.random(d.Random), keyed.Threshold(d.Rate), 1 / (1 - d.Rate)}
}

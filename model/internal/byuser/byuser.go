// Package byuser works on all of a log's histories on all cores, with memory that does not grow with their lengths.
package byuser

import (
	"math/bits"
	"runtime"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spread"
)

// Block is the users from First up to End.
type Block struct{ Index, First, End int }

// Blocks is how many there are of so many users: enough to keep all cores busy to the end, even where a few users have most events.
func Blocks(users int) int { return number.CeilDiv(users, blockUsers(users)) }

// blockUsers is a power of two.
func blockUsers(users int) int { return 1 << min(max(bits.Len(uint(users))-9, 4), 12) }

// EachBlock visits blocks of users, several at once. Each core has a state, which start makes unless it is nil.
// Which blocks a state has seen is left to chance, so only what adds up in any order should be kept in it.
func EachBlock[S any](users int, start func() S, visit func(state *S, block Block)) (states []*S) {
	size, own := blockUsers(users), make([]*S, runtime.GOMAXPROCS(0))
	spread.Each(len(own), Blocks(users), func(core, index int) {
		if own[core] == nil {
			padded := new(struct { // so that no two cores write to one cache line
				state S
				_     [64]byte
			})
			if own[core] = &padded.state; start != nil {
				padded.state = start()
			}
		}
		visit(own[core], Block{index, index * size, min((index+1)*size, users)})
	})
	for _, state := range own {
		if state != nil {
			states = append(states, state)
		}
	}
	return states
}

// Each is [EachBlock], a user at a time.
func Each[S any](users int, start func() S, visit func(state *S, user int)) []*S {
	return EachBlock(users, start, func(state *S, block Block) {
		for user := block.First; user < block.End; user++ {
			visit(state, user)
		}
	})
}

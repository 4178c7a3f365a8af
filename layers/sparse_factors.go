package layers

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// leastPicksToFactor bounds the copy of the queries. A loss with fewer negatives has little to gain.
const leastPicksToFactor = 8

// claim is one call of ClaimRows in a graph.
type claim struct {
	b      *graph.Builder
	places *graph.Value
	last   bool // of its graph
	losses int  // that have these places as their negatives
}

// factorsRows reports whether the rows that this claim adds to the set get their gradient from one sampled softmax and nothing else.
func (c *claim) factorsRows(s *sparseTable) bool {
	return c.last && c.losses == 1 && c.places.Rows <= s.factors.Queries.Rows
}

// allocateFactors gives a set of so many rows its [kernels.Factors], on a device that has a use for them.
func (s *sparseTable) allocateFactors(room int, allocate func(dtype kernels.DType, rows, cols, stride int) kernels.Tensor) {
	const weightsPerRow = 4
	s.factors, s.firstFactored = kernels.Factors{}, kernels.Tensor{}
	if info, master := s.device.Info(), s.param.master; info.FactorsRows && s.alone && room >= leastPicksToFactor {
		s.factors = kernels.Factors{
			Weights: allocate(kernels.F32, 1, weightsPerRow*room, weightsPerRow*room), Tokens: allocate(kernels.I32, 1, room, room),
			Queries: allocate(info.Float, room/leastPicksToFactor, master.Cols, master.Stride),
		}
		s.firstFactored = allocate(kernels.I32, 1, 1, 1)
	}
}

// expand readies the gradient for those who know nothing of factors, such as the next part of a batch.
func (s *sparseTable) expand() error {
	if !s.factors.Weights.Present() {
		return nil
	}
	return s.device.ExpandRows(kernels.ExpandRows{Rows: s.rows(), Table: s.param.value})
}

// markFirstFactored notes how many rows the set has.
func (s *sparseTable) markFirstFactored() error {
	from, to := s.set.Count, s.firstFactored
	from.Type, to.Type = kernels.F32, kernels.F32 // whose copy keeps the bits
	return s.device.Copy(kernels.Copy{From: from, To: to})
}

// negativesClaim returns the claim that made a sampled softmax's negatives, if it may be the graph's last.
func (p *Param) negativesClaim(negatives *graph.Value) *claim {
	if p.sparse == nil || p.sparse.latest == nil || p.sparse.latest.places != negatives {
		return nil
	}
	p.sparse.latest.losses++
	return p.sparse.latest
}

// offerFactors lets a sampled softmax factor the rows that only its negatives have.
func (s *sparseTable) offerFactors(args *kernels.SampledSoftmaxBackward) error {
	args.Factors, args.FirstFactored = s.factors, s.firstFactored
	args.Factors.Queries = s.factors.Queries.SliceRows(0, args.Queries.Rows)
	return s.device.Copy(kernels.Copy{From: args.Queries, To: args.Factors.Queries, Live: args.Live})
}

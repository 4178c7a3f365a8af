package cpu

import (
	"math"
	"sync/atomic"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// targetScore has the bits that a scan gives the item, so that ties are ties.
func (s *search) targetScore(memory scratch, query int, target int32) float32 {
	at := int(target) - s.eligible.first
	if at < 0 || at >= s.eligible.count || s.filter.bars(query, int(target)) {
		return notEligible
	}
	score := vec.Matrix{Data: take[float32](&memory, 1)}
	s.multiply(memory, score, vec.Matrix{}, block{query, 1}, block{int(target), 1}, block{0, s.a.values.cols}, nil)
	s.adjust(score.Data, query, int(target))
	return score.Data[0]
}

// countUpTo counts the scores that place at or before a target, which lies at an
// index that may be outside them. A NaN target has none.
func countUpTo(scores []float32, target float32, index int) int {
	split := min(max(index+1, 0), len(scores))
	count := vec.CountAtLeast(scores[:split], target)
	if infinity := float32(math.Inf(1)); split < len(scores) && target < infinity {
		count += vec.CountAtLeast(scores[split:], math.Nextafter32(target, infinity))
	}
	return count
}

func (d *device) Rank(args kernels.Rank) error {
	b := d.bind("Rank", check.Rank(args, kernels.F32))
	s, targets, ranks := b.search(&args.Search), b.int32s(args.Targets), b.int32s(args.Ranks)
	return b.launch(func() error {
		queries, err := s.start(d)
		if err != nil || queries == 0 {
			return err
		}
		clear(ranks[:queries])
		s.each(d.pool, block{0, queries}, s.slices(d.pool, queries, 0), func(memory scratch, some, items block, _ int) {
			var targetScores [searchRows]float32
			var counts [searchRows]int
			for u := range some.count {
				targetScores[u] = s.targetScore(memory, some.first+u, targets[some.first+u])
			}
			s.scan(memory, some, items, func(u, firstItem int, scores []float32) {
				counts[u] += countUpTo(scores, targetScores[u], int(targets[some.first+u])-firstItem)
			})
			for u, count := range counts[:some.count] {
				atomic.AddInt32(&ranks[some.first+u], int32(count))
			}
		})
		return nil
	})
}

package cpu

import (
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

// waveKeys bounds the candidates held at once, unless one query needs more.
const waveKeys = 1 << 20

const sortCost = 128 // of one key

// A key packs a score and an id, so that the better item has the larger key.
// The key 0 is an empty place, below every item.

func keyOf(score float32, id int) uint64 {
	if score == 0 {
		score = 0 // −0 ties with it
	}
	bits := math.Float32bits(score)
	bits ^= uint32(int32(bits)>>31) | 1<<31
	return uint64(bits)<<32 | uint64(^uint32(id))
}

func fromKey(key uint64) (score float32, id int32) {
	if key == 0 {
		return float32(math.Inf(-1)), -1
	}
	bits := uint32(key >> 32)
	bits ^= uint32(int32(^bits)>>31) | 1<<31
	return math.Float32frombits(bits), ^int32(key)
}

// best is a heap of the largest keys so far, with the least of them first.
type best []uint64

func (h best) offer(firstItem int, scores []float32) {
	for j := 0; ; j++ {
		least, _ := fromKey(h[0])
		if j += vec.FindAtLeast(scores[j:], least); j == len(scores) {
			return
		}
		if key := keyOf(scores[j], firstItem+j); key > h[0] {
			h.replaceLeast(key)
		}
	}
}

func (h best) replaceLeast(key uint64) {
	at := 0
	for child := 1; child < len(h); at, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1] < h[child] {
			child++
		}
		if h[child] >= key {
			break
		}
		h[at] = h[child]
	}
	h[at] = key
}

// writeBest sorts keys, and fills ids and scores from the largest down.
func writeBest(ids []int32, scores []float32, keys []uint64) {
	slices.Sort(keys)
	for place := range ids {
		var key uint64
		if place < len(keys) {
			key = keys[len(keys)-1-place]
		}
		scores[place], ids[place] = fromKey(key)
	}
}

// scoreExcluded writes the ExcludedScores of a [kernels.TopK].
func (s *search) scoreExcluded(p *pool, queries int, scores []float32) {
	excluded := s.filter.excluded
	p.spans(queries, (1+int(excluded.offsets[queries])/queries)*s.a.values.cols, func(_ *worker, first, end int) {
		for u := first; u < end; u++ {
			start, _ := excluded.span(u)
			for i, id := range excluded.of(u) {
				score := scores[start+i:][:1]
				score[0] = notEligible
				if item := int(id); item >= s.eligible.first && item < s.b.values.rows && s.filter.allows(u, item) {
					if score[0] = s.scale * vec.Dot(s.a.values.row(u), s.b.values.row(item)); s.bias != nil {
						score[0] += s.bias[item]
					}
					s.boosts.add(score, &s.filter, u, item)
				}
				if math.IsNaN(float64(score[0])) {
					score[0] = float32(math.Inf(-1))
				}
			}
		}
	})
}

func (d *device) TopK(args kernels.TopK) error {
	b := d.bind("TopK", check.TopK(args, kernels.F32))
	s, ids, scores := b.search(&args.Search), viewOf[int32](&b, args.IDs), b.matrix(args.Scores)
	excludedScores := b.floats(args.ExcludedScores)
	return b.launch(func() error {
		queries, err := s.start(d)
		if err != nil || queries == 0 {
			return err
		}
		if excludedScores != nil {
			s.scoreExcluded(d.pool, queries, excludedScores)
		}
		if ids.cols == 0 {
			return nil
		}
		k := max(1, min(ids.cols, s.eligible.count))
		waveRows := max(1, min(queries, waveKeys/k))
		parts := s.slices(d.pool, waveRows, 4*k)
		keys, err := reserve(d, &d.work.keys, waveRows*parts*k)
		if err != nil {
			return err
		}
		for index := range number.CeilDiv(queries, waveRows) {
			wave := part(index, waveRows, queries)
			clear(keys)
			s.each(d.pool, wave, parts, func(memory scratch, some, items block, slice int) {
				s.scan(memory, some, items, func(u, firstItem int, scores []float32) {
					best(keys[((some.first+u-wave.first)*parts+slice)*k:][:k]).offer(firstItem, scores)
				})
			})
			d.pool.spans(wave.count, parts*k*sortCost, func(_ *worker, first, end int) {
				for u := first; u < end; u++ {
					writeBest(ids.row(wave.first+u), scores.row(wave.first+u), keys[u*parts*k:][:parts*k])
				}
			})
		}
		return nil
	})
}

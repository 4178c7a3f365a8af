package cuda

import (
	"slices"

	"github.com/transducer/transducer/kernels/internal/check"
)

// A schedule is the number of tiles and then, for each tile, its sequence's first
// and last offset and its index there. See src/attention_pipeline.cuh.
const (
	attentionTile = 64
	wordsPerTile  = 3
)

func (*device) ScheduleLen(rows, sequences int) int {
	return 1 + wordsPerTile*(rows/attentionTile+min(sequences, rows))
}

// AppendSchedule puts long sequences first, so that the launch ends on short jobs,
// and keeps a sequence's tiles together, so that they meet in the L2 cache.
func (*device) AppendSchedule(dst, offsets []int32, rows int) ([]int32, error) {
	if err := check.Offsets(offsets, rows); err != nil {
		return dst, err
	}
	order := make([]uint64, 0, len(offsets))
	for i := 1; i < len(offsets); i++ {
		order = append(order, uint64(offsets[i]-offsets[i-1])<<32|uint64(offsets[i-1]))
	}
	slices.Sort(order)
	header := len(dst)
	dst = append(dst, 0)
	for _, sequence := range slices.Backward(order) {
		length, start := int32(sequence>>32), int32(sequence)
		for tile := ceilDiv(int(length), attentionTile) - 1; tile >= 0; tile-- {
			dst = append(dst, start, start+length, int32(tile))
			dst[header]++
		}
	}
	return dst, nil
}

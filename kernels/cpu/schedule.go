package cpu

import (
	"fmt"

	"github.com/transducer/transducer/kernels/internal/check"
)

// A schedule is the number of sequences, and then their offsets.

func (d *device) ScheduleLen(_, sequences int) int { return sequences + 2 }

func (d *device) AppendSchedule(dst, offsets []int32, rows int) ([]int32, error) {
	if err := check.Offsets(offsets, rows); err != nil {
		return dst, err
	}
	return append(append(dst, int32(len(offsets)-1)), offsets...), nil
}

// rowBlock is some rows of one sequence.
type rowBlock struct {
	block
	start int // the sequence's first row
}

// splitSchedule cuts a schedule's sequences into blocks of rows, each sequence's
// last first, since it sees the most keys. It also counts the visible scores.
func (d *device) splitSchedule(op string, schedule []int32, rows, height int) (blocks []rowBlock, scores int, err error) {
	if len(schedule) == 0 || schedule[0] < 0 || int(schedule[0]) > len(schedule)-2 {
		return nil, 0, invalid(op, "Schedule is corrupt: its %d elements do not hold its sequences", len(schedule))
	}
	offsets := schedule[1:][:schedule[0]+1]
	if err := check.Offsets(offsets, rows); err != nil {
		return nil, 0, fmt.Errorf("%s: Schedule is corrupt: %w", op, err)
	}
	if blocks, err = reserve(d, &d.work.blocks, len(offsets)+rows/height); err != nil {
		return nil, 0, err
	}
	blocks = blocks[:0]
	for i, end := range offsets[1:] {
		start := int(offsets[i])
		length := int(end) - start
		for index := ceilDiv(length, height) - 1; index >= 0; index-- {
			some := part(index, height, length)
			blocks = append(blocks, rowBlock{block{start + some.first, some.count}, start})
		}
		scores += length * (length + 1) / 2
	}
	return blocks, scores, nil
}

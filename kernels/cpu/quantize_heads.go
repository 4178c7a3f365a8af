package cpu

import (
	"math"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/internal/check"
)

type headQuantizer struct {
	x, scales matrix
	codes     view[byte]
	heads     kernels.Heads
	groups    []int32
	allHeads  bool
}

func (d *device) QuantizeHeads(args kernels.QuantizeHeads) error {
	b := d.bind("QuantizeHeads", check.QuantizeHeads(args, kernels.F32))
	q := &headQuantizer{b.matrix(args.X), b.matrix(args.Scales), viewOf[byte](&b, args.Codes), args.Heads, b.int32s(args.Groups), args.AllHeads}
	live := b.live(args.Live)
	return b.launch(func() error {
		rows := live.of(q.x.rows)
		d.pool.spans(rows, q.x.cols*slowCost, q.measure)
		if q.groups != nil {
			shared, err := reserve(d, &d.work.floats, q.x.rows*q.heads.Count)
			if err != nil {
				return err
			}
			q.share(rows, matrix{shared, q.x.rows, q.heads.Count, q.heads.Count})
		}
		d.pool.spans(rows, q.x.cols*quantizeCost, q.convert)
		return nil
	})
}

func (q *headQuantizer) counts(row int) bool {
	return q.groups == nil || q.groups[row] >= 0 && int(q.groups[row]) < q.x.rows
}

func (q *headQuantizer) values(row, head int) []float32 {
	return q.x.row(row)[head*q.heads.Stride:][:q.heads.Size]
}

// measure leaves the largest magnitude of each row and head in the place of its scale.
func (q *headQuantizer) measure(_ *worker, first, end int) {
	for row := first; row < end; row++ {
		amax := q.scales.row(row)
		clear(amax)
		if !q.counts(row) {
			continue
		}
		for head := range amax {
			var largest float32
			for _, value := range q.values(row, head) {
				if magnitude := float32(math.Abs(float64(value))); magnitude > largest {
					largest = magnitude
				}
			}
			amax[head] = largest
		}
		if q.allHeads {
			largest := slices.Max(amax)
			for head := range amax {
				amax[head] = largest
			}
		}
	}
}

// share raises each row's magnitudes to those of its group.
func (q *headQuantizer) share(rows int, groups matrix) {
	clear(groups.data)
	for row := range rows {
		if q.counts(row) {
			shared := groups.row(int(q.groups[row]))
			for head, amax := range q.scales.row(row) {
				shared[head] = max(shared[head], amax)
			}
		}
	}
	for row := range rows {
		if q.counts(row) {
			copy(q.scales.row(row), groups.row(int(q.groups[row])))
		}
	}
}

func (q *headQuantizer) convert(_ *worker, first, end int) {
	for row := first; row < end; row++ {
		codes, scales := q.codes.row(row), q.scales.row(row)
		clear(codes)
		for head, amax := range scales {
			scales[head] = number.E4M3Scale(amax)
			if q.counts(row) {
				inverse, out := 1/scales[head], codes[head*q.heads.Stride:]
				for j, value := range q.values(row, head) {
					out[j] = byte(number.ToE4M3(float32(value * inverse)))
				}
			}
		}
	}
}

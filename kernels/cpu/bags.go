package cpu

import (
	"github.com/transducer/transducer/internal/keyed"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

type bags struct {
	own, table                     matrix
	items, offsets, features       []int32
	weights                        []float32
	key                            []int64
	ownThreshold, featureThreshold uint32
}

func (b *binding) bags(args *kernels.EmbedBags) *bags {
	return &bags{
		b.matrix(args.Own), b.matrix(args.Table), b.int32s(args.Items), b.int32s(args.Bags.Offsets), b.int32s(args.Bags.Features),
		b.floats(args.Bags.Weights), b.int64s(args.Key), keyed.Threshold(args.OwnDropout), keyed.Threshold(args.FeatureDropout),
	}
}

// rowCost is that of a row with a bag of the mean length.
func (s *bags) rowCost() int {
	return (2 + len(s.features)/max(len(s.offsets)-1, 1)) * (s.own.cols + slowCost)
}

// bag is the stretch of the list that a row's item has, with its random numbers.
type bag struct {
	*bags
	first, end int
	random     uint32
}

func (s *bags) of(row int) bag {
	item := int32(row)
	if s.items != nil {
		item = s.items[row]
	}
	if !within(item, len(s.offsets)-1) {
		return bag{bags: s}
	}
	b := bag{bags: s, first: int(s.offsets[item]), end: int(s.offsets[item+1])}
	if b.first < 0 || b.end > len(s.features) {
		b.end = b.first
	}
	if s.key != nil {
		b.random = keyed.Row(s.key[0], uint32(item))
	}
	return b
}

func (b *bag) keepsOwn() bool { return b.first >= b.end || keyed.Draw(b.random, 0) >= b.ownThreshold }

// keeps reports whether a place in the list adds to the sum.
func (b *bag) keeps(at int) bool {
	return within(b.features[at], b.table.rows) && (at == b.first || keyed.Draw(b.random, at-b.first) >= b.featureThreshold)
}

func (d *device) EmbedBags(args kernels.EmbedBags) error {
	b := d.bind("EmbedBags", check.EmbedBags(args, kernels.F32))
	s, out := b.bags(&args), b.matrix(args.Out)
	return b.launchRows(args.Live, out.rows, s.rowCost(), func(_ *worker, row int) {
		sum, bag := out.row(row), s.of(row)
		if bag.keepsOwn() {
			copy(sum, s.own.row(row))
		} else {
			clear(sum)
		}
		for at := bag.first; at < bag.end; at++ {
			if bag.keeps(at) {
				vec.Combine(sum, sum, s.table.row(int(s.features[at])), 1, s.weights[at])
			}
		}
	})
}

// EmbedBagsBackward gives each row of either gradient to one task, which adds to it in the order of the items' rows.
func (d *device) EmbedBagsBackward(args kernels.EmbedBagsBackward) error {
	b := d.bind("EmbedBagsBackward", check.EmbedBagsBackward(args, kernels.F32))
	s, live := b.bags(&args.EmbedBags), b.live(args.Live)
	dOut, dOwn, dTable := b.matrix(args.DOut), b.matrix(args.DOwn), b.matrix(args.DTable)
	return b.launch(func() error {
		rows := live.of(dOut.rows)
		cost := rows * s.rowCost()
		owners := min(d.pool.share(cost), len(d.pool.workers))
		d.pool.each(owners, cost, func(_ *worker, owner int) {
			for row := range rows {
				gradient, bag := dOut.row(row), s.of(row)
				if row*owners/rows == owner && bag.keepsOwn() {
					vec.Add(dOwn.row(row), dOwn.row(row), gradient)
				}
				for at := bag.first; at < bag.end; at++ {
					if feature := uint32(s.features[at]); feature%uint32(owners) == uint32(owner) && bag.keeps(at) {
						sum := dTable.row(int(feature))
						vec.Combine(sum, sum, gradient, 1, s.weights[at])
					}
				}
			}
		})
		return nil
	})
}

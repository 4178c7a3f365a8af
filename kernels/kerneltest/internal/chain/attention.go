package chain

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// attention takes the chain's input as its queries. Each sequence has `earlier` more keys.
// With self, that input is the keys and values too, so that each row depends on the others.
type attention struct {
	lengths        []int
	slack, earlier int
	mask           kernels.Mask
	bias, passes   bool
	self           bool
}

func attentionCases(l *rig.List) {
	add, causal := adder(l), kernels.Mask{Causal: true}
	block := func(a attention, dim int, heads kernels.Heads, variants ...rig.Variant) {
		live := rig.LastOffset(rig.Slots(a.lengths, 0, a.slack))
		add(chainCase{rig.Partial(live, live+l.UpTo(40)), heads, append([]link{a}, hstuForward(dim, heads, false)...)}, variants...)
	}
	block(attention{lengths: []int{100}, mask: causal, bias: true, passes: true}, 50, rig.PaddedHeads(2, 25), rig.EveryVariant...)
	block(attention{lengths: []int{70, 0, 1}, mask: causal, bias: true}, 256, rig.TightHeads(8, 32), rig.Replayed)
	block(attention{lengths: []int{20}, earlier: 400, mask: causal, bias: true}, 128, rig.TightHeads(2, 64), rig.Replayed)
	block(attention{lengths: []int{0}, mask: causal, bias: true}, 64, rig.TightHeads(2, 32), rig.Replayed)
	for range 2 * rig.RandomCases {
		a := attention{slack: rig.Pick(l, 0, 0, 20), earlier: rig.Pick(l, 0, 0, 21), bias: l.Coin(), passes: l.Coin()}
		for range l.UpTo(4) {
			a.lengths = append(a.lengths, l.UpTo(50))
		}
		if a.mask.Causal = l.Coin(); l.Coin() {
			a.mask.Window = &kernels.Window{Before: l.UpTo(30)}
		}
		block(a, 7+l.UpTo(200), rig.PaddedHeads(l.UpTo(4), 3+l.UpTo(64)), rig.Pick(l, rig.Replayed, rig.ReplayedView))
	}
}

func (c attention) add(b *builder) {
	heads, keyLengths := b.heads, []int(nil)
	for _, length := range c.lengths {
		keyLengths = append(keyLengths, length+c.earlier)
	}
	batch := kernels.Batch{Queries: rig.Slots(c.lengths, 0, c.slack), Keys: rig.Slots(keyLengths, 0, c.slack), Mask: c.mask}
	keys := rig.Partial(rig.LastOffset(batch.Keys), rig.LastOffset(batch.Keys)+3)
	if c.self {
		keys = b.rows
	}
	capacity := kernels.Capacity{Sequences: len(c.lengths), Queries: b.rows.Capacity, Keys: keys.Capacity}
	words, err := b.Device.AppendSchedule(nil, capacity, batch)
	b.OK(err)
	args := kernels.HSTU{
		Q: b.in(math.NaN()), Out: b.output("Out", true), Heads: heads, Alpha: 0.25, Scale: 0.125,
		Schedule: kernels.Schedule{Capacity: capacity, Words: rig.Integers(b.Rig, "Schedule", kernels.I32, b.Device.ScheduleLen(capacity), words)},
	}
	host := reference.HSTU{Heads: heads.Count, Batch: batch, Alpha: float64(args.Alpha), Scale: float64(args.Scale)}
	if args.K, args.V = args.Q, args.Q; !c.self {
		host.K, host.V = b.Normal(keys.Live, heads.Count*heads.Size, 1), b.Normal(keys.Live, heads.Count*heads.Size, 1)
		args.K, args.V = b.Input("K", b.Float, keys, rig.Spread(host.K, heads, math.NaN())), b.Input("V", b.Float, keys, rig.Spread(host.V, heads, math.NaN()))
	}
	if c.bias {
		times := func(name string, rows rig.Extent) (kernels.Tensor, []int64) {
			values := make([]int64, rows.Live)
			for i := range values {
				values[i] = b.Random.Int64N(1 << b.Random.IntN(50))
			}
			return rig.Integers(b.Rig, name, kernels.I64, rows.Capacity, values), values
		}
		args.Bias.QueryTimes, host.Bias.QueryTimes = times("QueryTimes", b.rows)
		args.Bias.KeyTimes, host.Bias.KeyTimes = times("KeyTimes", keys)
		args.Bias.Position, host.Bias.Position = b.terms("Position", true, plain(81))
		args.Bias.Time, host.Bias.Time = b.terms("Time", true, plain(kernels.TimeBuckets))
	}
	b.link(args, c.passes, false, func(round reference.Rounding, in reference.Matrix) matrices {
		if host.Q = tight(in, heads); c.self {
			host.K, host.V = host.Q, host.Q
		}
		return matrices{rig.Spread(host.Forward(round, reference.FirstRows(b.rows.Live)), heads, 0)}
	}, args.Out)
}

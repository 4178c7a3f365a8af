package layers

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// usualBucketBytes is about the least that an all-reduce among GPUs moves at full speed.
const usualBucketBytes = 8 << 20

// OverlappingRanks can sum gradients while the device computes others.
type OverlappingRanks interface {
	Ranks
	// StartAllReduce begins an AllReduce of x as the device's operations so far leave it. Later ones may run beside it, and must not touch x.
	// Until FinishAllReduces, the only call on the ranks is to start more.
	StartAllReduce(x kernels.Tensor) error
	// FinishAllReduces makes the device's later operations see every sum that was started.
	FinishAllReduces() error
}

// bucket is some neighbours in the flat gradient, which the ranks sum in one call.
type bucket struct {
	params   []*Param
	gradient kernels.Tensor
}

// overlap sends each bucket to the other ranks once the backward pass is done with it. The buckets depend
// on the parameters alone, so a sum has the same bits whatever plan a rank runs, and whenever it is sent.
type overlap struct {
	OverlappingRanks
	buckets []bucket
	order   []int // in which all ranks send them; nil before the first step
	sent    int   // of this step
	targets int   // of all ranks, once a bucket is sent
}

// newOverlap returns nil if there is nothing to overlap.
func (t *Trainable) newOverlap(o TrainOptions) *overlap {
	ranks, overlaps := o.Ranks.(OverlappingRanks)
	if !overlaps {
		return nil
	}
	least := cmp.Or(o.BucketBytes, usualBucketBytes) / kernels.F32.Size()
	params := slices.SortedFunc(maps.Keys(t.starts), func(a, b *Param) int { return t.starts[a] - t.starts[b] })
	startOf := func(i int) int {
		if i == len(params) {
			return t.grads.Cols
		}
		return max(t.starts[params[i]], t.frozenLen)
	}
	var buckets []bucket
	for first, end := 0, 1; first < len(params); end++ {
		length := startOf(end) - startOf(first)
		// A large parameter, such as a table, is whole at a time of its own, and joins no others.
		if end == len(params) || length >= least || startOf(end+1)-startOf(end) >= least {
			if length > 0 {
				buckets = append(buckets, bucket{params[first:end], t.grads.SliceCols(startOf(first), length)})
			}
			first = end
		}
	}
	if len(buckets) < 2 {
		return nil
	}
	return &overlap{OverlappingRanks: ranks, buckets: buckets}
}

// MarkBuckets follows [graph.Builder.Backward] in a plan for [Trainable.StartLast], and gives it all of its milestones.
// Without [OverlappingRanks] it does nothing.
func (t *Trainable) MarkBuckets(b *graph.Builder) {
	if t.overlap == nil {
		return
	}
	for _, bucket := range t.overlap.buckets {
		var values list
		for _, p := range bucket.params {
			values = append(values, b.Parameter(p.Name, p.value))
		}
		b.Milestone(values...)
	}
}

// StartLast starts the plan of a batch's last part, after its Weigh. The ranks begin to sum the gradients
// while it runs, so nothing but [Trainable.Update] may follow.
func (t *Trainable) StartLast(plan *graph.Plan) error {
	if t.overlap == nil || len(plan.Milestones()) != len(t.overlap.buckets) {
		return plan.Start()
	}
	if err := plan.Upload(); err != nil {
		return err
	}
	return plan.RunInParts(func(launches int) error { return t.sendBuckets(plan.Milestones(), launches) })
}

// sendBuckets sends those whose turn has come, and that are whole after so many launches.
func (t *Trainable) sendBuckets(wholeAfter []int, launches int) (err error) {
	o := t.overlap
	if o.order == nil {
		if o.order, err = o.agreeOnOrder(wholeAfter); err != nil {
			return err
		}
	}
	for ; o.sent < len(o.order) && wholeAfter[o.order[o.sent]] <= launches; o.sent++ {
		if o.sent == 0 {
			if o.targets, err = t.update.allTargets(); err != nil {
				return err
			}
		}
		gradient := o.buckets[o.order[o.sent]].gradient
		if err := t.divide(gradient, o.targets); err != nil {
			return err
		}
		if err := o.StartAllReduce(gradient); err != nil {
			return err
		}
	}
	return nil
}

// agreeOnOrder goes by when the buckets are whole in the ranks' first plans, since that depends on how a device joins launches.
func (o *overlap) agreeOnOrder(wholeAfter []int) (order []int, _ error) {
	latest := make([]int, len(o.buckets))
	for i := range latest {
		all, err := o.Counts(wholeAfter[i])
		if err != nil {
			return nil, err
		}
		latest[i], order = slices.Max(all), append(order, i)
	}
	slices.SortStableFunc(order, func(a, b int) int { return latest[a] - latest[b] })
	return order, nil
}

// sumBuckets sends those that are left, and returns the targets of all ranks once every one is summed.
func (t *Trainable) sumBuckets() (targets int, _ error) {
	o := t.overlap
	if err := t.sendBuckets(make([]int, len(o.buckets)), math.MaxInt); err != nil {
		return 0, err
	}
	o.sent = 0
	return o.targets, o.FinishAllReduces()
}

package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/train"
)

// cachedRanking times a ranker's Score for a user whose history is in the cache but for its last events.
type cachedRanking struct {
	size                      size
	headSize                  int
	events, fresh, candidates int
	cacheBytes                int
}

func cachedBenchmarks() []Benchmark {
	p2 := cachedRanking{size{items: 3952, dim: 512, blocks: 5, heads: 4}, 128, 2048, 8, 256, 64 << 20}
	return []Benchmark{{Case: "P2", Pass: "cached", work: "score 256 candidates after 2048 events, 8 of them new; a ranker of " + p2.size.String(), run: p2.run}}
}

func (r cachedRanking) run(ctx context.Context, device kernels.Device) (_ result, err error) {
	config, err := model.Preset("ranker")
	if err != nil {
		return result{}, err
	}
	config.Dim, config.Blocks, config.Heads, config.HeadSize, config.MaxLen = r.size.dim, r.size.blocks, r.size.heads, r.headSize, 2*r.events
	snapshot, err := snapshotOf(train.NewForItems(config, r.size.ids(), train.Options{Options: onCPU}))
	if err == nil { // so that the CPU checks the same weights, whose rounding alone moves every score by a part of their spread
		snapshot, _, err = snapshot.Convert(model.ConvertOptions{DType: "bf16"})
	}
	if err != nil {
		return result{}, err
	}
	before := device.Allocated()
	served, err := snapshot.Open(model.Options{Backend: device, CacheBytes: r.cacheBytes})
	if err != nil {
		return result{}, err
	}
	defer func() { err = errors.Join(err, served.Close()) }()

	requests, calls := r.requests(), 0
	var got model.Reply
	timed, err := wallClock(ctx, device, before, func() (err error) {
		calls++
		got, err = served.Score(ctx, requests[calls%2], nil)
		return err
	})
	if err != nil {
		return result{}, err
	}
	if reused, want := served.Stats().CachedEvents, (calls-1)*(r.events-r.fresh); reused != int64(want) {
		return result{}, fmt.Errorf("%d events came from the cache, want %d", reused, want)
	}
	return timed, compareScores(ctx, snapshot, requests[calls%2], got)
}

// requests differ in their last events, so that each finds those new after the other, and the length stays the same.
func (r cachedRanking) requests() [2]model.Request {
	first := serving{size: r.size, lengths: []int{r.events}}.requests()[0]
	first.User, first.Top, first.Candidates = "user", 0, r.size.ids()[:r.candidates]
	second := first
	second.History = slices.Clone(first.History)
	for i := r.events - r.fresh; i < r.events; i++ {
		item, _ := strconv.Atoi(first.History[i].Item)
		second.History[i].Item = strconv.Itoa((item + 1) % r.size.items)
	}
	return [2]model.Request{first, second}
}

// compareScores asks the CPU, without a cache. An untrained ranker's scores lie close together,
// so besides the usual bound, the error must be small beside their spread.
func compareScores(ctx context.Context, snapshot *model.Snapshot, request model.Request, got model.Reply) error {
	peer, err := snapshot.Open(onCPU)
	if err != nil {
		return err
	}
	want, err := peer.Score(ctx, request, nil)
	if err := errors.Join(err, peer.Close()); err != nil {
		return err
	}
	lowest, highest := want.Items[0].Score, want.Items[0].Score
	for _, item := range want.Items {
		lowest, highest = min(lowest, item.Score), max(highest, item.Score)
	}
	for i, item := range want.Items {
		if !within(got.Items[i].Score, item.Score, min(2e-2, float64(highest-lowest)/4)) {
			return fmt.Errorf("candidate %s scores %v; the CPU gives it %v, and all from %v to %v", item.Item, got.Items[i].Score, item.Score, lowest, highest)
		}
	}
	return nil
}

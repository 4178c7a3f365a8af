package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
)

// load times single requests from callers that each ask again as soon as they are answered.
type load struct {
	serving
	callers  int           // which divide the users among them
	duration time.Duration // of the measurement, and of the warm-up
	connect  func(context.Context, *model.Model, []model.Request) (client, error)
}

// client is a way to reach a model.
type client interface {
	// ask sends a user's request. One user is only ever asked for by one goroutine.
	ask(ctx context.Context, caller, user int) error
	// finish returns each user's last reply, and may add to the result.
	finish(context.Context, *result) ([]model.Reply, error)
}

func loadBenchmarks() []Benchmark {
	library := load{serving{size: small, lengths: kerneltest.Jagged(1024, maxLen)}, 256, time.Second, callLibrary}
	through := func(connect func(context.Context, *model.Model, []model.Request) (client, error)) load {
		return load{library.serving, library.callers, library.duration, connect}
	}
	work := "256 callers of top 10, jagged 200; " + small.String()
	stored := fmt.Sprintf("by user id, while %d events a second are offered; %s", eventsPerSecond, work)
	return []Benchmark{
		{Case: "L1", Pass: "library", work: work, run: library.run},
		{Case: "L1", Pass: "http", work: work, run: through(callServer(goClient)).run},
		{Case: "L1", Pass: "socket", work: work, run: through(callServer(socketClient)).run},
		{Case: "L2", Pass: "http", work: stored, run: through(callByUser(goClient)).run},
		{Case: "L2", Pass: "socket", work: stored, run: through(callByUser(socketClient)).run},
	}
}

func (l load) run(ctx context.Context, device kernels.Device) (result, error) {
	return l.measure(ctx, device, func(m *model.Model, requests []model.Request) (timed result, replies []model.Reply, err error) {
		client, err := l.connect(ctx, m, requests)
		if err != nil {
			return result{}, nil, err
		}
		if _, err = l.drive(ctx, client); err == nil {
			timed, err = l.drive(ctx, client)
		}
		replies, finishErr := client.finish(ctx, &timed)
		if err != nil {
			return result{}, nil, err
		}
		return timed, replies, finishErr
	})
}

// drive runs for the duration, and until every user has been asked for.
func (l load) drive(ctx context.Context, client client) (result, error) {
	group, ctx := errgroup.WithContext(ctx)
	latencies, users, start := make([][]time.Duration, l.callers), len(l.lengths), time.Now()
	for caller := range l.callers {
		group.Go(func() error {
			for turn, before := caller, time.Since(start); turn < users || before < l.duration; turn += l.callers {
				if err := client.ask(ctx, caller, turn%users); err != nil {
					return err
				}
				after := time.Since(start)
				latencies[caller], before = append(latencies[caller], after-before), after
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return result{}, err
	}
	elapsed, all := time.Since(start), slices.Concat(latencies...)
	slices.Sort(all)
	return result{
		Timing: kerneltest.Timing{Median: all[len(all)/2], Runs: len(all)},
		p99:    all[len(all)*99/100], perSecond: float64(len(all)) / elapsed.Seconds(),
	}, nil
}

type libraryClient struct {
	model    *model.Model
	requests []model.Request
	replies  []model.Reply
}

func callLibrary(_ context.Context, m *model.Model, requests []model.Request) (client, error) {
	return &libraryClient{m, requests, make([]model.Reply, len(requests))}, nil
}

func (c *libraryClient) ask(ctx context.Context, _, user int) (err error) {
	c.replies[user], err = c.model.Recommend(ctx, c.requests[user])
	return err
}

func (c *libraryClient) finish(context.Context, *result) ([]model.Reply, error) {
	return c.replies, nil
}

package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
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
	ask(ctx context.Context, user int) error
	// finish returns each user's last reply.
	finish() ([]model.Reply, error)
}

func loadBenchmarks() []Benchmark {
	library := load{serving{size: small, lengths: kerneltest.Jagged(1024, maxLen)}, 256, time.Second, callLibrary}
	overHTTP := library
	overHTTP.connect = callServer
	work := "256 callers of top 10, jagged 200; " + small.String()
	return []Benchmark{
		{Case: "L1", Pass: "library", work: work, run: library.run},
		{Case: "L1", Pass: "http", work: work, run: overHTTP.run},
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
		replies, finishErr := client.finish()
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
				if err := client.ask(ctx, turn%users); err != nil {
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

func (c *libraryClient) ask(ctx context.Context, user int) (err error) {
	c.replies[user], err = c.model.Recommend(ctx, c.requests[user])
	return err
}

func (c *libraryClient) finish() ([]model.Reply, error) { return c.replies, nil }

// httpClient keeps its connections to a server in this process. It encodes before the
// clock starts and decodes after it stops, to leave the server as much of the host as it can.
type httpClient struct {
	http.Client
	url               string
	requests, replies [][]byte
	stop              func() error
}

func callServer(ctx context.Context, m *model.Model, requests []model.Request) (client, error) {
	c := &httpClient{replies: make([][]byte, len(requests))}
	for _, request := range requests {
		body, err := request.MarshalJSON()
		if err != nil {
			return nil, err
		}
		c.requests = append(c.requests, body)
	}
	server, err := serve.New(m, serve.Options{})
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	c.url, c.Transport = fmt.Sprintf("http://%s/v1/recommend", listener.Addr()), &http.Transport{MaxIdleConnsPerHost: len(requests), WriteBufferSize: 16 << 10}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx, listener) }()
	c.stop = func() error {
		cancel()
		return errors.Join(<-ended, server.Close())
	}
	return c, nil
}

func (c *httpClient) ask(ctx context.Context, user int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url, bytes.NewReader(c.requests[user]))
	if err != nil {
		return err
	}
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	c.replies[user], err = io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(c.replies[user]))
	}
	return errors.Join(err, response.Body.Close())
}

func (c *httpClient) finish() ([]model.Reply, error) {
	c.CloseIdleConnections()
	err := c.stop()
	replies := make([]model.Reply, len(c.replies))
	for user := 0; user < len(replies) && err == nil; user++ {
		err = json.Unmarshal(c.replies[user], &replies[user])
	}
	return replies, err
}

package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/transducer/transducer/cmd/infer/internal/server"
	"github.com/transducer/transducer/model"
)

type serveCommand struct {
	Model  string `required:"" placeholder:"MODEL" help:"The model file. It is reloaded when it changes, and on SIGHUP."`
	Listen string `default:"127.0.0.1:8080" placeholder:"HOST:PORT" help:"Where to listen (default ${default}). :8080 is open to other machines."`
	deviceFlag
	Cache     byteCount `placeholder:"SIZE" help:"Device memory for a cache of users' histories, such as 2GiB, so that only new events are computed. The default is none."`
	Token     *string   `env:"INFER_TOKEN" placeholder:"TOKEN" help:"Require this bearer token. Other users can see a flag, so prefer the variable or a file."`
	TokenFile string    `placeholder:"FILE" help:"Require the bearer token in this file."`

	MaxBody       byteCount     `default:"${max_body}" placeholder:"SIZE" help:"The largest body (default ${default})."`
	MaxHistory    int           `default:"${max_history}" placeholder:"N" help:"The most events in a history (default ${default})."`
	MaxCandidates int           `default:"${max_candidates}" placeholder:"N" help:"The most candidates to score (default ${default})."`
	MaxTop        int           `default:"${max_top}" placeholder:"N" help:"The most items to recommend (default ${default})."`
	MaxQueue      int           `default:"${max_queue}" placeholder:"N" help:"The most requests in progress; more get 429 (default ${default})."`
	Timeout       time.Duration `default:"${timeout}" placeholder:"TIME" help:"The longest to receive a request, and to answer it (default ${default})."`
	Watch         time.Duration `default:"1s" placeholder:"TIME" help:"How often to look at the model file; 0 is never (default ${default})."`
	DrainDelay    time.Duration `placeholder:"TIME" help:"After SIGTERM, go on accepting for so long while /readyz fails."`
}

var serveDefaults = kong.Vars{
	"max_body": humanize.IBytes(uint64(server.DefaultLimits.Body)), "max_history": strconv.Itoa(server.DefaultLimits.History),
	"max_candidates": strconv.Itoa(server.DefaultLimits.Candidates), "max_top": strconv.Itoa(server.DefaultLimits.Top),
	"max_queue": strconv.Itoa(server.DefaultLimits.Queue), "timeout": server.DefaultLimits.Time.String(),
}

// byteCount is a flag such as 512MiB or 2GB.
type byteCount int64

func (c *byteCount) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if *c = byteCount(bytes); err != nil || *c < 0 {
		return fmt.Errorf("%q is not a size such as 512MiB", text)
	}
	return nil
}

func (c *serveCommand) Help() string {
	return `Example: infer serve --model shop.model

Then: curl -d '{"history":["31","1029"]}' http://127.0.0.1:8080/v1/recommend`
}

func (c *serveCommand) Validate() error {
	switch _, _, err := net.SplitHostPort(c.Listen); {
	case err != nil:
		return fmt.Errorf("--listen: %q is not a host and a port, such as 127.0.0.1:8080", c.Listen)
	case min(int(c.MaxBody), c.MaxHistory, c.MaxCandidates, c.MaxTop, c.MaxQueue) < 1 || c.Timeout <= 0:
		return errors.New("--timeout and each --max flag must be above 0")
	case c.Watch < 0 || c.DrainDelay < 0:
		return errors.New("--watch and --drain-delay must not be negative")
	}
	return nil
}

func (c *serveCommand) Run(ctx context.Context, console *console) (err error) {
	options := server.Options{DrainDelay: c.DrainDelay, Logger: console.logger(), Limits: server.Limits{
		Body: int64(c.MaxBody), History: c.MaxHistory, Candidates: c.MaxCandidates, Top: c.MaxTop, Queue: c.MaxQueue, Time: c.Timeout,
	}}
	if options.Token, err = c.token(); err != nil {
		return err
	}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	defer signal.Stop(hangUps)
	watch := server.Watch{Path: c.Model, Ticks: time.Tick(c.Watch), Forced: hangUps}
	watch.Loaded, _ = os.Stat(c.Model) // Load says what is wrong
	m, err := model.Load(c.Model, model.Options{Device: string(c.Device), Logger: options.Logger, MaxQueue: c.MaxQueue, CacheBytes: int(c.Cache)})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Close()) }()
	if err := m.Warm(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return err
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() && options.Token == "" {
		console.warn("there is no token, so anyone who can reach this address can use the model")
	}
	console.notef("serving model %s on http://%s", m.ID(), listener.Addr())

	service := server.New(m, options)
	var following sync.WaitGroup
	defer following.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	following.Go(func() { service.Follow(ctx, watch) })
	return service.Serve(ctx, listener)
}

// token refuses an empty one, which would otherwise leave the server open by mistake.
func (c *serveCommand) token() (string, error) {
	const maxTokenBytes = 4 << 10
	var token, source string
	switch {
	case c.TokenFile != "":
		text, err := readText(c.TokenFile, maxTokenBytes)
		if err != nil {
			return "", err
		}
		token, source = string(text), c.TokenFile
	case c.Token != nil:
		token, source = *c.Token, "--token or INFER_TOKEN"
	default:
		return "", nil
	}
	words := strings.Fields(token)
	if len(words) != 1 {
		return "", fmt.Errorf("%s must hold one token, and has %d words", source, len(words))
	}
	return words[0], nil
}

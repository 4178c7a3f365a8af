package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/dustin/go-humanize"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
)

type serveCommand struct {
	Model  []string `required:"" sep:"none" placeholder:"MODEL" help:"The model file. It is reloaded when it changes, and on SIGHUP."`
	Listen string   `default:"127.0.0.1:8080" placeholder:"HOST:PORT" help:"Where to listen (default ${default}). :8080 is open to other machines, and needs a token."`
	deviceFlag
	Cache          byteCount `placeholder:"SIZE" help:"Device memory for a cache of users' histories, such as 2GiB, so that only new events are computed. The default is none."`
	Token          *string   `env:"INFER_TOKEN" placeholder:"TOKEN" help:"Require this bearer token. Other users can see a flag, so prefer the variable or a file."`
	TokenFile      string    `placeholder:"FILE" help:"Require the bearer token in this file. It is read again when it changes."`
	AllowAnonymous bool      `help:"Answer other machines without a token."`

	MaxBody       byteCount     `default:"${max_body}" placeholder:"SIZE" help:"The largest body (default ${default})."`
	MaxHistory    int           `default:"${max_history}" placeholder:"N" help:"The most events in a history (default ${default})."`
	MaxCandidates int           `default:"${max_candidates}" placeholder:"N" help:"The most candidates to score (default ${default})."`
	MaxTop        int           `default:"${max_top}" placeholder:"N" help:"The most items to recommend (default ${default})."`
	MaxQueue      int           `default:"${max_queue}" placeholder:"N" help:"The most requests in progress; more get 429 (default ${default})."`
	MaxMemory     byteCount     `default:"${max_memory}" placeholder:"SIZE" help:"The memory that large requests in progress share; more get 429 (default ${default})."`
	Timeout       time.Duration `default:"${timeout}" placeholder:"TIME" help:"The longest to receive a request, to answer it, and to send the reply (default ${default})."`
	Watch         time.Duration `default:"${watch}" placeholder:"TIME" help:"How often to look at the model and token files; 0 is never (default ${default})."`
	DrainDelay    time.Duration `placeholder:"TIME" help:"After SIGTERM, go on accepting for so long while /readyz fails."`
}

var serveDefaults = func(o serve.Options) kong.Vars {
	return kong.Vars{
		"max_body": byteSize(o.MaxBody), "max_history": strconv.Itoa(o.MaxHistory), "max_candidates": strconv.Itoa(o.MaxCandidates),
		"max_top": strconv.Itoa(o.MaxTop), "max_queue": strconv.Itoa(o.MaxQueue), "max_memory": byteSize(o.MaxMemory),
		"timeout": o.Timeout.String(), "watch": o.Watch.String(),
	}
}(serve.DefaultOptions())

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
	case len(c.Model) > 1:
		return fmt.Errorf("--model is given %d times, and a server holds one model: start one for each", len(c.Model))
	case slices.Contains(c.Model, ""):
		return errors.New("--model is empty")
	case err != nil:
		return fmt.Errorf("--listen: %q is not a host and a port, such as 127.0.0.1:8080", c.Listen)
	case min(c.MaxBody, c.MaxMemory) < 1 || min(c.MaxHistory, c.MaxCandidates, c.MaxTop, c.MaxQueue) < 1 || c.Timeout <= 0:
		return errors.New("--timeout and each --max flag must be above 0")
	case c.Watch < 0 || c.DrainDelay < 0:
		return errors.New("--watch and --drain-delay must not be negative")
	}
	return nil
}

func (c *serveCommand) options(console *console) (serve.Options, error) {
	const never = -1
	options := serve.Options{
		MaxBody: int64(c.MaxBody), MaxHistory: c.MaxHistory, MaxCandidates: c.MaxCandidates, MaxTop: c.MaxTop,
		MaxQueue: c.MaxQueue, MaxMemory: int64(c.MaxMemory), Timeout: c.Timeout, TokenFile: c.TokenFile, AllowAnonymous: c.AllowAnonymous,
		Watch: cmp.Or(c.Watch, never), DrainDelay: c.DrainDelay, Logger: console.logger(),
	}
	if c.Token != nil && c.TokenFile == "" {
		// An empty one would pass for none, and leave the server open by mistake.
		if words := len(strings.Fields(*c.Token)); words != 1 {
			return options, fmt.Errorf("--token or INFER_TOKEN must hold one token, and has %d words", words)
		}
		options.Token = *c.Token
	}
	return options, nil
}

func (c *serveCommand) Run(ctx context.Context, console *console) (err error) {
	options, err := c.options(console)
	if err != nil {
		return err
	}
	address, err := net.ResolveTCPAddr("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if err := options.CheckAddress(address); err != nil {
		return usageError{err}
	}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP) // before the model loads, or one would end the process
	defer signal.Stop(hangUps)
	server, err := serve.Open(ctx, c.Model[0], model.Options{Device: string(c.Device), CacheBytes: int(c.Cache)}, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	console.notef("serving model %s on http://%s", server.Model().ID(), listener.Addr())

	served := make(chan error)
	go func() { served <- server.Serve(ctx, listener) }()
	for {
		select {
		case <-hangUps:
			_ = server.Reload() // it logs what fails
		case err := <-served:
			return err
		}
	}
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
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

	"github.com/transducer/transducer/cmd/infer/internal/s3"
	"github.com/transducer/transducer/internal/mounts"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve"
)

type serveCommand struct {
	Model  []string `required:"" sep:"none" placeholder:"[NAME=]MODEL" help:"The model file. It is reloaded when it changes, and on SIGHUP. Repeat it for several, each with a name."`
	Ranker []string `sep:"none" placeholder:"[NAME=]MODEL" help:"A ranker that was trained with --retriever. It reorders the best items of the model, or of the one with that name."`
	Split  []string `placeholder:"NAME=SHARE" help:"How to divide the users among named models, such as live=90,next=10. By default the first gets all."`
	Listen string   `default:"127.0.0.1:8080" placeholder:"HOST:PORT" help:"Where to listen (default ${default}). :8080 is open to other machines, and needs a token."`
	deviceFlag
	WhereItem      string    `placeholder:"EXPR" help:"Give only the items that meet a condition on the catalogue's columns, whatever a request says."`
	Cache          byteCount `placeholder:"SIZE" help:"Device memory for each model's cache of users' histories, such as 2GiB, so that only new events are computed. The default is none."`
	Token          *string   `env:"INFER_TOKEN" placeholder:"TOKEN" help:"Require this bearer token. Other users can see a flag, so prefer the variable or a file."`
	TokenFile      string    `placeholder:"FILE" help:"Require the bearer token in this file. It is read again when it changes."`
	AdminToken     *string   `env:"INFER_ADMIN_TOKEN" placeholder:"TOKEN" help:"The token that posts, exports and deletes events. Without one, only this machine can, and only if there is no other token."`
	AdminTokenFile string    `placeholder:"FILE" help:"A file that holds that token."`
	AllowAnonymous bool      `help:"Answer other machines without a token."`
	TLSCert        string    `placeholder:"FILE" and:"tls" help:"Speak TLS with this PEM certificate and its chain. It is read again when it changes."`
	TLSKey         string    `placeholder:"FILE" and:"tls" help:"The certificate's key."`
	LogFormat      string    `enum:"text,json" default:"text" placeholder:"text|json" help:"How to write the log (default ${default})."`
	LogRequests    bool      `help:"Log every request, and not only those that the server fails."`

	Events storeFlags `embed:"" group:"Keeping users' events:"`

	MaxBody       byteCount     `default:"${max_body}" placeholder:"SIZE" help:"The largest body (default ${default})."`
	MaxHistory    int           `default:"${max_history}" placeholder:"N" help:"The most events in a history (default ${default})."`
	MaxCandidates int           `default:"${max_candidates}" placeholder:"N" help:"The most candidates to score (default ${default})."`
	MaxTop        int           `default:"${max_top}" placeholder:"N" help:"The most items to recommend (default ${default})."`
	MaxBatch      int           `default:"${max_batch}" placeholder:"N" help:"The most requests in a batch (default ${default})."`
	MaxEvents     int           `default:"${max_events}" placeholder:"N" help:"The most events that are posted together (default ${default})."`
	MaxQueue      int           `default:"${max_queue}" placeholder:"N" help:"The most requests in progress; more get 429 (default ${default})."`
	MaxMemory     byteCount     `default:"${max_memory}" placeholder:"SIZE" help:"The memory that large requests in progress share; more get 429 (default ${default})."`
	Timeout       time.Duration `default:"${timeout}" placeholder:"TIME" help:"The longest to receive a request, to answer it, and to send the reply (default ${default})."`
	Watch         time.Duration `default:"${watch}" placeholder:"TIME" help:"How often to look at the files of models, tokens and the certificate; 0 is never (default ${default})."`
	DrainDelay    time.Duration `placeholder:"TIME" help:"After SIGTERM, go on accepting for so long while /readyz fails."`
}

var serveDefaults = func(o serve.Options) kong.Vars {
	return kong.Vars{
		"max_body": byteSize(o.MaxBody), "max_history": strconv.Itoa(o.MaxHistory), "max_candidates": strconv.Itoa(o.MaxCandidates),
		"max_top": strconv.Itoa(o.MaxTop), "max_queue": strconv.Itoa(o.MaxQueue), "max_memory": byteSize(o.MaxMemory),
		"max_batch": strconv.Itoa(o.MaxBatch), "max_events": strconv.Itoa(o.MaxEvents), "refresh": o.Refresh.String(),
		"timeout": o.Timeout.String(), "watch": o.Watch.String(), "journal_days": strconv.Itoa(int(o.KeepJournal / oneDay)),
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
	case slices.Contains(c.Model, ""):
		return errors.New("--model is empty")
	case err != nil:
		return fmt.Errorf("--listen: %q is not a host and a port, such as 127.0.0.1:8080", c.Listen)
	case min(c.MaxBody, c.MaxMemory) < 1 || min(c.MaxHistory, c.MaxCandidates, c.MaxTop, c.MaxBatch, c.MaxEvents, c.MaxQueue) < 1 || c.Timeout <= 0:
		return errors.New("--timeout and each --max flag must be above 0")
	case c.Watch < 0 || c.DrainDelay < 0 || c.Events.Refresh < 0:
		return errors.New("--watch, --refresh and --drain-delay must not be negative")
	}
	return c.Events.check()
}

func (c *serveCommand) options(logger *slog.Logger) (serve.Options, error) {
	const never = -1
	token, tokenErr := givenToken(c.Token, c.TokenFile, "--token or INFER_TOKEN")
	adminToken, adminErr := givenToken(c.AdminToken, c.AdminTokenFile, "--admin-token or INFER_ADMIN_TOKEN")
	return serve.Options{
		MaxBody: int64(c.MaxBody), MaxHistory: c.MaxHistory, MaxCandidates: c.MaxCandidates, MaxTop: c.MaxTop, MaxBatch: c.MaxBatch, MaxEvents: c.MaxEvents,
		MaxQueue: c.MaxQueue, MaxMemory: int64(c.MaxMemory), Timeout: c.Timeout,
		Token: token, TokenFile: c.TokenFile, AdminToken: adminToken, AdminTokenFile: c.AdminTokenFile, AllowAnonymous: c.AllowAnonymous,
		TLSCert: c.TLSCert, TLSKey: c.TLSKey, Refresh: cmp.Or(c.Events.Refresh, never),
		KeepEvents: time.Duration(c.Events.KeepDays) * oneDay, KeepJournal: cmp.Or(time.Duration(c.Events.JournalDays)*oneDay, never),
		Watch: cmp.Or(c.Watch, never), DrainDelay: c.DrainDelay, Logger: logger, LogRequests: c.LogRequests,
	}, cmp.Or(tokenErr, adminErr)
}

// givenToken refuses an empty token, which would pass for none, and leave the server open by mistake. A file takes precedence.
func givenToken(token *string, file, source string) (string, error) {
	if token == nil || file != "" {
		return "", nil
	}
	if words := len(strings.Fields(*token)); words != 1 {
		return "", fmt.Errorf("%s must hold one token, and has %d words", source, words)
	}
	return *token, nil
}

// logger makes the console's own notes JSON too, if the log is to be.
func (c *serveCommand) logger(console *console) (logger *slog.Logger, failing func()) {
	if c.LogFormat != "json" {
		return console.logger(), func() {}
	}
	handler := slog.NewJSONHandler(console.err, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.MessageKey {
			a.Value = slog.StringValue(withFlagNames(a.Value.String()))
		}
		return a
	}})
	console.err = slog.NewLogLogger(handler, slog.LevelInfo).Writer()
	return slog.New(handler), func() { console.err = slog.NewLogLogger(handler, slog.LevelError).Writer() }
}

func (c *serveCommand) Run(ctx context.Context, console *console) (err error) {
	logger, failing := c.logger(console)
	defer failing() // all that is left to say is an error
	files, err := c.modelFiles()
	if err != nil {
		return usageError{err}
	}
	options, err := c.options(logger)
	if err != nil {
		return err
	}
	options.Mounts = mounts.Table{s3.Scheme: s3.Live(ctx)}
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
	if c.Events.Store != nil {
		if options.Store, err = c.Events.open(ctx, logger); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, options.Store.Close()) }()
		if err := c.Events.load(ctx, options.Store, files[0].Path, console); err != nil {
			return err
		}
	}
	server, err := serve.OpenAll(ctx, files, model.Options{Device: string(c.Device), CacheBytes: int(c.Cache), WhereItem: c.WhereItem}, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	scheme := "http"
	if c.TLSCert != "" {
		scheme = "https"
	}
	console.notef("serving model %s on %s://%s", versions(server, files), scheme, listener.Addr())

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

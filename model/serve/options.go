package serve

import (
	"cmp"
	"fmt"
	"io/fs"
	"log/slog"
	"time"

	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/serve/store"
)

// Options configure a [Server]. A field that is zero takes its value from [DefaultOptions].
type Options struct {
	// A request past one of these limits gets 413.
	MaxBody       int64 // bytes
	MaxHistory    int   // events
	MaxCandidates int
	MaxTop        int
	MaxBatch      int // requests in a batch
	MaxEvents     int // events that are posted together

	// MaxQueue is the most requests in progress, from their headers to the end of their replies. More get 429.
	MaxQueue int
	// MaxMemory is the bytes that those requests share, beyond the 128 KiB that each has of its
	// own. A request that needs more gets 429 while the others hold that much.
	MaxMemory int64
	// Timeout is the longest to receive a request, again to answer it, and again to send the reply.
	Timeout time.Duration

	// Token, or else the one in TokenFile, is the bearer token that every route but the two probes needs.
	// A new token in the file takes the place of the old.
	Token, TokenFile string
	// AllowAnonymous lets [Server.Serve] answer other machines without a token.
	AllowAnonymous bool

	// AdminToken, or else the one in AdminTokenFile, is needed to post, export and delete events, and opens the other routes
	// too. Without one, a server that has no token at all and is not open to others takes those requests from its own machine.
	AdminToken, AdminTokenFile string
	// TLSCert and TLSKey name PEM files, with which [Server.Serve] speaks TLS. New ones take the place of the old.
	TLSCert, TLSKey string

	// Store, if set, keeps users' events, so that a request needs only its user. It stays the caller's to close, after the server.
	Store store.Store
	// Refresh is how often the store's new events are added to the trend counts. Negative is never.
	Refresh time.Duration
	// KeepEvents, unless it is zero, is the age at which an event is removed from the store, which must be a [store.Expirer].
	KeepEvents time.Duration
	// KeepJournal is how long the store's journal keeps a change after the served models have all counted it. Negative is for ever.
	KeepJournal time.Duration

	// Mounts are further file systems for models, each by how its paths start, such as "s3://". Their files must also be
	// [io.ReaderAt], and one counts as changed when its size, its time or its Sys does.
	Mounts map[string]fs.FS
	// Watch is how often to look whether the file of a model, a token or a certificate has changed. Negative is never.
	Watch time.Duration
	// DrainDelay is how long [Server.Serve] goes on accepting once /readyz fails.
	DrainDelay time.Duration
	// Logger, if set, is told of reloads and faults and, with LogRequests, of every request.
	Logger      *slog.Logger
	LogRequests bool
}

// DefaultOptions returns what zero Options stand for.
func DefaultOptions() Options {
	return Options{
		MaxBody: 4 << 20, MaxHistory: 20_000, MaxCandidates: 10_000, MaxTop: 10_000, MaxBatch: 1000, MaxEvents: 10_000,
		MaxQueue: 1024, MaxMemory: 256 << 20, Timeout: 10 * time.Second, Watch: time.Second, Refresh: time.Second,
		KeepJournal: 7 * 24 * time.Hour,
	}
}

func (o Options) resolve() (Options, error) {
	defaults := DefaultOptions()
	o.Watch, o.Logger = cmp.Or(o.Watch, defaults.Watch), cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Refresh, o.KeepJournal = cmp.Or(o.Refresh, defaults.Refresh), cmp.Or(o.KeepJournal, defaults.KeepJournal)
	if _, expires := o.Store.(store.Expirer); o.KeepEvents > 0 && !expires {
		return o, invalidf("Options.KeepEvents needs a store that can remove old events: give Options.Store")
	}
	err := cmp.Or(
		fill("MaxBody", &o.MaxBody, defaults.MaxBody),
		fill("MaxHistory", &o.MaxHistory, defaults.MaxHistory),
		fill("MaxCandidates", &o.MaxCandidates, defaults.MaxCandidates),
		fill("MaxTop", &o.MaxTop, defaults.MaxTop),
		fill("MaxBatch", &o.MaxBatch, defaults.MaxBatch),
		fill("MaxEvents", &o.MaxEvents, defaults.MaxEvents),
		fill("MaxQueue", &o.MaxQueue, defaults.MaxQueue),
		fill("MaxMemory", &o.MaxMemory, defaults.MaxMemory),
		fill("Timeout", &o.Timeout, defaults.Timeout),
		fill("KeepEvents", &o.KeepEvents, defaults.KeepEvents),
		fill("DrainDelay", &o.DrainDelay, defaults.DrainDelay))
	return o, err
}

func fill[N ~int | ~int64](name string, option *N, byDefault N) error {
	if *option = cmp.Or(*option, byDefault); *option < 0 {
		return invalidf("Options.%s must not be negative", name)
	}
	return nil
}

// invalidf returns a [model.ErrInvalid].
func invalidf(format string, args ...any) error {
	return &model.FieldError{Message: fmt.Sprintf(format, args...)}
}

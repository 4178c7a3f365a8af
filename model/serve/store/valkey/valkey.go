// Package valkey keeps events in Valkey, or in Redis 7 or later, for any number of replicas.
//
// It needs one primary, and not a cluster. An event is as durable as the server makes it:
// with appendonly yes and appendfsync always, none that was acknowledged is lost.
package valkey

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"

	client "github.com/valkey-io/valkey-go"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

// The keys. docs/events.md has their values, and shared.lua makes those of the journal's index.
const (
	formatKey     = "transducer:format"
	journalKey    = "transducer:changes"
	streamKey     = "transducer:journal"
	deletedKey    = "transducer:deleted"
	historyPrefix = "transducer:history:"
	idsPrefix     = "transducer:ids:"
)

type remoteStore struct{ client client.Client }

// Open connects to an address such as valkey://user:password@host:6379/0. The scheme valkeys is TLS, and redis and rediss
// mean the same. It refuses a server that may evict events, and warns the logger, if there is one, of one that does not log its writes.
// Later, while the server is away, calls fail at once, and the next one connects again.
func Open(ctx context.Context, address string, logger *slog.Logger) (store.Store, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" && parsed.Scheme != "unix" { // url's error would repeat the password
		return nil, errors.New("the store's address is not of the form valkey://[USER:PASSWORD@]HOST[:PORT][/DATABASE]")
	}
	s, err := connect(ctx, address, logger)
	if err != nil {
		return nil, fmt.Errorf("the store at %s%s: %w", parsed.Host, parsed.Path, err)
	}
	return s, nil
}

func connect(ctx context.Context, address string, logger *slog.Logger) (store.Store, error) {
	options, err := client.ParseURL(address)
	if err != nil {
		return nil, err
	}
	options.DisableCache, options.DisableRetry, options.ForceSingleClient = true, true, true
	// A pipelined connection is read all the time, so one that the server has closed is replaced before it fails a call.
	options.AlwaysPipelining = true
	connection, err := client.NewClient(options)
	s := &remoteStore{connection}
	if err == nil {
		err = s.checkServer(ctx, logger)
	}
	if err == nil {
		err = s.checkFormat(ctx)
	}
	if err != nil && connection != nil {
		connection.Close()
	}
	return s, err
}

func (s *remoteStore) checkServer(ctx context.Context, logger *slog.Logger) error {
	text, err := s.client.Do(ctx, s.client.B().Info().Build()).ToString()
	if err != nil {
		return err
	}
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	var major int
	_, _ = fmt.Sscan(strings.ReplaceAll(info["redis_version"], ".", " "), &major) // one that does not say is let through
	switch policy := info["maxmemory_policy"]; {
	case major > 0 && major < 7:
		return fmt.Errorf("it is Redis %s, and the store needs 7 or later", info["redis_version"])
	case info["cluster_enabled"] == "1":
		return errors.New("it is a cluster, and the store needs one primary")
	case strings.HasPrefix(policy, "allkeys"):
		return fmt.Errorf("its maxmemory-policy is %s, which drops users' histories when memory runs out: set it to noeviction", policy)
	case info["aof_enabled"] == "0" && logger != nil:
		logger.Warn("the store's server has appendonly off, so it loses events when it restarts: set appendonly yes and appendfsync always")
	}
	return nil
}

// checkFormat writes only to a new store or to upgrade one, so that a full one still opens.
func (s *remoteStore) checkFormat(ctx context.Context) error {
	format, err := s.client.Do(ctx, s.client.B().Get().Key(formatKey).Build()).ToString()
	if client.IsValkeyNil(err) {
		format, err = s.client.Do(ctx, s.client.B().Set().Key(formatKey).Value(record.Format).Nx().Get().Build()).ToString()
	}
	if client.IsValkeyNil(err) {
		return nil
	} else if err != nil {
		return err
	}
	if err := record.CheckFormat(format); err != nil {
		return err
	}
	if format == record.OldFormat {
		err = s.client.Do(ctx, s.client.B().Set().Key(formatKey).Value(record.Format).Build()).Error()
	}
	if err == nil {
		err = s.upgrade(ctx)
	}
	if err != nil {
		return fmt.Errorf("upgrading it from format %s: %w", record.OldFormat, err)
	}
	return nil
}

func (s *remoteStore) Close() error {
	s.client.Close()
	return nil
}

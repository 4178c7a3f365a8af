package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"time"
)

const (
	idleTime    = 2 * time.Minute
	mostBallast = 128 << 20
	headerBytes = 64 << 10
	// deviceCheckTime is how often Serve asks whether the device is lost, which the program's own calls may be the first to find.
	deviceCheckTime = 100 * time.Millisecond
)

// CheckAddress returns the error that [Server.Serve] gives for a listener at an address: one that other
// machines can reach needs a token or AllowAnonymous. A program can ask before it loads a model.
func (o Options) CheckAddress(address net.Addr) error {
	if tcp, isTCP := address.(*net.TCPAddr); !isTCP || tcp.IP.IsLoopback() || o.Token != "" || o.TokenFile != "" || o.AllowAnonymous {
		return nil
	}
	return invalidf("other machines can reach %s, and there is no token: give Options.TokenFile or Options.Token, or Options.AllowAnonymous if anyone may use the model", address)
}

// ballast is memory that is never touched, and so never resident. A server keeps little between requests, so without
// it the garbage collector would run dozens of times a second. A program that sets a limit on its memory gets none.
func (s *Server) ballast() []byte {
	if debug.SetMemoryLimit(-1) != math.MaxInt64 {
		return nil
	}
	return make([]byte, min(s.options.MaxMemory/2, mostBallast))
}

// Serve answers on a listener, which it closes, until ctx ends or the device is lost. It then fails
// /readyz, waits for Options.DrainDelay, stops accepting, and returns once its clients are answered.
// The error is nil only if ctx ended and no request was cut off. A lost device needs a new process.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if err := s.options.CheckAddress(listener.Addr()); err != nil {
		return errors.Join(err, listener.Close())
	}
	defer runtime.KeepAlive(s.ballast())
	clients := newConnections(listener)
	longest := 4 * s.options.Timeout // for the headers, the body, the answer and the reply
	server := &http.Server{
		Handler: clients.dismissing(s), ConnState: clients.track, MaxHeaderBytes: headerBytes,
		ReadTimeout: s.options.Timeout, WriteTimeout: longest, IdleTimeout: idleTime, Protocols: new(http.Protocols),
		ErrorLog: slog.NewLogLogger(s.options.Logger.Handler(), slog.LevelInfo),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true) // for gRPC
	accepting := make(chan error, 1)
	go func() {
		if s.certificate == nil {
			accepting <- server.Serve(clients)
			return
		}
		server.TLSConfig = s.certificate.config()
		accepting <- server.ServeTLS(clients, "", "")
	}()
	for checks := time.Tick(deviceCheckTime); ctx.Err() == nil && s.model.Err() == nil; {
		select {
		case err := <-accepting:
			return errors.Join(err, server.Close())
		case <-ctx.Done():
		case <-checks:
		}
	}

	s.Drain()
	s.options.Logger.Info("stopping once the requests in progress are answered")
	time.Sleep(s.options.DrainDelay)
	// Shutdown waits this long for a connection that has sent nothing yet.
	const newConnectionTime = 6 * time.Second
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), longest+newConnectionTime)
	defer cancel()
	clients.stopAccepting()
	<-accepting
	clients.awaitQuiet(grace)
	var err error
	if cut := server.Shutdown(grace); cut != nil {
		err = errors.Join(fmt.Errorf("some requests were cut off: %w", cut), server.Close())
	}
	return errors.Join(s.model.Err(), err)
}

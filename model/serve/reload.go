package serve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/transducer/transducer/model"
)

// modelFile is where a model came from.
type modelFile struct {
	path string
	seen os.FileInfo
}

// changed reports whether the file is there, and differs from when it was last looked at.
func (f *modelFile) changed() bool {
	now, err := os.Stat(f.path)
	if err != nil || os.SameFile(now, f.seen) && now.Size() == f.seen.Size() && now.ModTime().Equal(f.seen.ModTime()) {
		return false
	}
	f.seen = now
	return true
}

// watch polls, which also sees a link that is pointed elsewhere and a file on a network.
func (s *Server) watch() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for ticks := time.Tick(s.options.Watch); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				_ = s.reload(false) // it is logged
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// Reload reads Options.TokenFile and, after [Open], the model's file now, whether or not they have changed.
// If one cannot be used, the old token or model stays, and the error is logged as well as returned.
func (s *Server) Reload() error { return s.reload(true) }

// reload tries a bad model file again only once it changes, unless it is forced to.
func (s *Server) reload(forced bool) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	var err error
	if s.token != nil && s.token.path != "" {
		err = s.reloadToken(forced)
	}
	if s.file != nil && (s.file.changed() || forced) {
		err = errors.Join(err, s.reloadModel())
	}
	return err
}

func (s *Server) reloadToken(forced bool) error {
	changed, err := s.token.read()
	if err != nil {
		if forced || err.Error() != s.token.failure {
			s.options.Logger.Error(fmt.Sprintf("the old token stays in force, since the new one cannot be read: %v", err))
		}
		s.token.failure = err.Error()
		return err
	}
	if s.token.failure = ""; changed {
		s.options.Logger.Info(fmt.Sprintf("requests now need the new token in %s", s.token.path))
	}
	return nil
}

func (s *Server) reloadModel() error {
	old := s.model.ID()
	snapshot, err := model.Read(s.file.path)
	if err == nil && snapshot.Describe().ID == old {
		s.options.Logger.Info(fmt.Sprintf("%s holds model %s, which is being served already", s.file.path, old))
		return nil
	}
	if err == nil {
		err = s.model.Replace(snapshot)
	}
	if err != nil {
		s.metrics.reloads.WithLabelValues("failed").Inc()
		s.options.Logger.Error(fmt.Sprintf("model %s goes on serving, since the new file cannot be loaded: %v", old, err))
		return err
	}
	s.metrics.reloads.WithLabelValues("ok").Inc()
	s.options.Logger.Info(fmt.Sprintf("now serving model %s, in place of %s", s.model.ID(), old))
	return nil
}

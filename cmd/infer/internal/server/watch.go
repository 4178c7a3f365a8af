package server

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/transducer/transducer/model"
)

// Watch says when to reload a model file.
type Watch struct {
	Path   string
	Loaded os.FileInfo      // the file, as it was before the model was read from it
	Ticks  <-chan time.Time // when to look whether it has changed
	Forced <-chan os.Signal // when to read it regardless
}

// Follow reloads the model until ctx ends. It polls, which also sees a link that is
// pointed elsewhere and a file on a network. A bad file is tried again once it changes.
func (s *Server) Follow(ctx context.Context, w Watch) {
	for {
		forced := false
		select {
		case <-ctx.Done():
			return
		case <-w.Forced:
			forced = true
		case <-w.Ticks:
		}
		file, err := os.Stat(w.Path)
		if err == nil && !sameFile(file, w.Loaded) || forced {
			w.Loaded = file
			s.reload(w.Path)
		}
	}
}

func sameFile(a, b os.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

func (s *Server) reload(path string) {
	old := s.model.ID()
	snapshot, err := model.Read(path)
	if err == nil && snapshot.Describe().ID == old {
		s.options.Logger.Info(fmt.Sprintf("%s holds model %s, which is being served already", path, old))
		return
	}
	if err == nil {
		err = s.model.Replace(snapshot)
	}
	if err != nil {
		s.metrics.reloads.WithLabelValues("failed").Inc()
		s.options.Logger.Error(fmt.Sprintf("model %s goes on serving, since the new file cannot be loaded: %v", old, err))
		return
	}
	s.metrics.reloads.WithLabelValues("ok").Inc()
	s.options.Logger.Info(fmt.Sprintf("now serving model %s, in place of %s", s.model.ID(), old))
}

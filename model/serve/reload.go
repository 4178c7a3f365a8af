package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"sync/atomic"

	"github.com/transducer/transducer/internal/mounts"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/internal/inside"
)

// modelFile is where a model came from.
type modelFile struct {
	files   mounts.Table
	path    string
	failing string // the step at which a mounted file is out of reach, which is logged once
	seen    os.FileInfo
	written atomic.Int64 // when the file that is being served was, in Unix seconds
}

// serving notes that the file that was last seen has been loaded.
func (f *modelFile) serving() {
	if f.seen != nil {
		f.written.Store(f.seen.ModTime().Unix())
	}
}

// changed reports whether the file is there, and differs from when it was last looked at. Polling also sees
// a link that is pointed elsewhere, and a file on a network.
// The error is that of a mounted file system, which can be out of reach for long.
func (f *modelFile) changed() (bool, error) {
	now, err := f.files.Stat(f.path)
	mounted := f.files.Has(f.path)
	switch {
	case err != nil && mounted:
		return false, err
	case err != nil:
		return false, nil
	case f.seen != nil && now.Size() == f.seen.Size() && now.ModTime().Equal(f.seen.ModTime()) &&
		(os.SameFile(now, f.seen) || mounted && reflect.DeepEqual(now.Sys(), f.seen.Sys())):
		return false, nil
	}
	f.seen = now
	return true, nil
}

// read forgets a mounted file that did not arrive, so that it is tried again although it has not changed.
func (f *modelFile) read() (*model.Snapshot, error) {
	if !f.files.Has(f.path) {
		return model.Read(f.path)
	}
	snapshot, err := model.ReadFS(f.files, f.path)
	if _, lost := errors.AsType[*fs.PathError](err); lost {
		f.seen = nil
	}
	return snapshot, err
}

// isNews reports whether a step has only now begun to fail, and not because the server stops.
func (f *modelFile) isNews(step string, failure error) bool {
	news := step != f.failing && !errors.Is(failure, context.Canceled)
	f.failing = step
	return news
}

// secret is a token or a certificate that is read again.
type secret struct {
	kind, news string
	read       func() (changed bool, err error)
	failure    string // of the last reading, which is logged once
}

// rereadable is false for a pipe, as from a shell's <(...).
func rereadable(path string) bool {
	file, err := os.Stat(path)
	return err == nil && file.Mode().IsRegular()
}

func (s *Server) readSecrets() error {
	var errs [3]error
	s.token, errs[0] = newToken("Token", s.options.Token, s.options.TokenFile)
	s.adminToken, errs[1] = newToken("AdminToken", s.options.AdminToken, s.options.AdminTokenFile)
	s.certificate, errs[2] = newCertificate(s.options)
	if t := s.token; t != nil && t.path != "" {
		s.secrets = append(s.secrets, &secret{kind: "token", news: "requests now need the new token in " + t.path, read: t.read})
	}
	if t := s.adminToken; t != nil && t.path != "" {
		s.secrets = append(s.secrets, &secret{kind: "admin token", news: "events now need the new admin token in " + t.path, read: t.read})
	}
	if c := s.certificate; c != nil && rereadable(c.chainPath) && rereadable(c.keyPath) {
		s.secrets = append(s.secrets, &secret{kind: "certificate", news: "connections now get the new certificate in " + c.chainPath, read: c.read})
	}
	return cmp.Or(errs[:]...)
}

// Reload reads the files of tokens, of the certificate and, after [Open], of the models now, whether or not they have
// changed. If one cannot be used, what it would replace stays, and the error is logged as well as returned.
func (s *Server) Reload() error { return s.reload(true) }

// reload tries a bad model file again only once it changes, unless it is forced to.
func (s *Server) reload(forced bool) (err error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	for _, secret := range s.secrets {
		err = errors.Join(err, s.reloadSecret(secret, forced))
	}
	for _, m := range s.models {
		for _, part := range m.parts() {
			if part.file == nil {
				continue
			}
			if changed, failure := part.file.changed(); changed || forced {
				err = errors.Join(err, s.reloadModel(m, part, forced))
			} else if failure == nil {
				part.file.failing = ""
			} else if part.file.isNews("look", failure) {
				s.options.Logger.Error(fmt.Sprintf("model %s goes on serving, but a new one would not be seen: %v", part.model.ID(), failure))
			}
		}
	}
	return err
}

func (s *Server) reloadSecret(secret *secret, forced bool) error {
	changed, err := secret.read()
	if err != nil {
		if forced || err.Error() != secret.failure {
			s.options.Logger.Error(fmt.Sprintf("the old %s stays in force, since the new one cannot be read: %v", secret.kind, err))
		}
		secret.failure = err.Error()
		return err
	}
	if secret.failure = ""; changed {
		s.options.Logger.Info(secret.news)
	}
	return nil
}

func (s *Server) reloadModel(m *served, part loaded, forced bool) error {
	old, as := part.model.ID(), ""
	if m.name != "" {
		as = " as " + m.name
	}
	snapshot, err := part.file.read()
	if err == nil && snapshot.Describe().ID == old {
		s.options.Logger.Info(fmt.Sprintf("%s holds model %s, which is being served already", part.file.path, old))
		return nil
	}
	if err == nil && part == m.ranker {
		if schema := inside.File(snapshot).Schema; schema == nil || schema.Retriever == nil {
			err = invalidf("%s holds no ranker that was trained for a retriever", part.file.path)
		}
	}
	if err == nil {
		err = part.model.Replace(snapshot)
	}
	if err != nil {
		m.metrics.reloads.WithLabelValues("failed").Inc()
		if part.file.seen != nil || part.file.isNews("read", err) || forced {
			s.options.Logger.Error(fmt.Sprintf("model %s goes on serving%s, since the new file cannot be loaded: %v", old, as, err))
		}
		return err
	}
	part.file.serving()
	_ = s.recount(s.running, m) // the next refresh tries again, and reports it
	m.metrics.reloads.WithLabelValues("ok").Inc()
	s.options.Logger.Info(fmt.Sprintf("now serving model %s%s, in place of %s", part.model.ID(), as, old))
	// The two files cannot change at one moment, so a pair that does not suit is served meanwhile.
	if m.chain != nil && m.chain.Err() != nil {
		s.options.Logger.Error(fmt.Sprintf("replace the ranker%s or its retriever: %v", as, m.chain.Err()))
	}
	return nil
}

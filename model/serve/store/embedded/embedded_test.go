package embedded

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
	"github.com/transducer/transducer/model/serve/store/internal/storetest"
)

func open(t *testing.T, folder string) *folderStore {
	s := testkit.Must(Open(folder))(t)
	testkit.CloseLater(t, s)
	return s.(*folderStore)
}

func TestStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		folder := filepath.Join(t.TempDir(), "new", "events")
		return func() store.Store { return open(t, folder) }
	})
}

func TestEveryFormatOpens(t *testing.T) {
	for _, format := range []string{"1", "2"} {
		file, folder := testkit.Must(os.Open("../../../../testdata/store-format-"+format+".db.gz"))(t), t.TempDir()
		testkit.CloseLater(t, file)
		testkit.Check(t, os.WriteFile(filepath.Join(folder, fileName), testkit.Must(io.ReadAll(testkit.Must(gzip.NewReader(file))(t)))(t), 0o600))
		// As if an upgrade had been stopped at its very end.
		s := open(t, folder)
		if format == "1" {
			testkit.Check(t, s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte(format)) }))
		}
		testkit.Check(t, s.Close())
		storetest.CheckKept(t, open(t, folder))
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	s := open(t, t.TempDir())
	left := func(wanted func(bucket string, entry []byte) bool) (found []string) {
		testkit.Check(t, s.db.View(func(tx *bolt.Tx) error {
			return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
				return bucket.ForEach(func(key, value []byte) error {
					if wanted(string(name), slices.Concat(key, value)) {
						found = append(found, string(name))
					}
					return nil
				})
			})
		}))
		return found
	}
	storetest.DeleteSecrets(t, s)
	if found := left(func(_ string, entry []byte) bool {
		return bytes.Contains(entry, []byte(storetest.Secret)) || bytes.Contains(entry, []byte("gone")) || bytes.Contains(entry, record.UserKey("gone"))
	}); !slices.Equal(found, []string{"deleted", "journal"}) {
		t.Errorf("the user is in %q, and only the deletion should be", found)
	}
	soon := time.Now().Add(time.Minute)
	testkit.Must(s.Expire(t.Context(), soon))(t)
	testkit.Check(t, s.TrimJournal(t.Context(), soon))
	if found := left(func(string, []byte) bool { return true }); !slices.Equal(found, []string{"deleted", "meta"}) {
		t.Errorf("once all has expired, there are entries in %q", found)
	}
}

func TestRefusals(t *testing.T) {
	folder := t.TempDir()
	refused := func(folder string, words ...string) {
		t.Helper()
		_, err := Open(folder)
		testkit.Fails(t, err, words...)
	}
	s := open(t, folder)
	refused(folder, "another server", folder)
	testkit.Check(t, s.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(formatKey, []byte("3")) }))
	testkit.Check(t, s.Close())
	refused(folder, "format 3", "upgrade")
	path := filepath.Join(folder, fileName)
	refused(path, "not a directory")
	testkit.Check(t, os.WriteFile(path, []byte("user,item\n"), 0o600))
	refused(folder, "invalid")
}

func TestHalfAFileIsRefused(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder)
	storetest.Fill(t, s, 10, 1000)
	testkit.Check(t, s.Close())
	whole := testkit.Must(os.ReadFile(filepath.Join(folder, fileName)))(t)
	for _, length := range []int{100, 4 * os.Getpagesize(), len(whole) / 4} {
		cut := t.TempDir()
		testkit.Check(t, os.WriteFile(filepath.Join(cut, fileName), whole[:length], 0o600))
		_, err := Open(cut)
		testkit.Fails(t, err, cut)
	}
}

func TestAFullStoreRefusesWholeBatches(t *testing.T) {
	s := open(t, t.TempDir())
	want := storetest.Fill(t, s, 3, 10)
	s.db.MaxSize = 1
	batch := slices.Repeat([]store.Event{{User: "u", Item: "i", Time: time.Unix(1, 0)}}, 100_000)
	_, err := s.Append(t.Context(), batch)
	testkit.Fails(t, err, "maximum size")
	want.Check(t, s)
	s.db.MaxSize = 0
	if added := testkit.Must(s.Append(t.Context(), batch))(t); added != len(batch) {
		t.Errorf("with room again, %d events were added", added)
	}
}

package valkey

import (
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/internal/valkeytest"
	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
	"github.com/transducer/transducer/model/serve/store/internal/storetest"
)

func open(t *testing.T, server *valkeytest.Server) *remoteStore {
	s := testkit.Must(Open(t.Context(), server.URL, nil))(t)
	testkit.CloseLater(t, s)
	return s.(*remoteStore)
}

func (s *remoteStore) run(t *testing.T, command ...string) {
	t.Helper()
	testkit.Check(t, s.client.Do(t.Context(), s.client.B().Arbitrary(command...).Build()).Error())
}

func TestStore(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() store.Store {
		server := valkeytest.Start(t)
		return func() store.Store { return open(t, server) }
	})
}

func TestEveryFormatOpens(t *testing.T) {
	folder := testkit.Must(filepath.Abs("../../../../testdata"))(t)
	for _, format := range []string{"1", "2"} {
		server := valkeytest.Start(t, "appendonly no", "dir "+strconv.Quote(folder), "dbfilename store-format-"+format+".rdb")
		var replicas sync.WaitGroup
		for range 3 {
			replicas.Go(func() { open(t, server) })
		}
		replicas.Wait()
		storetest.CheckKept(t, open(t, server))
	}
}

func TestAReplicaOfFormat1MayHaveGoneOnWriting(t *testing.T) {
	server, at := valkeytest.Start(t), time.Unix(5, 0)
	s, entries := open(t, server), testkit.Must(record.Encode([]store.Event{{User: "gone", Item: "a", Time: at}, {User: "u", Item: "b", Time: at}}))(t)
	s.run(t, "XADD", streamKey, "5000-0", "c", string(entries[0].Change)+string(entries[1].Change))
	testkit.Check(t, s.Delete(t.Context(), "gone"))
	if changes, _, err := open(t, server).Changes(t.Context(), store.Cursor{}); len(changes) != 2 || changes[0].Item != "" || changes[1].Item != "b" {
		t.Errorf("the journal has %v, %v", changes, err)
	}
}

func TestNothingIsLeftBehind(t *testing.T) {
	s := open(t, valkeytest.Start(t, "rdbcompression no"))
	left := func(wanted func(entry string) bool) []string {
		keys := testkit.Must(s.client.Do(t.Context(), s.client.B().Keys().Pattern("*").Build()).AsStrSlice())(t)
		slices.Sort(keys)
		return slices.DeleteFunc(keys, func(key string) bool {
			return !wanted(key + testkit.Must(s.client.Do(t.Context(), s.client.B().Dump().Key(key).Build()).ToString())(t))
		})
	}
	storetest.DeleteSecrets(t, s)
	if found := left(func(entry string) bool {
		return strings.Contains(entry, storetest.Secret) || strings.Contains(entry, "gone")
	}); len(found) > 0 {
		t.Errorf("the user is in %q", found)
	}
	soon := time.Now().Add(time.Minute)
	testkit.Must(s.Expire(t.Context(), soon))(t)
	testkit.Check(t, s.TrimJournal(t.Context(), soon))
	if found := left(func(string) bool { return true }); !slices.Equal(found, []string{deletedKey, formatKey}) {
		t.Errorf("once all has expired, there are the keys %q", found)
	}
}

func TestRefusals(t *testing.T) {
	server := valkeytest.Start(t, "appendonly no")
	var warnings strings.Builder
	testkit.CloseLater(t, testkit.Must(Open(t.Context(), server.URL, slog.New(slog.NewTextHandler(&warnings, nil))))(t))
	if !strings.Contains(warnings.String(), "appendonly off") {
		t.Errorf("the warnings are %q", warnings.String())
	}
	refused := func(address string, words ...string) {
		t.Helper()
		_, err := Open(t.Context(), address, nil)
		if testkit.Fails(t, err, words...); strings.Contains(err.Error(), "secret") {
			t.Errorf("the error shows the password: %v", err)
		}
	}
	s := open(t, server)
	s.run(t, "SET", formatKey, "3")
	refused(server.URL, "format 3")
	s.run(t, "CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
	refused(server.URL, "noeviction")
	refused(strings.Replace(server.URL, "//", "//me:secret@", 1), "WRONGPASS")
	refused(strings.Replace(server.URL, "//", "//me:secret%@", 1), "not of the form")
	refused("valkey://", "not of the form")
	server.Kill()
	refused(server.URL, "refused")
}

func TestFaultsLoseNothing(t *testing.T) {
	server := valkeytest.Start(t)
	s := open(t, server)
	want := storetest.Fill(t, s, 5, 20)
	batch := []store.Event{{ID: "new", User: "a", Item: "i", Time: time.Unix(1, 0)}, {User: "taken", Item: "i", Time: time.Unix(1, 0)}}
	refused := func(word string) {
		t.Helper()
		_, err := s.Append(t.Context(), batch)
		testkit.Fails(t, err, word)
	}
	s.run(t, "SET", idsPrefix+"taken", "by another program")
	refused("WRONGTYPE")
	s.run(t, "CONFIG", "SET", "maxmemory", "1")
	refused("OOM")
	want.Check(t, open(t, server))

	server.Kill()
	if _, _, err := s.History(t.Context(), "u", 10); err == nil {
		t.Error("a server that is down gives a history")
	}
	server.Restart()
	want.Check(t, s)
	s.run(t, "CONFIG", "SET", "maxmemory", "1")
	testkit.Check(t, s.Delete(t.Context(), "taken"))
	s.run(t, "CONFIG", "SET", "maxmemory", "0")
	if added := testkit.Must(s.Append(t.Context(), batch))(t); added != 2 {
		t.Errorf("%d events were added", added)
	}
}

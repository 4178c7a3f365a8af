package valkey

import (
	"context"
	_ "embed"
	"strconv"
	"time"

	client "github.com/valkey-io/valkey-go"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

var (
	//go:embed add.lua
	addSource string
	//go:embed delete.lua
	deleteSource string

	addScript, deleteScript = client.NewLuaScript(addSource), client.NewLuaScript(deleteSource)
)

func (s *remoteStore) Append(ctx context.Context, events []store.Event) (int, error) {
	return s.add(ctx, "append", events)
}

func (s *remoteStore) Merge(ctx context.Context, events []store.Event) (int, error) {
	return s.add(ctx, "merge", events)
}

func (s *remoteStore) add(ctx context.Context, mode string, events []store.Event) (int, error) {
	entries, err := record.Encode(events)
	if err != nil || len(entries) == 0 {
		return 0, err
	}
	keys, arguments := []string{journalKey, deletedKey}, []string{mode}
	for _, own := range record.ByUser(entries) {
		user := own[0].User
		keys, arguments = append(keys, historyPrefix+user, idsPrefix+user), append(arguments, string(record.UserKey(user)), strconv.Itoa(len(own)))
		for _, e := range own {
			arguments = append(arguments, string(e.ID), string(e.Event), string(e.Change))
		}
	}
	added, err := addScript.Exec(ctx, s.client, keys, arguments).AsInt64()
	return int(added), err
}

func (s *remoteStore) Delete(ctx context.Context, user string) error {
	keys := []string{journalKey, deletedKey, historyPrefix + user, idsPrefix + user}
	arguments := []string{string(record.UserKey(user)), string(record.Seconds(nil, time.Now().Unix())), string(record.Deletion(user))}
	return deleteScript.Exec(ctx, s.client, keys, arguments).Error()
}

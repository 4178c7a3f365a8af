package valkey

import (
	"context"
	"strconv"
	"time"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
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
	arguments := []string{string(record.UserKey(user)), string(record.Seconds(nil, time.Now().Unix())), string(record.Deletion(record.UserKey(user)))}
	return deleteScript.Exec(ctx, s.client, keys, arguments).Error()
}

func (s *remoteStore) Expire(ctx context.Context, before time.Time) (int, error) {
	return record.Expire(ctx, s, before, func(users []string) (int, error) {
		keys := []string{journalKey}
		for _, user := range users {
			keys = append(keys, historyPrefix+user, idsPrefix+user)
		}
		removed, err := expireScript.Exec(ctx, s.client, keys, []string{string(record.Seconds(nil, before.Unix()))}).AsInt64()
		return int(removed), err
	})
}

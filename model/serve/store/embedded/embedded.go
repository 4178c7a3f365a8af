// Package embedded keeps events in a folder, for one process at a time.
//
// It uses bbolt, so histories are read from the system's page cache, and a change is
// synced to the disk before its call returns. Calls that arrive together share one sync.
package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/transducer/transducer/model/serve/store"
	"github.com/transducer/transducer/model/serve/store/internal/record"
)

const (
	fileName = "events.db"
	// lockWait lets a process that was just killed give up the file.
	lockWait = time.Second
)

// The buckets. docs/events.md has their keys and values.
var (
	metaBucket      = []byte("meta")
	historiesBucket = []byte("histories")
	idsBucket       = []byte("ids")
	journalBucket   = []byte("journal")
	placesBucket    = []byte("places")
	deletedBucket   = []byte("deleted")

	formatKey = []byte("format")
)

type folderStore struct {
	db      *bolt.DB
	writes  chan *write
	closing chan struct{}
	close   func() error
}

// Open opens the store in a folder, and makes both if need be. It refuses one that another process has open.
func Open(folder string) (store.Store, error) {
	var db *bolt.DB
	err := surviving(func() (err error) {
		db, err = openFile(folder)
		return err
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("another server is using the store in %s: a folder serves one process, and replicas need Valkey", folder)
	} else if err != nil {
		return nil, fmt.Errorf("the store in %s: %w", folder, err)
	}
	s := &folderStore{db: db, writes: make(chan *write), closing: make(chan struct{})}
	var committing sync.WaitGroup
	committing.Go(s.commitAll)
	s.close = sync.OnceValue(func() error {
		close(s.closing)
		committing.Wait()
		return db.Close()
	})
	return s, nil
}

// surviving makes an error of a damaged page. bbolt panics at one, and the system faults at one that is cut off.
func surviving(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w: %v", record.ErrDamaged, fault)
		}
	}()
	return use()
}

func (s *folderStore) view(read func(*bolt.Tx) error) error {
	return surviving(func() error { return s.db.View(read) })
}

func openFile(folder string) (*bolt.DB, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	db, err := bolt.Open(filepath.Join(folder, fileName), 0o600, &bolt.Options{Timeout: lockWait, FreelistType: bolt.FreelistMapType, NoStatistics: true})
	if err != nil {
		return nil, err
	}
	isNew, format := false, ""
	err = db.View(func(tx *bolt.Tx) error {
		if file, err := os.Stat(db.Path()); err == nil && file.Size() < tx.Size() {
			return fmt.Errorf("%w: %s has %d of its %d bytes", record.ErrDamaged, fileName, file.Size(), tx.Size())
		}
		if meta := tx.Bucket(metaBucket); meta != nil {
			format = string(meta.Get(formatKey))
			return record.CheckFormat(format)
		}
		if name, _ := tx.Cursor().First(); name != nil {
			return fmt.Errorf("%s is another program's", fileName)
		}
		isNew = true
		return nil
	})
	if err == nil && isNew { // an old one is not written, so that it opens on a full disk
		err = db.Update(initialise)
		syncFolder(folder)
		syncFolder(filepath.Dir(filepath.Clean(folder)))
	}
	if err == nil && format == record.OldFormat {
		if err = upgrade(db); err != nil {
			err = fmt.Errorf("upgrading it from format %s: %w", format, err)
		}
	}
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func initialise(tx *bolt.Tx) error {
	for _, name := range [][]byte{metaBucket, historiesBucket, idsBucket, journalBucket, placesBucket, deletedBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(formatKey, []byte(record.Format))
}

// syncFolder makes a new name outlast a power cut, on the systems that need and allow it.
func syncFolder(path string) {
	if folder, err := os.Open(path); err == nil {
		_ = cmp.Or(folder.Sync(), folder.Close())
	}
}

func (s *folderStore) Close() error { return s.close() }

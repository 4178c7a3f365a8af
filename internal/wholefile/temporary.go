package wholefile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// A writer locks its temporary file before the first byte and until the renaming, and the system drops that
// lock however the writer ends. So a file that has bytes and no lock is left over, if this machine would see
// the lock: a shared file system may keep locks to each machine. Any other file must also be old.
const abandonedAfter = time.Hour

var (
	temporaryName = regexp.MustCompile(`^\.weights-([0-9a-f]{8}-)?[A-Z2-7]{26}\.tmp$`)
	errLocked     = errors.New("a writer has locked the file")
)

// machinePrefix starts the names of the temporary files that this machine makes.
func machinePrefix() string {
	name, _ := os.Hostname()
	return fmt.Sprintf(".weights-%08x-", crc32.ChecksumIEEE([]byte(name)))
}

// temporary is a file that no other writer removes before release is called, even once it is closed.
type temporary struct {
	*os.File
	path    string
	link    func(path string) error // after which it is there
	release func()
}

// createTemporary leaves the file unnamed, if that is asked for and the system can, so that a kill leaves nothing behind.
func createTemporary(directory string, unnamed bool) (t temporary, err error) {
	t.path = filepath.Join(directory, machinePrefix()+rand.Text()+".tmp")
	if unnamed {
		t.File, t.link, _ = openUnnamed(directory)
	}
	if t.File == nil {
		t.link = func(string) error { return nil }
		if t.File, err = os.OpenFile(t.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
			return t, err
		}
	}
	if t.release, err = lockForWriting(t.File); err != nil {
		_, _ = t.Close(), os.Remove(t.path)
	}
	return t, err
}

// removeAbandoned deletes the temporary files of writers that were killed. One that it cannot delete harms no write.
func removeAbandoned(directory string) {
	entries, _ := os.ReadDir(directory)
	for _, entry := range entries {
		if path := filepath.Join(directory, entry.Name()); entry.Type().IsRegular() && temporaryName.MatchString(entry.Name()) && isAbandoned(path) {
			_ = os.Remove(path)
		}
	}
}

func isAbandoned(path string) bool {
	info, err := os.Stat(path) // before the lock is tried, so that bytes imply that it was taken
	if err != nil {
		return false
	}
	switch err := probeLock(path); {
	case errors.Is(err, errLocked):
		return false
	case err == nil && info.Size() > 0 && strings.HasPrefix(info.Name(), machinePrefix()):
		return true
	}
	return time.Since(info.ModTime()) > abandonedAfter
}

//go:build linux || darwin

package wholefile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lockForWriting locks a file until release is called, through a second descriptor that outlasts its closing.
func lockForWriting(file *os.File) (release func(), err error) {
	held, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// It waits only for a probe. Where the file system has no locks, probes fail too.
	for errors.Is(unix.Flock(held, unix.LOCK_EX), unix.EINTR) {
		continue
	}
	return func() { _ = unix.Close(held) }, nil
}

// probeLock returns nil if no writer has locked the file, errLocked if one has, and another error if it cannot tell.
func probeLock(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return errLocked // such as another user's, which is not ours to judge
	}
	defer func() { _ = file.Close() }()
	if err = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return errLocked
	}
	return err
}

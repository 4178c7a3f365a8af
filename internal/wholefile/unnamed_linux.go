package wholefile

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openUnnamed makes a file that vanishes with the process unless link gives it a name. Not every file system can.
func openUnnamed(directory string) (file *os.File, link func(path string) error, err error) {
	if file, err = os.OpenFile(directory, os.O_WRONLY|unix.O_TMPFILE, 0o666); err != nil {
		return nil, nil, err
	}
	self := fmt.Sprint("/proc/self/fd/", file.Fd())
	if _, err := os.Stat(self); err != nil {
		return nil, nil, errors.Join(err, file.Close())
	}
	return file, func(path string) error {
		return unix.Linkat(unix.AT_FDCWD, self, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	}, nil
}

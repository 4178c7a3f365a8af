//go:build !linux && !darwin

package wholefile

import (
	"errors"
	"os"
)

// Without locks, only its age shows that a file is left over. Windows also refuses to delete one that is open.

func lockForWriting(*os.File) (release func(), err error) { return func() {}, nil }

func probeLock(string) error { return errors.ErrUnsupported }

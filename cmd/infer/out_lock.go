package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// claim checks --out, and keeps other commands from writing it until release is called. Without
// that, the later of two runs would undo the earlier. Take it before reading a model that --out may be.
// An object has no lock: it is written only if it is still the version that is there now.
func (f *outFlags) claim(ctx context.Context) (release func(), err error) {
	if f.destination, err = openDestination(ctx, f.Out, "a model", isModel); err != nil {
		return nil, err
	} else if isRemote(f.Out) {
		return func() {}, nil
	}
	target := f.Out
	if resolved, err := filepath.EvalSymlinks(target); err == nil {
		target = resolved
	}
	path := filepath.Join(filepath.Dir(target), "."+filepath.Base(target)+".lock")
	for {
		lock := flock.New(path, flock.SetPermissions(0o666))
		switch locked, err := lock.TryLock(); {
		case err != nil:
			return nil, fmt.Errorf("--out %s cannot be locked: %w", f.Out, err)
		case !locked:
			return nil, fmt.Errorf("another command is writing --out %s; try again when it has ended", f.Out)
		}
		// The last holder may have removed the file between its opening and its locking.
		held, heldErr := lock.Stat()
		if named, err := os.Stat(path); heldErr == nil && err == nil && os.SameFile(held, named) {
			return func() { _, _ = os.Remove(path), lock.Unlock() }, nil // a file that stays holds no lock
		}
		if err := cmp.Or(heldErr, lock.Unlock()); err != nil {
			return nil, err
		}
	}
}

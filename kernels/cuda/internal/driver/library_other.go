//go:build !linux

package driver

import "errors"

func openLibrary() (find func(name string) (uintptr, error), err error) {
	return nil, errors.New("GPUs are supported on Linux only")
}

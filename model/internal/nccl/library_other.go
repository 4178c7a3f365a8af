//go:build !linux

package nccl

import "errors"

func openLibrary(string) (find func(name string) (uintptr, error), err error) {
	return nil, errors.New("NCCL runs on Linux only")
}

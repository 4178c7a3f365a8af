//go:build !linux

package spill

import (
	"errors"
	"os"
)

// Machine is empty, since only Linux lets a process open another's unnamed file.
func Machine() string { return "" }

func openMemoryFile() (*os.File, error) { return nil, errors.ErrUnsupported }

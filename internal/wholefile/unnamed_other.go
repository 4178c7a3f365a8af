//go:build !linux

package wholefile

import (
	"errors"
	"os"
)

func openUnnamed(string) (file *os.File, link func(path string) error, err error) {
	return nil, nil, errors.ErrUnsupported
}

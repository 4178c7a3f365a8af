//go:build !windows

package wholefile

import "os"

// OpenScratch returns a file in the system's temporary folder that is gone once it is closed, or the process killed.
func OpenScratch() (*os.File, error) {
	file, err := os.CreateTemp("", "transducer")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

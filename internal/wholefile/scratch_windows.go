package wholefile

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// OpenScratch returns a file in the system's temporary folder that is gone once it is closed, or the process killed.
func OpenScratch() (*os.File, error) {
	return os.OpenFile(filepath.Join(os.TempDir(), "transducer"+rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL|windows.O_FILE_FLAG_DELETE_ON_CLOSE, 0o600)
}

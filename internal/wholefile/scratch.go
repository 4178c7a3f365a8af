package wholefile

import "os"

// Scratch calls use with a file in the system's temporary folder that does not outlive the call, or a killed process.
func Scratch(use func(*os.File) error) error {
	file, err := OpenScratch()
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return use(file)
}

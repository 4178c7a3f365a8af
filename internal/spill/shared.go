package spill

import (
	"fmt"
	"os"
)

// InSharedMemory returns a space with room for so many bytes, in a file that is only in memory. It needs a [Machine].
func InSharedMemory(size int) (*Space, error) {
	s := new(Space)
	file, err := openMemoryFile()
	if err == nil {
		err = s.addEmpty(file, size)
	}
	if err != nil {
		return nil, fmt.Errorf("taking %d bytes of shared memory: %w", size, err)
	}
	return s, nil
}

// Address leads another process of the [Machine] to a space that is one file, until that is closed.
func (s *Space) Address() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), s.last().file.Fd())
}

// Open returns another process's space, to be read only. The same calls of [Make] give the same arrays.
func Open(address string) (*Space, error) {
	file, err := os.Open(address)
	if err != nil {
		return nil, err
	}
	s := new(Space)
	return s, s.addFile(file)
}

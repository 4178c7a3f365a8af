package weights

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/transducer/transducer/internal/wholefile"
)

const (
	zipMagic = "PK\x03\x04"
	// PyTorch before 1.6 began a checkpoint with a pickled constant.
	legacyCheckpointMagic = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
)

// withFile passes a regular file's bytes to read, and puts the path before any error.
func withFile[T any](path string, read func(*io.SectionReader) (*T, error)) (result *T, err error) {
	defer func() { err = atPath(path, err) }()
	// Opening a pipe would block, so look first.
	if _, err := wholefile.StatRegular(path); err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat() // the path may name a newer file by now
	if err != nil {
		return nil, err
	}
	return withSource(file, info.Size(), read)
}

// atPath names the user's path once, and never a temporary one.
func atPath(path string, err error) error {
	if err == nil {
		return nil
	}
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	} else if renameError, ok := errors.AsType[*os.LinkError](err); ok {
		err = renameError.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}

// readHead returns enough of a file's start to tell its kind.
func readHead(source *io.SectionReader) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(source, 0, 512))
}

func isSafetensors(head []byte) bool {
	return len(head) > lengthSize && head[lengthSize] == '{' && binary.LittleEndian.Uint64(head) <= maxHeaderSize
}

// identify says what a file is, given that it is not safetensors.
func identify(head []byte) error {
	has := func(text string) bool { return bytes.Contains(head, []byte(text)) }
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case len(head) == 0:
		return errors.New("the file is empty")
	case starts(zipMagic) && has("data.pkl"), has(legacyCheckpointMagic):
		return fmt.Errorf("%w, not a safetensors file", ErrCheckpoint)
	case has("version https://git-lfs"):
		return errors.New("this is a Git LFS pointer, not the file itself: fetch that with `git lfs pull`")
	case starts(zipMagic), starts("\x1f\x8b"), starts("\x28\xb5\x2f\xfd"):
		return errors.New("this is a compressed archive, not a safetensors file: unpack it first")
	case len(head) <= lengthSize:
		return damaged("it is cut short: there are only %d bytes", len(head))
	case bytes.HasPrefix(head[lengthSize:], []byte(`{"`)) && bytes.IndexByte(head[:lengthSize], 0) >= 0, has(metadataKey):
		return damaged("it does not start with a header's length, of at most %d, and then the header", maxHeaderSize)
	}
	return errors.New("this is not a safetensors file")
}

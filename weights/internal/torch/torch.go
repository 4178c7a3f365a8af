// Package torch reads the zip archives that torch.save writes.
//
// gopickle runs the pickle's instructions. The classes that it may call are ours, and only
// record their arguments: gopickle's own allocate whatever size a file states.
package torch

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"
)

// ErrUnsupported marks a sound file that we cannot use. Any other error means damage.
var ErrUnsupported = errors.New("not a checkpoint that can be read")

// Checkpoint holds the leaves of the saved object under their paths of keys.
type Checkpoint struct {
	Views   map[string]*View
	Scalars map[string]string
	Folder  string // the archive's top folder, which torch.save names after the file
}

// View is a tensor as the file states it. Nothing says that it fits its storage.
type View struct {
	DType          string // by its name in safetensors
	Storage        []byte
	Offset         int // in elements, like the strides
	Shape, Strides []int
}

// GoString keeps the values out of gopickle's messages, which print a misplaced object whole.
func (*View) GoString() string { return "a tensor" }

// Read loads a checkpoint whose records unpack to at most budget bytes.
func Read(source *io.SectionReader, budget int64) (*Checkpoint, error) {
	records, err := openArchive(source, budget)
	if err != nil {
		return nil, err
	}
	program, err := records.read("data.pkl")
	if err != nil {
		return nil, err
	}
	root, err := unpickle(program, records)
	if errors.Is(err, ErrUnsupported) {
		return nil, fmt.Errorf("data.pkl: %w", err)
	} else if err != nil { // gopickle's messages hold the file's own bytes, of any length
		return nil, fmt.Errorf("data.pkl: %.200s", strings.Map(printable, err.Error()))
	}
	checkpoint, err := flatten(root, len(program))
	if err == nil {
		checkpoint.Folder = strings.TrimSuffix(records.folder, "/")
	}
	return checkpoint, err
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return unicode.ReplacementChar
}

func unpickle(program []byte, records *archive) (root any, err error) {
	if err := checkLengths(program); err != nil {
		return nil, err
	}
	defer func() {
		if cause := recover(); cause != nil { // gopickle indexes without checking
			err = fmt.Errorf("malformed instructions: %v", cause)
		}
	}()
	unpickler := pickle.NewUnpickler(bytes.NewReader(program))
	unpickler.FindClass = findClass
	unpickler.PersistentLoad = records.loadStorage
	return unpickler.Load()
}

// archive gives a checkpoint's records by their names within its top folder.
type archive struct {
	folder   string
	files    map[string]*zip.File
	storages map[string][]byte
	size     int64
	budget   int64
	hasCRCs  bool // torch.serialization.set_crc32_options can leave them all 0
}

func openArchive(source *io.SectionReader, budget int64) (*archive, error) {
	reader, err := zip.NewReader(source, source.Size())
	if err != nil {
		return nil, fmt.Errorf("it is cut short, or its zip directory is unreadable: %w", err)
	}
	a := &archive{files: map[string]*zip.File{}, storages: map[string][]byte{}, size: source.Size(), budget: budget}
	for _, file := range reader.File {
		a.files[file.Name] = file
		a.hasCRCs = a.hasCRCs || file.CRC32 != 0
		if path.Base(file.Name) == "data.pkl" {
			a.folder = strings.TrimSuffix(file.Name, "data.pkl")
		}
	}
	switch {
	case !a.has("data.pkl"):
		return nil, fmt.Errorf("%w: this zip archive has no data.pkl", ErrUnsupported)
	case a.has("constants.pkl"):
		return nil, fmt.Errorf("%w: this is a TorchScript program; save its state_dict() instead", ErrUnsupported)
	case a.has("byteorder"):
		if order, err := a.read("byteorder"); err != nil {
			return nil, err
		} else if string(order) != "little" {
			return nil, fmt.Errorf("%w: it was saved on a big-endian machine", ErrUnsupported)
		}
	}
	return a, nil
}

func (a *archive) has(name string) bool { return a.files[a.folder+name] != nil }

func (a *archive) read(name string) ([]byte, error) {
	file := a.files[a.folder+name]
	if file == nil {
		return nil, fmt.Errorf("record %q is missing", name)
	}
	size := file.UncompressedSize64
	if size > uint64(a.budget) || file.Method == zip.Store && size > uint64(a.size) {
		return nil, fmt.Errorf("record %q claims %d bytes, too many for a file of %d", name, size, a.size)
	}
	a.budget -= int64(size)
	reader, err := file.Open()
	if err != nil {
		return nil, fmt.Errorf("record %q: %w", name, err)
	}
	defer func() { _ = reader.Close() }()
	data := make([]byte, size)
	if _, err = io.ReadFull(reader, data); err == nil && a.hasCRCs {
		_, err = io.Copy(io.Discard, reader) // reaching the end verifies the record's CRC
	}
	if err != nil {
		return nil, fmt.Errorf("record %q: %w", name, err)
	}
	return data, nil
}

// storage is a record with the element type that the pickle gives it.
type storage struct {
	dtype dtype
	data  []byte
}

// GoString is as a View's.
func (*storage) GoString() string { return "a storage" }

// loadStorage resolves a persistent id: ("storage", class, key, device, elements).
func (a *archive) loadStorage(id any) (any, error) {
	fields, _ := id.(*types.Tuple)
	if fields == nil || fields.Len() < 5 || fields.Get(0) != "storage" {
		return nil, errors.New("a reference to a storage is malformed")
	}
	if class, unknown := fields.Get(1).(*opaque); unknown {
		return nil, fmt.Errorf("%w: it has tensors of type %q", ErrUnsupported, class.name)
	}
	element, isType := fields.Get(1).(dtype)
	key, isKey := fields.Get(2).(string)
	if !isType || !isKey {
		return nil, errors.New("a reference to a storage is malformed")
	}
	data, loaded := a.storages[key]
	if !loaded {
		var err error
		if data, err = a.read("data/" + key); err != nil {
			return nil, err
		}
		a.storages[key] = data
	}
	return &storage{element, data}, nil
}

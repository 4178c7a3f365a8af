package weights

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
)

var (
	// ErrDamaged marks a file that is cut short, contradicts itself or fails a checksum.
	ErrDamaged = errors.New("the file is damaged")
	// ErrCheckpoint marks a PyTorch checkpoint given in place of a safetensors file.
	ErrCheckpoint = errors.New("this is a PyTorch checkpoint")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// File is the content of a weights file.
type File struct {
	// Metadata is UTF-8 text. Keys that start with "container." are reserved.
	Metadata map[string]string
	Tensors  map[string]Tensor
	// ID is the ContentID that a file was written with. It is empty for a file from
	// another program, which has no checksums either. Write ignores it.
	ID string
	// SavedAs is the name, up to its last dot, that torch.save was given for a checkpoint.
	// It outlasts a renaming of the file. Other files have none, and Write ignores it.
	SavedAs string
}

// ContentID hashes the metadata and the tensors into 8 hexadecimal digits. It does
// not depend on whether they are stored plain or compressed.
func (f *File) ContentID() string {
	const pieceSize = 1 << 20
	hash := sha256.New()
	describe := func(format string, args ...any) { _, _ = fmt.Fprintf(hash, format, args...) }
	for _, key := range sortedKeys(f.Metadata) {
		describe("%d:%s=%d:%s\n", len(key), key, len(f.Metadata[key]), f.Metadata[key])
	}
	var pieces [][]byte
	for _, name := range sortedKeys(f.Tensors) {
		tensor := f.Tensors[name]
		describe("%d:%s %s %v\n", len(name), name, tensor.DType, tensor.Shape)
		pieces = slices.AppendSeq(pieces, slices.Chunk(tensor.Data, pieceSize))
	}
	sums := make([][sha256.Size]byte, len(pieces))
	forEach(len(pieces), func(i int) { sums[i] = sha256.Sum256(pieces[i]) })
	for i := range sums {
		hash.Write(sums[i][:])
	}
	return hex.EncodeToString(hash.Sum(nil)[:4])
}

// Float32 returns the named tensor's values, widened, and multiplied by their scales
// if they are FP8. If a shape is given, the tensor must have it.
func (f *File) Float32(name string, shape ...int) ([]float32, error) {
	tensor, found := f.Tensors[name]
	if !found {
		return nil, fmt.Errorf("tensor %q is missing", name)
	}
	if len(shape) > 0 && !slices.Equal(tensor.Shape, shape) {
		return nil, fmt.Errorf("tensor %q has shape %v, not %v", name, tensor.Shape, shape)
	}
	values, err := tensor.Float32()
	if err == nil && tensor.DType == E4M3 {
		err = f.applyScales(name, values)
	}
	if err != nil {
		return nil, inTensor(name, err)
	}
	return values, nil
}

func inTensor(name string, err error) error { return fmt.Errorf("tensor %q: %w", name, err) }

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

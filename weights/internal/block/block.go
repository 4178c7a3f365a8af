// Package block compresses a tensor's bytes in blocks that are independent of each other.
//
// A stored block is its own length, in 4 bytes, then its sections, then zeros if it would
// otherwise expand by more than MaxExpansion. A section is a method byte, the payload's
// length in 3 bytes, and the payload.
package block

import "encoding/binary"

const (
	// Size is the number of a tensor's bytes in each block but its last.
	Size = 128 << 10
	// MaxExpansion bounds decoded over stored bytes, and so the memory that a file can ask for.
	MaxExpansion = 64
	// PrefixSize is the size of a stored block's length.
	PrefixSize = 4

	sectionHeaderSize = 4
	maxWidth          = 8
	maxOverhead       = PrefixSize + maxWidth*sectionHeaderSize
)

// The methods of a section.
const (
	methodRaw byte = iota
	methodRepeat
	methodHuff0
	methodZstd
)

// Format says how a block is divided into sections.
type Format struct {
	// Zstd keeps the bytes in one section for zstd, which suits text. Otherwise there is
	// a section for each byte of the elements, for huff0.
	Zstd  bool
	Width int // of an element: 1, 2, 4 or 8 bytes
}

// MaxStoredSize bounds the stored blocks of a tensor of the given size.
func MaxStoredSize(size int64) int64 { return size + (size+Size-1)/Size*maxOverhead }

// StoredSize reads a block's length, and reports whether it can decode to size bytes.
func StoredSize(prefix [PrefixSize]byte, size int) (stored int, possible bool) {
	stored = int(binary.LittleEndian.Uint32(prefix[:]))
	return stored, stored >= minStoredSize(size) && stored <= size+maxOverhead
}

func minStoredSize(size int) int { return max(PrefixSize, (size+MaxExpansion-1)/MaxExpansion) }

// resize returns size bytes, in buffer if they fit.
func resize(buffer []byte, size int) []byte {
	if cap(buffer) < size {
		return make([]byte, size)
	}
	return buffer[:size]
}

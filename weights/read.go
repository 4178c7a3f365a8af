package weights

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/weights/internal/block"
)

// ReadHeader reads and verifies a file's header, and checks the file's length. It does
// not read the tensors, so it cannot vouch for them.
func ReadHeader(path string) (*Header, error) {
	return withFile(path, headerOf)
}

// ReadHeaderFrom is [ReadHeader] for a file that is the first size bytes of r.
func ReadHeaderFrom(r io.ReaderAt, size int64) (*Header, error) {
	return withSource(r, size, headerOf)
}

func headerOf(source *io.SectionReader) (*Header, error) {
	header, _, err := parseHeader(source)
	return header, err
}

// Read loads a safetensors file on all cores. If Write made it, every byte is verified.
func Read(path string) (*File, error) { return withFile(path, decodeFile) }

// ReadFrom is [Read] for a file that is the first size bytes of r. It calls r from
// several goroutines at once, and does not need it afterwards.
func ReadFrom(r io.ReaderAt, size int64) (*File, error) { return withSource(r, size, decodeFile) }

// piece is one block of a tensor, the unit of parallel work and of checksumming.
type piece struct {
	entry    *Entry
	values   []byte // in memory
	offset   int64  // in the file
	stored   int    // bytes in the file
	checksum uint32 // of those
}

func decodeFile(source *io.SectionReader) (*File, error) {
	header, dataStart, err := parseHeader(source)
	if err != nil {
		return nil, err
	}
	// Every block is found before anything is allocated on the header's word.
	located := make([][]piece, len(header.Tensors))
	for i := range header.Tensors {
		if located[i], err = locate(source, dataStart, &header.Tensors[i]); err != nil {
			return nil, err
		}
	}
	file := &File{Metadata: header.Metadata, Tensors: make(map[string]Tensor, len(header.Tensors)), ID: header.ID}
	var jobs []*piece
	for i, entry := range header.Tensors {
		data := allocate(int(entry.Bytes))
		file.Tensors[entry.Name] = Tensor{DType: entry.DType, Shape: entry.Shape, Data: data}
		for j := range located[i] {
			located[i][j].values = data[j*block.Size : min((j+1)*block.Size, len(data))]
			jobs = append(jobs, &located[i][j])
		}
	}
	err = runJobs(len(jobs), header.workerLimit(), func(reader *pieceReader, i int) error { return reader.read(source, jobs[i]) })
	if err != nil {
		return nil, err
	}
	for i, entry := range header.Tensors {
		if header.Version > 0 && combineChecksums(located[i]) != entry.checksum {
			return nil, damaged("tensor %q fails its checksum", entry.Name)
		}
	}
	return file, nil
}

// allocate returns bytes that are aligned for any element type.
func allocate(size int) []byte {
	return number.View[byte](spill.OnHeap[uint64](number.CeilDiv(size, 8)))[:size:size]
}

func (h *Header) workerLimit() int {
	var total int64
	for _, entry := range h.Tensors {
		total += entry.Bytes
	}
	return 1 + int(total/block.Size/blocksPerWorker)
}

// locate finds a tensor's blocks in the file.
func locate(source io.ReaderAt, dataStart int64, entry *Entry) ([]piece, error) {
	var pieces []piece
	offset := dataStart + entry.start
	end := offset + entry.StoredBytes
	left := entry.Bytes
	for ; left > 0 && offset < end; left -= block.Size {
		stored := int(min(left, block.Size))
		if entry.Coding != plain {
			var prefix [block.PrefixSize]byte
			if _, err := source.ReadAt(prefix[:], offset); err != nil && err != io.EOF {
				return nil, err
			}
			var possible bool
			if stored, possible = block.StoredSize(prefix, stored); !possible {
				break
			}
		}
		pieces = append(pieces, piece{entry: entry, offset: offset, stored: stored})
		offset += int64(stored)
	}
	if left > 0 || offset != end {
		return nil, damaged("tensor %q cannot match its checksum: its blocks do not add up to %s %v", entry.Name, entry.DType, entry.Shape)
	}
	return pieces, nil
}

// pieceReader holds one worker's buffers.
type pieceReader struct {
	stored  []byte
	decoder block.Decoder
}

func (r *pieceReader) read(source io.ReaderAt, p *piece) error {
	stored := p.values
	if p.entry.Coding != plain {
		r.stored = number.Resized(r.stored, p.stored)
		stored = r.stored
	}
	if _, err := source.ReadAt(stored, p.offset); errors.Is(err, io.EOF) {
		return damaged("it was cut short while being read")
	} else if err != nil {
		return err
	}
	p.checksum = checksum(stored)
	if p.entry.Coding != plain {
		if err := r.decoder.Decode(p.values, stored, p.entry.format()); err != nil {
			return damaged("tensor %q cannot match its checksum: %v", p.entry.Name, err)
		}
	}
	return nil
}

// combineChecksums gives a tensor's checksum: that of its blocks' checksums, which the
// cores compute apart.
func combineChecksums(pieces []piece) uint32 {
	sums := make([]byte, 0, 4*len(pieces))
	for _, p := range pieces {
		sums = binary.LittleEndian.AppendUint32(sums, p.checksum)
	}
	return checksum(sums)
}

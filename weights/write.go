package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/transducer/transducer/internal/wholefile"
	"github.com/transducer/transducer/weights/internal/block"
)

// Options say how a file is written. The zero value compresses it.
type Options struct {
	Plain bool // store ordinary tensors, which any safetensors reader can use
}

// Write stores f at path, using all cores, and returns its ContentID. Equal content gives
// equal bytes. The path holds its old file until the new one is whole and on disk, and
// keeps it after an error or a cancellation. Temporary files that killed writers have left
// in the same folder are removed.
func Write(ctx context.Context, path string, f *File, options Options) (id string, err error) {
	header, err := f.plan(options)
	if err == nil {
		err = wholefile.Replace(ctx, path, func(target *os.File) error { return encodeFile(ctx, target, f, header) })
	}
	if err != nil {
		return "", atPath(path, err)
	}
	return header.ID, nil
}

// WriteTo is [Write] to an empty target, which holds a part of the file after an error.
func WriteTo(ctx context.Context, target io.WriterAt, f *File, options Options) (id string, err error) {
	header, err := f.plan(options)
	if err != nil {
		return "", err
	}
	return header.ID, encodeFile(ctx, target, f, header)
}

// plan checks f and chooses each tensor's coding.
func (f *File) plan(options Options) (*Header, error) {
	if f == nil {
		return nil, errors.New("there is nothing to write")
	}
	for _, key := range sortedKeys(f.Metadata) {
		if strings.HasPrefix(key, sealPrefix) {
			return nil, fmt.Errorf("metadata key %q is reserved", key)
		}
		if !utf8.ValidString(key) || !utf8.ValidString(f.Metadata[key]) {
			return nil, fmt.Errorf("metadata %q is not valid UTF-8", key)
		}
	}
	header := &Header{Metadata: f.Metadata}
	for _, name := range sortedKeys(f.Tensors) {
		tensor := f.Tensors[name]
		if name == metadataKey || !utf8.ValidString(name) {
			return nil, fmt.Errorf("%q cannot be a tensor's name", name)
		}
		if err := tensor.check(); err != nil {
			return nil, inTensor(name, err)
		}
		header.Tensors = append(header.Tensors, Entry{
			Name: name, DType: tensor.DType, Shape: tensor.Shape, Coding: options.coding(tensor), Bytes: int64(len(tensor.Data)),
		})
	}
	header.ID = f.ContentID()
	return header, nil
}

func (o Options) coding(tensor Tensor) string {
	const smallestCoded = 256 // below this the code tables cost what they save
	switch {
	case o.Plain || len(tensor.Data) < smallestCoded:
		return plain
	case tensor.DType == U8 || tensor.DType == Bool:
		return zstd
	}
	return huff0
}

// encodeFile streams the blocks out as they are coded, so it never holds a compressed
// copy of the tensors. The header, which needs their sizes, goes last into room left for it.
func encodeFile(ctx context.Context, target io.WriterAt, f *File, header *Header) error {
	order := header.storageOrder()
	for _, entry := range order {
		entry.StoredBytes = entry.Bytes
		if entry.Coding != plain {
			entry.StoredBytes = block.MaxStoredSize(entry.Bytes)
		}
	}
	assignOffsets(order)
	room := len(header.seal(0))
	if room-lengthSize > maxHeaderSize {
		return fmt.Errorf("the metadata and names take %d bytes, more than the limit of %d", room, maxHeaderSize)
	}

	pieces := make([][]piece, len(order))
	var jobs []*piece
	for i, entry := range order {
		for values := range slices.Chunk(f.Tensors[entry.Name].Data, block.Size) {
			pieces[i] = append(pieces[i], piece{entry: entry, values: values})
		}
		for j := range pieces[i] {
			jobs = append(jobs, &pieces[i][j])
		}
	}
	space := newOrderedSpace(int64(room))
	err := runJobs(len(jobs), header.workerLimit(), func(encoder *block.Encoder, i int) error {
		p := jobs[i]
		stored, err := p.values, ctx.Err()
		if err == nil && p.entry.Coding != plain {
			stored, err = encoder.Encode(p.values, p.entry.format())
		}
		offset := space.claim(i, len(stored)) // even after an error: later jobs wait for this one
		if err == nil {
			p.stored, p.checksum = len(stored), checksum(stored)
			_, err = target.WriteAt(stored, offset)
		}
		return err
	})
	if err != nil {
		return err
	}

	for i, entry := range order {
		entry.StoredBytes, entry.checksum = 0, combineChecksums(pieces[i])
		for _, p := range pieces[i] {
			entry.StoredBytes += int64(p.stored)
		}
	}
	assignOffsets(order)
	_, err = target.WriteAt(header.seal(room), 0)
	return err
}

// storageOrder puts the widest stored types first, which aligns every tensor for
// readers that map the file.
func (h *Header) storageOrder() []*Entry {
	order := make([]*Entry, len(h.Tensors))
	for i := range h.Tensors {
		order[i] = &h.Tensors[i]
	}
	storedWidth := func(entry *Entry) int {
		if entry.Coding != plain {
			return 1
		}
		return entry.DType.width()
	}
	slices.SortStableFunc(order, func(a, b *Entry) int { return cmp.Compare(storedWidth(b), storedWidth(a)) })
	return order
}

func assignOffsets(order []*Entry) {
	var offset int64
	for _, entry := range order {
		entry.start = offset
		offset += entry.StoredBytes
	}
}

// orderedSpace hands out a file's bytes in the jobs' order, whichever finishes first.
type orderedSpace struct {
	turn *sync.Cond
	next int
	end  int64
}

func newOrderedSpace(start int64) *orderedSpace {
	return &orderedSpace{turn: sync.NewCond(new(sync.Mutex)), end: start}
}

func (s *orderedSpace) claim(job, size int) (offset int64) {
	s.turn.L.Lock()
	defer s.turn.L.Unlock()
	for s.next != job {
		s.turn.Wait()
	}
	offset = s.end
	s.next, s.end = job+1, offset+int64(size)
	s.turn.Broadcast()
	return offset
}

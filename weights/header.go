package weights

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Header describes a file without its values.
type Header struct {
	Metadata map[string]string
	Tensors  []Entry // sorted by name
	ID       string  // as in File
	Version  int     // of the container; 0 for a file from another program
	Size     int64   // of the whole file
}

// Entry describes one tensor of a file.
type Entry struct {
	Name        string
	DType       DType
	Shape       []int
	Coding      string // "plain", "huff0" or "zstd"
	Bytes       int64  // in memory
	StoredBytes int64  // in the file

	start    int64 // from the end of the header
	checksum uint32
}

const (
	lengthSize    = 8           // the header's length comes first
	maxHeaderSize = 100_000_000 // the limit of the safetensors format
	metadataKey   = "__metadata__"
)

// record is a tensor as safetensors describes it.
type record struct {
	DType   DType   `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// parseHeader reads and checks a file's header, and says where the data start.
func parseHeader(source *io.SectionReader) (header *Header, dataStart int64, err error) {
	head, err := readHead(source)
	if err != nil {
		return nil, 0, err
	}
	if !isSafetensors(head) {
		return nil, 0, identify(head)
	}
	dataStart = lengthSize + int64(binary.LittleEndian.Uint64(head))
	if dataStart > source.Size() {
		return nil, 0, damaged("it is cut short: the header needs %d bytes and there are %d", dataStart, source.Size())
	}
	// The buffer grows with the text that parses, never by the stated length.
	raw := bytes.NewBuffer(head[:lengthSize:lengthSize])
	header, err = decodeHeader(io.TeeReader(io.NewSectionReader(source, lengthSize, dataStart-lengthSize), raw))
	if err != nil {
		return nil, 0, damaged("header: %v", err)
	}
	header.Size = source.Size()
	if err := header.unseal(raw.Bytes()); err != nil {
		return nil, 0, err
	}
	return header, dataStart, header.checkLayout(dataStart)
}

func decodeHeader(text io.Reader) (*Header, error) {
	header := &Header{}
	decoder := json.NewDecoder(text)
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name, _ := token.(string)
		if seen[name] {
			return nil, fmt.Errorf("%q appears twice", name)
		}
		seen[name] = true
		if name == metadataKey {
			if err := decoder.Decode(&header.Metadata); err != nil {
				return nil, fmt.Errorf("the metadata are not an object of strings: %w", err)
			}
			continue
		}
		entry, err := decodeEntry(decoder, name)
		if err != nil {
			return nil, inTensor(name, err)
		}
		header.Tensors = append(header.Tensors, entry)
	}
	if _, err := decoder.Token(); err != nil {
		return nil, fmt.Errorf("the JSON does not end: %w", err)
	}
	if _, err := decoder.Token(); err != io.EOF {
		return nil, errors.New("the JSON ends before its stated length")
	}
	if header.Metadata == nil {
		header.Metadata = map[string]string{}
	}
	slices.SortFunc(header.Tensors, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return header, nil
}

func decodeEntry(decoder *json.Decoder, name string) (Entry, error) {
	var r record
	if err := decoder.Decode(&r); err != nil {
		return Entry{}, err
	}
	if r.Shape == nil || len(r.Offsets) != 2 {
		return Entry{}, errors.New("it needs a shape and two data_offsets")
	}
	size, err := byteSize(r.DType, r.Shape)
	if err != nil {
		return Entry{}, err
	}
	start, end := r.Offsets[0], r.Offsets[1]
	if start < 0 || end < start || end-start != int64(size) {
		return Entry{}, fmt.Errorf("%s %v takes %d bytes, but its data_offsets are %v", r.DType, r.Shape, size, r.Offsets)
	}
	return Entry{Name: name, DType: r.DType, Shape: r.Shape, Coding: plain, Bytes: end - start, StoredBytes: end - start, start: start}, nil
}

// checkLayout requires the tensors to cover the rest of the file exactly once.
func (h *Header) checkLayout(dataStart int64) error {
	var end int64
	for _, entry := range slices.SortedFunc(slices.Values(h.Tensors), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.StoredBytes, b.StoredBytes))
	}) {
		if entry.start != end {
			return damaged("tensor %q starts at offset %d, but the one before it ends at %d", entry.Name, entry.start, end)
		}
		end += entry.StoredBytes
	}
	switch present := h.Size - dataStart; {
	case end > present:
		return damaged("it is cut short: the tensors need %d bytes and there are %d", end, present)
	case end < present:
		return damaged("%d bytes follow the last tensor", present-end)
	}
	return nil
}

// encodeHeader returns a file's first bytes, padded with spaces to at least minSize
// and to a multiple of 8, so that the tensors are aligned.
func encodeHeader(metadata map[string]string, entries []Entry, minSize int) []byte {
	raw := append(make([]byte, lengthSize), `{"`+metadataKey+`":`...)
	raw = appendJSON(raw, metadata)
	for _, entry := range entries {
		r := record{entry.DType, append([]int{}, entry.Shape...), []int64{entry.start, entry.start + entry.StoredBytes}}
		if entry.Coding != plain {
			r.DType, r.Shape = U8, []int{int(entry.StoredBytes)}
		}
		raw = appendJSON(append(raw, ','), entry.Name)
		raw = appendJSON(append(raw, ':'), r)
	}
	raw = append(raw, '}')
	for len(raw) < minSize || len(raw)%8 != 0 {
		raw = append(raw, ' ')
	}
	binary.LittleEndian.PutUint64(raw, uint64(len(raw)-lengthSize))
	return raw
}

func appendJSON[T string | map[string]string | record](raw []byte, value T) []byte {
	text, _ := json.Marshal(value) // these types always marshal
	return append(raw, text...)
}

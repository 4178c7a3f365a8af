package weights

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"strconv"
	"strings"

	"github.com/transducer/transducer/weights/internal/block"
)

// The seal is the metadata that our container adds to safetensors. Any one of its keys
// makes a reader demand the others, so damage to a key cannot switch the checks off.
const (
	sealPrefix  = "container."
	versionKey  = sealPrefix + "version"
	checksumKey = sealPrefix + "checksum"
	idKey       = sealPrefix + "id"
	tensorsKey  = sealPrefix + "tensors"

	containerVersion = 1
	blankChecksum    = "00000000"
)

// The ways to store a tensor.
const (
	plain = "plain"
	huff0 = "huff0"
	zstd  = "zstd"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// seal encodes the header with its checksums, padded to at least minSize.
func (h *Header) seal(minSize int) []byte {
	descriptions := make([]string, len(h.Tensors))
	for i, entry := range h.Tensors {
		descriptions[i] = entry.describe()
	}
	metadata := map[string]string{
		versionKey:  strconv.Itoa(containerVersion),
		checksumKey: blankChecksum,
		idKey:       h.ID,
		tensorsKey:  strings.Join(descriptions, " "),
	}
	maps.Copy(metadata, h.Metadata)
	raw := encodeHeader(metadata, h.Tensors, minSize)
	copy(checksumField(raw), fmt.Sprintf("%08x", checksum(raw)))
	return raw
}

// unseal verifies the header's bytes if it is one of ours, and moves the seal out of the
// metadata and into the entries.
func (h *Header) unseal(raw []byte) error {
	seal := map[string]string{}
	for _, key := range []string{versionKey, checksumKey, idKey, tensorsKey} {
		if value, found := h.Metadata[key]; found {
			seal[key] = value
			delete(h.Metadata, key)
		}
	}
	if len(seal) == 0 {
		return nil
	}
	h.ID = seal[idKey]
	h.Version, _ = strconv.Atoi(seal[versionKey])
	if h.Version > containerVersion {
		return fmt.Errorf("the file has format version %d, newer than the %d that this program reads: update the program",
			h.Version, containerVersion)
	}
	field := checksumField(raw)
	stated := string(field)
	copy(field, blankChecksum)
	if stated != fmt.Sprintf("%08x", checksum(raw)) {
		return damaged("the header fails its checksum (was it changed by another program?)")
	}
	descriptions := strings.Fields(seal[tensorsKey])
	if h.Version < 1 || h.ID == "" || len(descriptions) != len(h.Tensors) {
		return damaged("the %s* metadata are incomplete", sealPrefix)
	}
	for i := range h.Tensors {
		if err := h.Tensors[i].restore(descriptions[i]); err != nil {
			return damaged("%v", inTensor(h.Tensors[i].Name, err))
		}
	}
	return nil
}

// checksumField finds the digits of the header's own checksum. The pattern cannot occur
// inside a JSON string, where quotes are escaped, except as the end of a longer key:
// the comma or brace before it rules that out.
func checksumField(raw []byte) []byte {
	for _, opener := range []string{"{", ","} {
		_, rest, found := bytes.Cut(raw, []byte(opener+`"`+checksumKey+`":"`))
		if found && len(rest) >= len(blankChecksum) {
			return rest[:len(blankChecksum)]
		}
	}
	return nil
}

// describe gives CHECKSUM for a plain tensor, or CHECKSUM:CODING:DTYPE:SIZE:SIZE… for a
// coded one, which safetensors sees as bytes.
func (e *Entry) describe() string {
	fields := []string{fmt.Sprintf("%08x", e.checksum)}
	if e.Coding != plain {
		fields = append(fields, e.Coding, string(e.DType))
		for _, size := range e.Shape {
			fields = append(fields, strconv.Itoa(size))
		}
	}
	return strings.Join(fields, ":")
}

// restore is the inverse of describe.
func (e *Entry) restore(description string) error {
	malformed := errors.New("its description in " + tensorsKey + " is malformed")
	fields := strings.Split(description, ":")
	sum, err := strconv.ParseUint(fields[0], 16, 32)
	if err != nil {
		return malformed
	}
	e.checksum = uint32(sum)
	if len(fields) == 1 {
		return nil
	}
	if len(fields) < 3 || fields[1] != huff0 && fields[1] != zstd {
		return malformed
	}
	e.Coding, e.DType, e.Shape = fields[1], DType(fields[2]), make([]int, len(fields)-3)
	for axis, field := range fields[3:] {
		if e.Shape[axis], err = strconv.Atoi(field); err != nil {
			return malformed
		}
	}
	size, err := byteSize(e.DType, e.Shape)
	if err != nil {
		return err
	}
	e.Bytes = int64(size)
	if e.Bytes/block.MaxExpansion > e.StoredBytes {
		return fmt.Errorf("%d stored bytes cannot hold %s %v", e.StoredBytes, e.DType, e.Shape)
	}
	return nil
}

// format says how the blocks of a coded tensor are compressed.
func (e *Entry) format() block.Format {
	return block.Format{Zstd: e.Coding == zstd, Width: e.DType.width()}
}

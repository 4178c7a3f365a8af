package block

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
)

var errSection = errors.New("a compressed section has the wrong length or an unknown method")

// Decoder holds one goroutine's buffers. The zero value is ready.
type Decoder struct {
	planes []byte
	huff0  huff0.Scratch
	zstd   *zstd.Decoder
}

// Decode fills values, 1 to Size bytes of whole elements, from a stored block.
func (d *Decoder) Decode(values, stored []byte, format Format) error {
	sections := stored[min(PrefixSize, len(stored)):]
	if format.Zstd || format.Width == 1 {
		_, err := d.decodeSection(slices.Clip(values), sections)
		return err
	}
	d.planes = resize(d.planes, len(values))
	for plane := range slices.Chunk(d.planes, len(values)/format.Width) {
		var err error
		if sections, err = d.decodeSection(plane, sections); err != nil {
			return err
		}
	}
	merge(values, d.planes, format.Width)
	return nil
}

// decodeSection fills out from the first section. Both libraries take out's capacity as
// their limit, so it must equal the length.
func (d *Decoder) decodeSection(out, sections []byte) (rest []byte, err error) {
	if len(sections) < sectionHeaderSize {
		return nil, errSection
	}
	method, length := sections[0], int(binary.LittleEndian.Uint32(sections)>>8)
	if sections = sections[sectionHeaderSize:]; length > len(sections) {
		return nil, errSection
	}
	payload, rest := sections[:length], sections[length:]
	var decoded []byte
	switch {
	case method == methodRaw:
		decoded = payload
	case method == methodRepeat && length == 1:
		for i := range out {
			out[i] = payload[0]
		}
		return rest, nil
	case method == methodHuff0:
		decoded, err = d.decodeHuff0(out, payload)
	case method == methodZstd:
		decoded, err = d.decodeZstd(out, payload)
	}
	if err != nil {
		return nil, fmt.Errorf("a compressed section does not decode: %w", err)
	}
	if len(decoded) != len(out) {
		return nil, errSection
	}
	copy(out, decoded) // free where they decoded in place
	return rest, nil
}

func (d *Decoder) decodeHuff0(out, payload []byte) ([]byte, error) {
	// The encoder declines less, and the library's four streams assume as much.
	const shortest = 12
	if len(out) < shortest {
		return nil, errSection
	}
	table, streams, err := huff0.ReadTable(payload, &d.huff0)
	if err != nil {
		return nil, err
	}
	return table.Decoder().Decompress4X(out[:0], streams)
}

func (d *Decoder) decodeZstd(out, payload []byte) (decoded []byte, err error) {
	if d.zstd == nil {
		d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(Size),
			zstd.WithDecodeAllCapLimit(true))
		if err != nil {
			return nil, err
		}
	}
	return d.zstd.DecodeAll(payload, out[:0])
}

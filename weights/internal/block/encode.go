package block

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/klauspost/compress/huff0"
	"github.com/klauspost/compress/zstd"
)

// Encoder holds one goroutine's buffers. The zero value is ready.
type Encoder struct {
	stored  []byte
	scratch []byte
	huff0   huff0.Scratch
	zstd    *zstd.Encoder
}

// Encode compresses 1 to Size bytes of whole elements. The result depends on them alone,
// and is valid until the next call.
func (e *Encoder) Encode(values []byte, format Format) ([]byte, error) {
	e.stored = resize(e.stored, len(values)+maxOverhead)[:PrefixSize]
	if format.Zstd {
		if err := e.addZstd(values); err != nil {
			return nil, err
		}
	} else {
		e.scratch = resize(e.scratch, len(values))
		split(e.scratch, values, format.Width)
		for plane := range slices.Chunk(e.scratch, len(values)/format.Width) {
			e.addPlane(plane)
		}
	}
	e.stored = append(e.stored, make([]byte, max(0, minStoredSize(len(values))-len(e.stored)))...)
	binary.LittleEndian.PutUint32(e.stored, uint32(len(e.stored)))
	return e.stored, nil
}

func (e *Encoder) addPlane(plane []byte) {
	e.huff0.Reuse = huff0.ReusePolicyNone
	e.huff0.WantLogLess = 6 // a gain below 1/64 is not worth the time to decode
	coded, _, err := huff0.Compress4X(plane, &e.huff0)
	switch {
	case err == nil:
		e.addSection(methodHuff0, coded)
	case errors.Is(err, huff0.ErrUseRLE):
		e.addSection(methodRepeat, plane[:1])
	default: // huff0 declines noise, and tables that it cannot describe
		e.addSection(methodRaw, plane)
	}
}

func (e *Encoder) addZstd(values []byte) (err error) {
	if e.zstd == nil {
		e.zstd, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(Size),
			zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		if err != nil {
			return err
		}
	}
	if e.scratch = e.zstd.EncodeAll(values, e.scratch[:0]); len(e.scratch) < len(values) {
		e.addSection(methodZstd, e.scratch)
	} else {
		e.addSection(methodRaw, values)
	}
	return nil
}

func (e *Encoder) addSection(method byte, payload []byte) {
	e.stored = binary.LittleEndian.AppendUint32(e.stored, uint32(len(payload))<<8|uint32(method))
	e.stored = append(e.stored, payload...)
}

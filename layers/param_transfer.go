package layers

import (
	"time"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/internal/spread"
	"github.com/transducer/transducer/kernels"
)

// pieceLen is about how many values are padded at once, so that the host never holds a second copy of a large table.
const pieceLen = 1 << 20

// upload writes values, and zeros for all padding, to a tensor laid out as the parameter is.
func (p *Param) upload(device kernels.Device, to kernels.Tensor, values []float32) error {
	if err := p.checkLen(len(values)); err != nil {
		return err
	}
	if to.Type == kernels.F32 {
		return uploadAs(p, device, to, values, func(to, from []float32) { copy(to, from) })
	}
	return uploadAs(p, device, to, values, func(to []number.BF16, from []float32) {
		for i, value := range from {
			to[i] = number.ToBF16(value)
		}
	})
}

func uploadAs[E any](p *Param, device kernels.Device, to kernels.Tensor, values []float32, store func(to []E, from []float32)) error {
	return eachPiece(to, func(first int, rows kernels.Tensor, padded []E) error {
		if isPadded(p.rows) {
			clear(padded)
		}
		p.eachHead(first, rows.Rows, func(host, device, size int) { store(padded[device:], values[host:host+size]) })
		return device.Write(rows.Buffer, rows.Offset, number.View[byte](padded))
	})
}

// download reads an F32 tensor that is laid out as the parameter is.
func (p *Param) download(device kernels.Device, from kernels.Tensor) ([]float32, error) {
	values := spill.OnHeap[float32](p.Len())
	return values, eachPiece(from, func(first int, rows kernels.Tensor, padded []float32) error {
		if err := device.Read(number.View[byte](padded), rows.Buffer, rows.Offset); err != nil {
			return err
		}
		p.eachHead(first, rows.Rows, func(host, device, size int) { copy(values[host:host+size], padded[device:]) })
		return nil
	})
}

// eachPiece gives move some rows of a tensor at a time, with one buffer for them that starts as zeros.
func eachPiece[E any](t kernels.Tensor, move func(first int, rows kernels.Tensor, buffer []E) error) error {
	most := min(max(pieceLen/max(t.Stride, 1), 1), t.Rows)
	buffer := make([]E, most*t.Stride)
	for first := 0; first < t.Rows; first += most {
		rows := t.SliceRows(first, min(most, t.Rows-first))
		if err := move(first, rows, buffer[:rows.Rows*t.Stride]); err != nil {
			return err
		}
	}
	return nil
}

// eachHead calls visit, on all cores, with where each head of some of the device's rows starts on the host, and among those rows.
func (p *Param) eachHead(first, count int, visit func(host, device, size int)) {
	hostStride, deviceStride := logical(p.cols), p.stride()
	spread.Ranges(count, time.Duration(count*deviceStride), func(from, end int) {
		p.rows.eachHead(func(hostRow, deviceRow, rows int) {
			for row := max(first+from, deviceRow); row < min(first+end, deviceRow+rows); row++ {
				p.cols.eachHead(func(hostCol, deviceCol, size int) {
					visit((hostRow+row-deviceRow)*hostStride+hostCol, (row-first)*deviceStride+deviceCol, size)
				})
			}
		})
	})
}

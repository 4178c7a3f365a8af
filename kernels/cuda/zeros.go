package cuda

import (
	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
)

// zeros returns working memory that holds zeros, and that the operation's kernels must leave so.
// That spares sums a pass that would clear them.
func (o *operation) zeros(bytes int) driver.Pointer {
	offset := o.zerosUsed
	o.reserveZeros(bytes)
	o.zerosUsed += number.RoundUp(bytes, allocationUnit)
	if o.err != nil {
		return 0
	}
	if o.recording != nil {
		o.recording.hold(o.blank)
	}
	return o.blank.address + driver.Pointer(offset)
}

// reserveZeros makes room for so many more. An operation that takes several parts would otherwise outgrow its own memory.
func (o *operation) reserveZeros(bytes int) {
	if bytes += o.zerosUsed; o.err != nil || o.blank != nil && o.blank.size >= bytes {
		return
	}
	grown, err := o.allocate(bytes)
	if err != nil {
		o.fail(err)
		return
	}
	o.retireBlank()
	if o.blank = grown; o.recording != nil {
		o.recording.blanks = append(o.recording.blanks, grown)
	} else {
		o.fail(o.context.Zero(grown.address, grown.size, o.stream))
	}
}

func (o *operation) retireBlank() {
	if o.blank != nil {
		o.outgrown, o.blank = append(o.outgrown, o.blank), nil
	}
}

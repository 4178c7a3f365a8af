package check

import (
	"fmt"

	"github.com/transducer/transducer/kernels"
)

// Pin checks the size of pinned memory.
func Pin(bytes int) error {
	const most = 1 << 30
	if bytes < 1 || bytes > most {
		return fmt.Errorf("%w: Pin takes from 1 to %d bytes, not %d", kernels.ErrInvalid, most, bytes)
	}
	return nil
}

// Send checks that each stretch lies in both the pinned memory and the buffer.
func Send(pinned []byte, dst kernels.Buffer, stretches [][2]int) error {
	for _, s := range stretches {
		if s[0] < 0 || s[1] < s[0] || s[1] > len(pinned) {
			return fmt.Errorf("%w: Send: the bytes from %d to %d are not among the %d that are pinned", kernels.ErrInvalid, s[0], s[1], len(pinned))
		}
		if err := Span(dst, s[0], s[1]-s[0]); err != nil {
			return err
		}
	}
	return nil
}

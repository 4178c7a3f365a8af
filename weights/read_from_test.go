package weights

import (
	"bytes"
	"errors"
	"io"
	"testing"
)

type readerAtFunc func(p []byte, offset int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }

func TestReadFromChecksAsReadDoes(t *testing.T) {
	for name, options := range bothForms {
		data := encode(t, sample(), options)
		size := int64(len(data))
		// io.ReaderAt allows EOF together with the last bytes.
		eager := readerAtFunc(func(p []byte, offset int64) (int, error) {
			n := copy(p, data[offset:])
			if offset+int64(n) == size {
				return n, io.EOF
			}
			return n, nil
		})
		if got, err := ReadFrom(eager, size); err != nil || !sameContent(got, sample()) || got.ID != sample().ContentID() {
			t.Errorf("%s: the content differs, or %v", name, err)
		}
		for _, wrong := range []int64{-1, 0, size - 1, size + 1} {
			if _, err := ReadFrom(bytes.NewReader(data), wrong); err == nil {
				t.Errorf("%s: %d bytes were read as %d", name, size, wrong)
			}
		}
		if _, err := ReadFrom(bytes.NewReader(data[:size-1]), size); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: a source shorter than its size gave %v", name, err)
		}
		data[size-1] ^= 1
		if _, err := ReadFrom(bytes.NewReader(data), size); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: a changed bit gave %v", name, err)
		}
	}
}

func TestAFailedReadIsNotDamage(t *testing.T) {
	data, outage := encode(t, sample(), Options{}), errors.New("the store is unreachable")
	for _, reachable := range []int{0, 600, len(data) - 1} {
		_, err := ReadFrom(readerAtFunc(func(p []byte, offset int64) (int, error) {
			if int(offset)+len(p) > reachable {
				return 0, outage
			}
			return copy(p, data[offset:]), nil
		}), int64(len(data)))
		if !errors.Is(err, outage) || errors.Is(err, ErrDamaged) {
			t.Errorf("after %d bytes: %v", reachable, err)
		}
	}
}

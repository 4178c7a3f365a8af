//go:build unix

package vec

import (
	"os"
	"runtime/debug"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// fenced returns memory that ends where an unreadable page starts.
func fenced(t *testing.T) []float32 {
	size := 8 * os.Getpagesize()
	memory, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		t.Cleanup(func() { _ = unix.Munmap(memory) })
		err = unix.Mprotect(memory[size:], unix.PROT_NONE)
	}
	if err != nil {
		t.Fatal(err)
	}
	return unsafe.Slice((*float32)(unsafe.Pointer(&memory[0])), size/4)
}

func TestNothingPastTheEndIsTouched(t *testing.T) {
	memory, panels := fenced(t), fenced(t)
	last := func(n int) []float32 { return memory[len(memory)-n:] }
	onEachPath(t, func(t *testing.T) {
		var n int
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if fault := recover(); fault != nil {
				t.Errorf("at length %d: %v", n, fault)
			}
		}()
		for n = 1; n < 140; n++ {
			x := last(n)
			Combine(x, x, x, 0, 0)
			Max(x)
			FindAtLeast(x, infinity)
			Select(make([]float32, n+Lanes), x, append(slices.Repeat([]int32{-1}, n), make([]int32, Lanes)...), 0)
			DotRows([]int32{0}, last(1), last(1), x, x, n)
			SumRows([]int32{0}, last(1), x, x, n)

			rows, depth := 1+n%9, 1+n%11
			b, c := Matrix{last(depth * n), n}, Matrix{last(rows * n), n}
			Transpose(Matrix{b.Data, depth}, b, depth, n)
			size := (n + PanelCols - 1) / PanelCols * PanelCols * depth
			packed := Pack(panels[len(panels)-size:], b, depth, n)
			Multiply(Product{Rows: rows, Cols: n, Depth: depth, A: Matrix{last(rows * depth), depth}, B: packed, Addend: c, C: c})
		}
	})
}

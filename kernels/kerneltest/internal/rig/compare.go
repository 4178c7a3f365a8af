package rig

import (
	"bytes"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// Of a tensor with more elements, sampled rows are checked.
const MostComparedElements = 12 << 20

// Expect checks the live rows of t. The rows of want repeat, as those of a tall input do.
func (r *Rig) Expect(name string, t kernels.Tensor, live int, want reference.Matrix, bound float64) {
	rows := reference.FirstRows(live)
	if live*want.Cols > MostComparedElements {
		rows = SampleRows(live, 256)
	}
	r.Compare(name, t, rows, want.Cols, bound, func(index int) []float64 { return want.Row(rows[index]) })
}

// ExpectRows checks some rows of t, in rising order, against the rows of want.
// The padding of heads must be exactly zero.
func (r *Rig) ExpectRows(name string, t kernels.Tensor, rows []int, heads kernels.Heads, want reference.Matrix, bound float64) {
	want = Spread(want, heads, 0)
	r.Compare(name, t, rows, want.Cols, bound, want.Row)
	if heads.Size == heads.Stride {
		return
	}
	var wrong Damage
	r.scan(t, rows, func(index int, got []float64) {
		for col, value := range got {
			if col%heads.Stride >= heads.Size && value != 0 {
				wrong.Add(rows[index], col, value, 0)
			}
		}
	})
	if wrong.Count > 0 {
		r.Failf("%s %v: the padding of heads is not zero: %v", name, t, &wrong)
	}
}

// ExpectSum checks that gradient was added to start.
func (r *Rig) ExpectSum(name string, t kernels.Tensor, start, gradient reference.Matrix, bound float64) {
	const f32Rounding = 0x1p-20 // a few roundings of the sum, for where the gradient vanishes
	sum := reference.Add(reference.Exact, start, gradient)
	r.Expect(name, t, start.Rows, sum, max(bound, f32Rounding*start.Largest()))
}

func (r *Rig) Compare(name string, t kernels.Tensor, rows []int, cols int, bound float64, wantRow func(index int) []float64) {
	var wrong Damage
	r.scan(t.SliceCols(0, cols), rows, func(index int, got []float64) {
		for col, want := range wantRow(index) {
			if got[col] != want && !(math.Abs(got[col]-want) <= bound) {
				wrong.Add(rows[index], col, got[col], want)
			}
		}
	})
	if wrong.Count > 0 {
		r.Failf("%s %v, stride %d: error %.3g, bound %.3g; of %d×%d checked, %v", name, t, t.Stride, wrong.Worst, bound, len(rows), cols, &wrong)
	}
}

// scan reads rows of t from the device, each run of neighbours at once.
func (r *Rig) scan(t kernels.Tensor, rows []int, visit func(index int, values []float64)) {
	values, width := make([]float64, t.Cols), t.Type.Size()
	for start, end := 0, 0; start < len(rows) && t.Cols > 0; start = end {
		for end < len(rows) && rows[end]-rows[start] == end-start {
			end++
		}
		run := t.SliceRows(rows[start], end-start)
		data := r.Read(run.Buffer, run.Offset, run.Bytes())
		for row := 0; row < run.Rows && !r.Stopped; row++ {
			for col := range values {
				values[col] = decode(t.Type, data[(row*t.Stride+col)*width:])
			}
			visit(start+row, values)
		}
	}
}

func (r *Rig) Download(t kernels.Tensor, rows []int) reference.Matrix {
	got := reference.New(len(rows), t.Cols)
	r.scan(t, rows, func(index int, values []float64) { copy(got.Row(index), values) })
	return got
}

// SampleRows spreads count rows evenly, from the first to the last.
func SampleRows(rows, count int) []int {
	sample := reference.FirstRows(min(rows, count))
	for i := 1; i < len(sample); i++ {
		sample[i] = i * (rows - 1) / (len(sample) - 1)
	}
	return sample
}

// Damage sums up wrong elements, so that one run tells where a kernel went astray.
type Damage struct {
	Count, nans, zeros int
	Worst              float64
	rows, cols         map[int]bool
	examples           []string
}

func (d *Damage) Add(row, col int, got, want float64) {
	if d.Count == 0 {
		d.rows, d.cols = map[int]bool{}, map[int]bool{}
	}
	d.Count++
	d.rows[row], d.cols[col] = true, true
	if got == 0 {
		d.zeros++
	}
	if math.IsNaN(got) {
		d.nans++
	} else if miss := math.Abs(got - want); miss > d.Worst {
		d.Worst = miss
	}
	if slices.Contains([]int{1, 2, 3, 100, 10000}, d.Count) {
		d.examples = append(d.examples, fmt.Sprintf("[%d,%d] %.8g≠%.8g", row, col, got, want))
	}
}

func (d *Damage) String() string {
	return fmt.Sprintf("%d wrong (%d NaN, %d zero)\n  rows %s; columns %s\n  got≠want: %s",
		d.Count, d.nans, d.zeros, ranges(d.rows), ranges(d.cols), strings.Join(d.examples, "  "))
}

func ranges(set map[int]bool) string {
	const shown = 6
	var runs []string
	for _, first := range slices.Sorted(maps.Keys(set)) {
		if set[first-1] {
			continue
		}
		last := first
		for set[last+1] {
			last++
		}
		if last == first {
			runs = append(runs, fmt.Sprint(first))
		} else {
			runs = append(runs, fmt.Sprintf("%d..%d", first, last))
		}
	}
	if len(runs) > shown+1 {
		runs = append(runs[:shown], fmt.Sprintf("… %s (%d in all)", runs[len(runs)-1], len(set)))
	}
	return strings.Join(runs, " ")
}

// ExpectSameBits repeats an operation that has just run, each time from the same start.
func (r *Rig) ExpectSameBits(operation func() error) {
	const runs = 30
	first := map[kernels.Buffer][]byte{}
	for buffer, home := range r.Regions {
		if len(home.Outputs) > 0 {
			first[buffer] = r.Read(buffer, 0, len(home.Image))
		}
	}
	for run := 2; run <= runs && len(r.Failures) == 0; run++ {
		for buffer := range first {
			r.OK(r.Device.Write(buffer, 0, r.Regions[buffer].Image))
		}
		r.OK(operation())
		for buffer, want := range first {
			if got := r.Read(buffer, 0, len(want)); !r.Stopped && !bytes.Equal(got, want) {
				r.Failf("%s: run %d wrote other bits than the first", r.Regions[buffer].Name, run)
			}
		}
	}
}

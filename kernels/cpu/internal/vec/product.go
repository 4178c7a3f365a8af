package vec

// The shape of the tile of a product that stays in registers.
const (
	StripRows = 6
	PanelCols = 16
)

// Matrix is a row-major view of floats.
type Matrix struct {
	Data   []float32
	Stride int
}

// From is the view that starts at an element of m.
func (m Matrix) From(row, col int) Matrix { return Matrix{m.Data[row*m.Stride+col:], m.Stride} }

// Row is the start of row i.
func (m Matrix) Row(i, cols int) []float32 { return m.Data[i*m.Stride:][:cols] }

// Panels is the right operand of a product, cut into panels of PanelCols columns
// that are each contiguous. The columns that fill the last panel are zero.
type Panels struct {
	data []float32
	size int // of one panel
}

// From skips the first rows of p.
func (p Panels) From(row int) Panels { return Panels{p.data[row*PanelCols:], p.size} }

// FromPanel skips the first panels of p.
func (p Panels) FromPanel(panel int) Panels { return Panels{p.data[panel*p.size:], p.size} }

func newPanels(memory []float32, depth, cols int) Panels {
	size := depth * PanelCols
	return Panels{memory[:(cols+PanelCols-1)/PanelCols*size], size}
}

func packGo(memory []float32, b Matrix, depth, cols int) Panels {
	p := newPanels(memory, depth, cols)
	for k := range depth {
		for col := 0; col < cols; col += PanelCols {
			out := p.data[col*depth+k*PanelCols:][:PanelCols]
			clear(out[copy(out, b.Row(k, cols)[col:]):])
		}
	}
	return p
}

// PackTransposed lays out the transpose of b[cols, depth] in memory.
func PackTransposed(memory []float32, b Matrix, depth, cols int) Panels {
	p := newPanels(memory, depth, cols)
	clear(p.data[cols/PanelCols*p.size:])
	for col := 0; col < cols; col += PanelCols {
		Transpose(Matrix{p.data[col*depth:], PanelCols}, b.From(col, 0), min(PanelCols, cols-col), depth)
	}
	return p
}

// Product is C[Rows, Cols] = A[Rows, Depth]·B + Addend, with Depth at least 1. An
// element's bits do not depend on where in C it lies.
type Product struct {
	Rows, Cols, Depth int
	A                 Matrix
	TransposedA       bool // A is stored as [Depth, Rows]
	B                 Panels
	Addend            Matrix // optional; may be C, or one row with stride 0
	C                 Matrix
}

// steps are the distances in A from one row, and from one term, to the next.
func (p *Product) steps() (row, term int) {
	if p.TransposedA {
		return 1, p.A.Stride
	}
	return p.A.Stride, 1
}

var (
	// Multiply computes a Product.
	Multiply = multiplyGo
	// Pack lays out b[depth, cols] in memory. Neither dimension is 0.
	Pack = packGo
	// Transpose writes src[rows, cols] to dst[cols, rows].
	Transpose = transposeGo
)

func multiplyGo(p Product) {
	rowStep, termStep := p.steps()
	for i := range p.Rows {
		for col := 0; col < p.Cols; col += Lanes {
			b := p.B.data[col/PanelCols*p.B.size+col%PanelCols:]
			sums := eightDots(p.A.Data[i*rowStep:], termStep, b, p.Depth)
			tile := sums[:min(Lanes, p.Cols-col)]
			if p.Addend.Data != nil {
				addGo(tile, tile, p.Addend.Data[i*p.Addend.Stride+col:])
			}
			copy(p.C.Row(i, p.Cols)[col:], tile)
		}
	}
}

// eightDots keeps its sums in variables, since the compiler puts no array in registers.
func eightDots(a []float32, step int, panel []float32, depth int) [Lanes]float32 {
	var s0, s1, s2, s3, s4, s5, s6, s7 float32
	for k := range depth {
		x, b := a[k*step], (*[Lanes]float32)(panel[k*PanelCols:])
		s0, s1, s2, s3 = s0+x*b[0], s1+x*b[1], s2+x*b[2], s3+x*b[3]
		s4, s5, s6, s7 = s4+x*b[4], s5+x*b[5], s6+x*b[6], s7+x*b[7]
	}
	return [Lanes]float32{s0, s1, s2, s3, s4, s5, s6, s7}
}

func transposeGo(dst, src Matrix, rows, cols int) {
	for j := range cols {
		out := dst.Row(j, rows)
		for i := range out {
			out[i] = src.Data[i*src.Stride+j]
		}
	}
}

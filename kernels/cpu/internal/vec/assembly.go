//go:build !noasm && (amd64 || arm64)

package vec

// The assembly under Multiply, Pack and Transpose.
var (
	// strips is indexed by the number of rows.
	strips        [StripRows + 1]func(c, addend, a, b *float32, cStride, addendStride, rowStep, termStep, panelSize, cols, depth int)
	packPanels    func(dst, src *float32, srcStride, depth, cols int)
	transposeBand func(dst, src *float32, dstStride, srcStride, cols int)
)

func useAssemblyProducts() {
	Multiply, Pack, Transpose = multiplyByStrips, packByRows, transposeByBands
}

// mustHold stops a wrong shape from reaching assembly, which checks no bounds.
func (m Matrix) mustHold(rows, cols int) { _ = m.Data[(rows-1)*m.Stride+cols-1] }

func multiplyByStrips(p Product) {
	if p.Rows == 0 || p.Cols == 0 {
		return
	}
	rowStep, termStep := p.steps()
	_ = p.A.Data[(p.Rows-1)*rowStep+(p.Depth-1)*termStep]
	_ = p.B.data[(p.Cols-1)/PanelCols*p.B.size+p.Depth*PanelCols-1]
	p.C.mustHold(p.Rows, p.Cols)
	for i := 0; i < p.Rows; i += StripRows {
		var addend *float32
		if p.Addend.Data != nil {
			p.Addend.mustHold(p.Rows, p.Cols)
			addend = &p.Addend.Data[i*p.Addend.Stride]
		}
		strips[min(StripRows, p.Rows-i)](&p.C.Data[i*p.C.Stride], addend, &p.A.Data[i*rowStep], &p.B.data[0],
			p.C.Stride, p.Addend.Stride, rowStep, termStep, p.B.size, p.Cols, p.Depth)
	}
}

func packByRows(memory []float32, b Matrix, depth, cols int) Panels {
	p := newPanels(memory, depth, cols)
	b.mustHold(depth, cols)
	packPanels(&p.data[0], &b.Data[0], b.Stride, depth, cols)
	return p
}

func transposeByBands(dst, src Matrix, rows, cols int) {
	if rows < Lanes || cols < Lanes {
		transposeGo(dst, src, rows, cols)
		return
	}
	src.mustHold(rows, cols)
	dst.mustHold(cols, rows)
	for i := 0; i < rows; i += Lanes {
		first := min(i, rows-Lanes) // the last band overlaps the one before it
		transposeBand(&dst.Data[first], &src.Data[first*src.Stride], dst.Stride, src.Stride, cols)
	}
}

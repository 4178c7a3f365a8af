//go:build !noasm

package vec

import "golang.org/x/sys/cpu"

func init() {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return
	}
	Name = "AVX2"
	Add, Mul, Scale, Combine = addAVX2, mulAVX2, scaleAVX2, combineAVX2
	InverseRoot, Select, Dropout = inverseRootAVX2, selectAVX2, dropoutAVX2
	Sum, Dot, Max = sumAVX2, dotAVX2, maxAVX2
	FindAtLeast, CountAtLeast = findAtLeastAVX2, countAtLeastAVX2
	Exp, SiLU, SiLUBackward, SiLUBoth = expAVX2, siluAVX2, siluBackwardAVX2, siluBothAVX2
	AdamW, DotRows, SumRows = adamWAVX2, dotRowsAVX2, sumRowsAVX2
	Multiply, Pack, Transpose, Prefetch = multiplyAVX2, packAVX2, transposeAVX2, prefetchAVX2
}

// stripsAVX2 is indexed by the number of rows.
var stripsAVX2 = [StripRows + 1]func(c, addend, a, b *float32, cStride, addendStride, rowStep, termStep, panelSize, cols, depth int){
	1: strip1AVX2, 2: strip2AVX2, 3: strip3AVX2, 4: strip4AVX2, 5: strip5AVX2, 6: strip6AVX2,
}

// mustHold stops a wrong shape from reaching assembly, which checks no bounds.
func (m Matrix) mustHold(rows, cols int) { _ = m.Data[(rows-1)*m.Stride+cols-1] }

func multiplyAVX2(p Product) {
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
		stripsAVX2[min(StripRows, p.Rows-i)](&p.C.Data[i*p.C.Stride], addend, &p.A.Data[i*rowStep], &p.B.data[0],
			p.C.Stride, p.Addend.Stride, rowStep, termStep, p.B.size, p.Cols, p.Depth)
	}
}

func packAVX2(memory []float32, b Matrix, depth, cols int) Panels {
	p := newPanels(memory, depth, cols)
	b.mustHold(depth, cols)
	packPanelsAVX2(&p.data[0], &b.Data[0], b.Stride, depth, cols)
	return p
}

func transposeAVX2(dst, src Matrix, rows, cols int) {
	if rows < Lanes || cols < Lanes {
		transposeGo(dst, src, rows, cols)
		return
	}
	src.mustHold(rows, cols)
	dst.mustHold(cols, rows)
	for i := 0; i < rows; i += Lanes {
		first := min(i, rows-Lanes) // the last band overlaps the one before it
		transposeBandAVX2(&dst.Data[first], &src.Data[first*src.Stride], dst.Stride, src.Stride, cols)
	}
}

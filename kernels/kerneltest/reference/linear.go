package reference

import "math"

// Product returns A[M,K]·B[N,K]ᵀ.
func Product(a, b Matrix) Matrix {
	c := New(a.Rows, b.Rows)
	parallel(a.Rows, func(row int) {
		for col := range b.Rows {
			c.Row(row)[col] = dot(a.Row(row), b.Row(col))
		}
	})
	return c
}

// Epilogue is what follows a product. Every part is optional.
type Epilogue struct {
	Bias     Matrix // [1, N]
	SiLU     bool
	Residual Matrix
}

// Activated is the result of an Epilogue.
type Activated struct{ Pre, Out Matrix }

// Apply returns Pre = product + Bias and Out = act(Pre) + Residual.
func (e Epilogue) Apply(round Rounding, product Matrix) Activated {
	pre := product.Map(round)
	if e.Bias.Present() {
		pre = Add(round, pre, e.Bias)
	}
	out := pre
	if e.SiLU {
		out = out.Map(func(z float64) float64 { return round(silu(z)) })
	}
	if e.Residual.Present() {
		out = Add(round, out, e.Residual)
	}
	return Activated{pre, out}
}

// Add returns a + b. The rows of b repeat if it is shorter.
func Add(round Rounding, a, b Matrix) Matrix {
	return Generate(a.Rows, a.Cols, func(row, col int) float64 { return round(a.At(row, col) + b.At(row, col)) })
}

// SiLUBackward returns dOut ∘ silu′(pre).
func SiLUBackward(round Rounding, pre, dOut Matrix) Matrix {
	return Generate(pre.Rows, pre.Cols, func(row, col int) float64 {
		return round(dOut.At(row, col) * siluSlope(pre.At(row, col)))
	})
}

// ColumnSum returns the sum of the rows of x.
func ColumnSum(x Matrix) Matrix {
	sum := New(1, x.Cols)
	for row := range x.Rows {
		addScaled(sum.Data, 1, x.Row(row))
	}
	return sum
}

func logistic(z float64) float64 { return 1 / (1 + math.Exp(-z)) }

func silu(z float64) float64 { return z * logistic(z) }

func siluSlope(z float64) float64 {
	sigma := logistic(z)
	return sigma * (1 + z*(1-sigma))
}

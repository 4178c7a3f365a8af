package reference

// Lookup picks one row of a table for each token. Ids outside the table read as zeros.
type Lookup struct {
	Table Matrix
	IDs   []int
}

// Embed is dropout(Scale × Items + Positions). Positions is optional.
type Embed struct {
	Items, Positions Lookup
	Scale            float64
	Dropout          Dropout
}

// Forward returns the output.
func (e Embed) Forward(round Rounding) Matrix {
	out := e.Items.gather().Map(func(value float64) float64 { return round(e.Scale * value) })
	if e.Positions.Table.Present() {
		out = Add(round, out, e.Positions.gather())
	}
	return e.Dropout.apply(round, out)
}

// Backward returns the gradients of the two tables.
func (e Embed) Backward(dOut Matrix) (dItems, dPositions Matrix) {
	dSum := e.Dropout.apply(Exact, dOut)
	return e.Items.scatter(e.Scale, dSum), e.Positions.scatter(1, dSum)
}

func (l Lookup) gather() Matrix {
	out := New(len(l.IDs), l.Table.Cols)
	for token, id := range l.IDs {
		if l.Table.holds(id) {
			copy(out.Row(token), l.Table.Row(id))
		}
	}
	return out
}

func (l Lookup) scatter(scale float64, dRows Matrix) Matrix {
	dTable := New(l.Table.Rows, l.Table.Cols)
	for token, id := range l.IDs {
		if l.Table.holds(id) {
			addScaled(dTable.Row(id), scale, dRows.Row(token))
		}
	}
	return dTable
}

func (m Matrix) holds(id int) bool { return id >= 0 && id < m.Rows }

package kernels

// These operations train a table of any size at a cost that depends only on the
// rows in use. ClaimRows numbers those rows, and GatherRows makes a compact table of them for
// the other operations to read. That table's gradient, with the ids, is a SparseRows.

// RowSet lists distinct rows of a table. With Buckets and Count zero, it is empty.
type RowSet struct {
	IDs   Tensor // I32 [1, R]
	Count Tensor // I32 [1, 1]: how many there are
	// Buckets is I32 [1, n], for a power of two n ≥ 4R: a hash table in the device's own format.
	Buckets Tensor
}

// ClaimRows adds the ids that it lacks to the end of Set, in any order, and writes where each id
// is in Set.IDs. An id outside the table, or one for which there is no room, has the place −1.
type ClaimRows struct {
	Set       RowSet
	TableRows int
	IDs       Tensor // I32 [T, C]
	Places    Tensor // I32 [T, C]
	Live      Tensor
}

// GatherRows sets Out[i] = Table[IDs[i]], or zeros for an id outside the table.
type GatherRows struct {
	Table Tensor // F32 [V, D]
	IDs   Tensor // I32 [1, R]
	Out   Tensor // float [R, D]
	Live  Tensor
}

// SparseRows is a table that is zero but for some rows.
type SparseRows struct {
	IDs    Tensor // I32 [1, R]: distinct, unless they are ignored
	Values Tensor // F32 [R, D]
	Live   Tensor
	Least  int // a row with an id below this counts as zero; not negative
	// Factors is optional, and not for AddRows. A row that it holds is zero in Values.
	Factors Factors
}

// Factors is memory in which a device with [Info.FactorsRows] keeps rows of a table's gradient as a few numbers each. In
// a large catalogue most rows are one token's negative, so their gradient is a sum of that token's query and the row itself.
// [SampledSoftmaxBackward] writes them, and [ClipGradients] and [RowAdagrad] read them. The last, or [ExpandRows], empties it.
type Factors struct {
	Weights Tensor // F32 [1, 4R], zero when empty. To scale them is to scale their rows.
	Tokens  Tensor // I32 [1, R]
	Queries Tensor // float [T, D]: a copy of those of the SampledSoftmaxBackward, which the caller keeps
}

// ExpandRows moves the rows of Rows.Factors into Rows.Values.
type ExpandRows struct {
	Rows  SparseRows
	Table Tensor // float [R, D]: that of the SampledSoftmaxBackward
}

// AddRows adds Rows to Table, but for ids outside it.
type AddRows struct {
	Rows  SparseRows
	Table Tensor // F32 [V, D]
}

// RowAdagrad takes a step of Adagrad with one sum of squares a row, and zeroes the values and factors of Grads.
// For each row g of Grads whose id i is in the table,
//
//	Squares[i] += mean(g²);  Table[i] −= Rate × g / (√Squares[i] + Eps)
type RowAdagrad struct {
	Table     Tensor // F32 [V, D]
	Squares   Tensor // F32 [1, V]
	Grads     SparseRows
	Rate, Eps float32 // Eps is positive
}

// DrawRows fills a table with picks from Pool, with replacement. A pick depends on Key,
// the row and the column, and is the same on every device.
type DrawRows struct {
	Pool  Tensor // F32 [1, n], n ≥ 1
	Key   int64
	Table Tensor // F32 [V, D]
}

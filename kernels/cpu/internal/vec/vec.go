// Package vec holds the vector routines of the CPU back end. Each is a variable
// that starts as its plain Go twin, and is replaced at start with what the
// processor runs fastest.
//
// The first slice of a routine sets the length, and the others must be at least
// as long: assembly does not check. A destination may be one of the sources.
package vec

//go:generate go -C _gen run . avx2
//go:generate go -C _gen run . avx512
//go:generate go -C _gen run . neon

// Lanes is the length whose multiples need no slow partial load or store.
const Lanes = 8

// Routines on lists.
var (
	// Add sets dst = x + y.
	Add = addGo
	// Mul sets dst = x ∘ y.
	Mul = mulGo
	// Scale sets dst = a × x.
	Scale = scaleGo
	// Combine sets dst = a × x + b × y.
	Combine = combineGo
	// InverseRoot sets dst = 1 / max(√x, least).
	InverseRoot = inverseRootGo
	// Select sets dst = x + shift where keep is −1, and 0 where it is 0. It reads
	// only the kept elements of x, which may end after the last of them.
	Select = selectGo
	// Dropout sets dst[j] = scale × x[j] where keyed.Draw(row, j) ≥ threshold, and 0 elsewhere.
	Dropout = dropoutGo

	// Sum adds the elements of x.
	Sum = sumGo
	// Dot adds the elements of x ∘ y.
	Dot = dotGo
	// Max is the largest element that is not NaN, or −∞.
	Max = maxGo
	// FindAtLeast is the index of the first element ≥ least, or len(x).
	FindAtLeast = findAtLeastGo
	// CountAtLeast counts the elements ≥ least.
	CountAtLeast = countAtLeastGo

	// Exp sets dst = exp(x + shift).
	Exp = expGo
	// SiLU sets dst = outer × silu(inner × x).
	SiLU = siluGo
	// SiLUBackward sets dst = grad ∘ silu′(x).
	SiLUBackward = siluBackwardGo
	// SiLUBoth replaces x with what SiLU makes of it, and multiplies grad by that function's derivative.
	SiLUBoth = siluBothGo

	// AdamW updates the weights and both moments, and zeroes grads. With the new moments,
	// weight = decay × weight − rate × mean / (√variance + eps).
	AdamW = adamWGo

	// Prefetch starts to bring x into the cache. Go has no way to, so the twin does nothing.
	Prefetch = func(x []float32) {}
)

// Routines on the rows of a table that ids pick. Every id must lie in the table.
var (
	// DotRows sets dots[j] = x·row and squares[j] = row·row, for row ids[j].
	DotRows = dotRowsGo
	// SumRows sets dst to the sum of weights[j] × row ids[j].
	SumRows = sumRowsGo
)

package rig

// Family is the cases of some related operations.
type Family struct {
	Operations []Operation
	// Deterministic, if set, lists the cases whose parallel sums must give the same bits in every run.
	Deterministic func(*List)
}

// Operation names a list of cases. The name also seeds their random shapes.
type Operation struct {
	Name  string
	Cases func(*List)
}

// Timed is one pass of a kernel benchmark, as kerneltest.Kernel describes it.
type Timed struct {
	Case, Pass, Work string
	FLOPs            float64
	Run              func(*Rig)
}

package reference_test

import (
	"fmt"

	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

// One reference gives the exact result, and what a plain computation in bf16 would.
func ExampleAdd() {
	a, b := reference.Matrix{Rows: 1, Cols: 1, Data: []float64{256}}, reference.Matrix{Rows: 1, Cols: 1, Data: []float64{1}}
	fmt.Println(reference.Add(reference.Exact, a, b).Data, reference.Add(reference.BF16, a, b).Data)
	// Output: [257] [256]
}

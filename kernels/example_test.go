package kernels_test

import (
	"fmt"
	"log"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// upload makes a tensor that holds values, row after row.
func upload[E kernels.Element](device kernels.Device, dtype kernels.DType, rows int, values ...E) kernels.Tensor {
	t, err := kernels.NewTensor(device, dtype, rows, len(values)/rows)
	check(err)
	check(kernels.Upload(device, t, values))
	return t
}

func download[E kernels.Element](device kernels.Device, t kernels.Tensor) []E {
	values, err := kernels.Download[E](device, t)
	check(err)
	return values
}

// A linear layer, x·wᵀ + bias, is one operation.
func Example() {
	device := cpu.New()
	float := device.Info().Float // F32 here, and BF16 on a GPU
	x := upload[float32](device, float, 2, 1, 2, 3, 4)
	w := upload[float32](device, float, 3, 1, 0, 0, 1, 1, 1)
	bias := upload[float32](device, kernels.F32, 1, 0, 0, 10)
	out, err := kernels.NewTensor(device, float, 2, 3)
	check(err)

	check(device.MatMul(kernels.MatMul{A: x, B: w, C: out, Epilogue: kernels.Epilogue{Bias: bias}}))
	fmt.Println(download[float32](device, out))
	check(device.Close())
	// Output: [1 2 13 3 4 17]
}

// A program is recorded once, and reads the number of live rows at each run.
func ExampleProgram() {
	device := cpu.New()
	x := upload[float32](device, device.Info().Float, 3, 1, 10, 100)
	sum, live := upload[float32](device, kernels.F32, 1, 0), upload[int32](device, kernels.I32, 1, 0)
	program, err := device.Record(func() error {
		if err := device.Zero(kernels.Zero{X: sum}); err != nil {
			return err
		}
		return device.ColumnSum(kernels.ColumnSum{X: x, Sum: sum, Live: live})
	})
	check(err)

	for _, rows := range []int32{2, 3} {
		check(kernels.Upload(device, live, []int32{rows}))
		check(program.Run())
		fmt.Println(rows, "rows sum to", download[float32](device, sum))
	}
	program.Free()
	check(device.Close())
	// Output:
	// 2 rows sum to [11]
	// 3 rows sum to [111]
}

// Two equal queries search four items. The first may only have items 0 and 2, and the
// second adds 10 to its score of item 1.
func ExampleTopK() {
	device := cpu.New()
	float := device.Info().Float
	search := kernels.Search{
		Queries: upload[float32](device, float, 2, 1, 1),
		Items:   upload[float32](device, float, 4, 1, 2, 3, 4),

		Masks:  upload[int32](device, kernels.I32, 1, 0b0101),
		MaskOf: upload[int32](device, kernels.I32, 1, 0, -1),

		TermOffsets: upload[int32](device, kernels.I32, 1, 0, 0, 1),
		TermItems:   upload[int32](device, kernels.I32, 1, 1),
		Terms:       upload[float32](device, kernels.F32, 1, 10),
	}
	ids, err := kernels.NewTensor(device, kernels.I32, 2, 3)
	check(err)
	scores, err := kernels.NewTensor(device, kernels.F32, 2, 3)
	check(err)

	check(device.TopK(kernels.TopK{Search: search, IDs: ids, Scores: scores}))
	for query := range 2 {
		fmt.Println(download[int32](device, ids.SliceRows(query, 1)), download[float32](device, scores.SliceRows(query, 1)))
	}
	check(device.Close())
	// Output:
	// [2 0 -1] [3 1 -Inf]
	// [1 3 2] [12 4 3]
}

// Two sequences lie end to end. With queries of zero, causal attention averages each one's values so far.
func ExampleSDPA() {
	device := cpu.New()
	float := device.Info().Float
	batch := kernels.Batch{Queries: kernels.Slots{Offsets: []int32{0, 2, 4}}, Mask: kernels.Mask{Causal: true}}
	schedule, err := kernels.NewSchedule(device, kernels.Capacity{Sequences: 2, Queries: 4, Keys: 4}, batch)
	check(err)
	zeros, values := upload[float32](device, float, 4, 0, 0, 0, 0), upload[float32](device, float, 4, 2, 4, 10, 30)
	out, err := kernels.NewTensor(device, float, 4, 1)
	check(err)

	check(device.SDPA(kernels.SDPA{Q: zeros, K: zeros, V: values, Out: out, Heads: kernels.Heads{Count: 1, Size: 1, Stride: 1}, Schedule: schedule}))
	fmt.Printf("%.1f\n", download[float32](device, out))
	check(device.Close())
	// Output: [2.0 3.0 10.0 20.0]
}

package graph_test

import (
	"fmt"
	"log"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/layers/graph"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// add is an op of one launch.
func add(b *graph.Builder, x, y *graph.Value) *graph.Value {
	sum := b.New(x.Shape)
	b.Apply(graph.Op{Name: "add", In: []*graph.Value{x, y}, Out: []*graph.Value{sum}, Launch: func(f *graph.Frame) error {
		return f.Device.Add(kernels.Add{A: f.Tensor(x), B: f.Tensor(y), Out: f.Tensor(sum), Live: f.Live(x)})
	}})
	return sum
}

// A plan is built once and run for each input. It leaves out the op whose result nothing needs.
func Example() {
	device := cpu.New()
	b := graph.NewBuilder(device.Info())
	x := b.Input("x", kernels.F32, 3) // the CPU's float type
	tripled := add(b, add(b, x, x), x)
	add(b, tripled, tripled)
	b.Output(tripled)
	plan, err := b.Lower(graph.NewArena(device))
	check(err)
	fmt.Println(plan.Launches())

	for _, input := range [][]float32{{1, 2, 3}, {10, 20, 30}} {
		copy(graph.Fill[float32](plan, x, 3), input)
		check(plan.Start())
		check(plan.Download())
		fmt.Println(graph.Row[float32](plan, tripled, 0))
	}
	plan.Free()
	check(device.Close())
	// Output:
	// [add add]
	// [3 6 9]
	// [30 60 90]
}

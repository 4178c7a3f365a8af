package ops_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/layers/ops"
)

func variable(g *gorgonia.ExprGraph, name string, values []float32, shape ...int) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)), gorgonia.WithName(name))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// With queries of zero, causal attention averages the values so far.
func ExampleSDPA() {
	device, g := cpu.New(), gorgonia.NewGraph()
	q := variable(g, "q", []float32{0, 0, 0}, 1, 1, 3, 1) // [sequences, heads, length, size]
	k := variable(g, "k", []float32{1, 2, 3}, 1, 1, 3, 1)
	v := variable(g, "v", []float32{3, 9, 6}, 1, 1, 3, 1)
	out, err := ops.SDPA(device, q, k, v, ops.SDPAOptions{Batch: &kernels.Batch{Mask: kernels.Mask{Causal: true}}})
	check(err)
	var result gorgonia.Value
	gorgonia.Read(out, &result)
	gradients, err := gorgonia.Grad(gorgonia.Must(gorgonia.Sum(out)), q, k, v)
	check(err)

	check(gorgonia.NewTapeMachine(g).RunAll())
	fmt.Printf("out %.2f\ndv  %.2f\n", result.Data(), gradients[2].Value().Data())
	check(device.Close())
	// Output:
	// out [3.00 6.00 6.00]
	// dv  [1.83 0.83 0.33]
}

// Packed sequences may divide their rows differently at each run.
func ExampleHSTU() {
	device, g := cpu.New(), gorgonia.NewGraph()
	x := variable(g, "x", []float32{1, 1, 1, 1}, 4, 1, 1) // [rows, heads, size]
	batch := kernels.Batch{Mask: kernels.Mask{Causal: true}}
	out, err := ops.HSTU(device, x, x, x, ops.HSTUOptions{Batch: &batch, Scale: 0.25})
	check(err)

	machine := gorgonia.NewTapeMachine(g)
	for _, batch.Queries.Offsets = range [][]int32{{0, 4}, {0, 1, 4}} {
		check(machine.RunAll())
		fmt.Printf("%.2f\n", out.Value().Data())
		machine.Reset()
	}
	check(device.Close())
	// Output:
	// [0.18 0.37 0.55 0.73]
	// [0.18 0.18 0.37 0.55]
}

// One of gorgonia's solvers fits y = 2a − b.
func ExampleLinearFP8() {
	device, g := cpu.New(), gorgonia.NewGraph()
	x, y := variable(g, "x", []float32{1, 0, 0, 1, 1, 1}, 3, 2), variable(g, "y", []float32{2, -1, 1}, 3, 1)
	weight := variable(g, "weight", []float32{0, 0}, 1, 2)
	out, err := ops.LinearFP8(device, x, weight, nil)
	check(err)
	loss := gorgonia.Must(gorgonia.Mean(gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Sub(out, y))))))
	_, err = gorgonia.Grad(loss, weight)
	check(err)

	machine, solver := gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(weight)), gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(0.2))
	for range 100 {
		check(machine.RunAll())
		check(solver.Step(gorgonia.NodesToValueGrads(gorgonia.Nodes{weight})))
		machine.Reset()
	}
	fmt.Printf("%.1f\n", weight.Value().Data())
	check(device.Close())
	// Output: [2.0 -1.0]
}

package kerneltest_test

import (
	"context"
	"fmt"
	"log"

	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/kerneltest"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Measure times a kernel, and fails if its result is wrong.
func ExampleShaped() {
	device := cpu.New()
	passes, err := kerneltest.Shaped("sdpa:2,16,1,8,causal", device.Info().Float)
	check(err)
	for _, k := range passes {
		_, err := k.Measure(context.Background(), device)
		check(err)
		fmt.Printf("%s: %.0f floating-point operations\n", k.Pass, k.FLOPs)
	}
	check(device.Close())
	// Output:
	// forward: 8704 floating-point operations
	// backward: 21760 floating-point operations
}

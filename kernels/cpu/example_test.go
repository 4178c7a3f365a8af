package cpu_test

import (
	"fmt"
	"log"

	"github.com/transducer/transducer/kernels/cpu"
)

func ExampleNew() {
	device := cpu.New()
	fmt.Println(device.Info().ID, "computes in", device.Info().Float)
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
	// Output: cpu computes in f32
}

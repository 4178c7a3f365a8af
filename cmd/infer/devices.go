package main

import (
	"cmp"

	"github.com/transducer/transducer/kernels/cpu"
	"github.com/transducer/transducer/kernels/cuda"
)

type devicesCommand struct{}

func (c *devicesCommand) Help() string { return "Example: infer devices" }

func (c *devicesCommand) Run(console *console) error {
	host := cpu.New()
	defer func() { _ = host.Close() }()
	var p page
	p.linef("device\tname\tmemory\tpath\tcomputes in")
	p.linef("%s\t%s\t-\t-\tf32", host.Info().ID, host.Info().Name)
	cards, noCards := cuda.Devices()
	for _, card := range cards {
		formats := "bf16, fp8"
		switch {
		case card.Path == "ampere":
			formats = "bf16"
		case !card.Supported:
			formats = "unsupported: " + card.Reason
		}
		p.linef("cuda:%d\t%s\t%s\t%s\t%s", card.Ordinal, card.Name, byteSize(card.Memory), cmp.Or(card.Path, "-"), formats)
	}
	err := console.print(&p)
	if noCards != nil {
		console.notef("%v", noCards)
	}
	return err
}

package main

import (
	"context"

	"github.com/transducer/transducer/model"
)

type convertCommand struct {
	Model string `required:"" placeholder:"MODEL" help:"The model file to read."`
	outFlags
	DType    *string `name:"dtype" enum:"f32,bf16,fp8" placeholder:"f32|bf16|fp8" help:"How to store the weights. fp8 applies to the linear layers wide enough to gain, and the rest become bf16. By default each tensor keeps its type."`
	ForceFP8 bool    `name:"force-fp8" help:"Store every block's linear layers in FP8, however narrow. Implies --dtype fp8."`
	JSON     bool    `help:"Print the report as one JSON object."`
}

func (c *convertCommand) Help() string {
	return "Example: infer convert --model shop.model --dtype fp8 --out shop-fp8.model"
}

type conversion struct {
	Model       string              `json:"model"`
	BytesBefore int64               `json:"bytes_before"`
	BytesAfter  int64               `json:"bytes_after"`
	Tensors     []model.TensorError `json:"tensors"`
}

func (c *convertCommand) Run(ctx context.Context, console *console) error {
	dtype, err := withForcedFP8("--dtype", c.DType, c.ForceFP8)
	if err != nil {
		return err
	}
	release, err := c.claim(ctx)
	if err != nil {
		return err
	}
	defer release()
	files := anywhere(ctx)
	original, err := readModelFrom(files, c.Model)
	if err != nil {
		return err
	}
	before, err := files.Stat(c.Model)
	if err != nil {
		return err
	}
	converted, tensors, err := original.Convert(model.ConvertOptions{DType: dtype, ForceFP8: c.ForceFP8})
	if err != nil {
		return err
	}
	size, err := c.save(ctx, converted, console)
	if err != nil {
		return err
	}
	about := converted.Describe()
	if dtype == "fp8" {
		noteIfNoFP8(about, console)
	}
	if c.JSON {
		return console.printJSON(conversion{Model: about.ID, BytesBefore: before.Size(), BytesAfter: size, Tensors: tensors})
	}
	var p page
	p.linef("tensor\tfrom\tto\tbefore\tafter\tlargest error\trelative L2 error")
	for _, t := range tensors {
		p.linef("%s\t%s\t%s\t%s\t%s\t%.2g\t%.2g", t.Name, t.From, t.To, byteSize(t.BytesBefore), byteSize(t.BytesAfter), t.MaxAbs, t.Relative)
	}
	p.linef("\nThe file went from %s to %s, %.2f of its size.", byteSize(before.Size()), byteSize(size), float64(size)/float64(before.Size()))
	return console.print(&p)
}

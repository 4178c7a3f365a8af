package main

import (
	"context"
	"encoding/json"
	"io"
	"os"

	"github.com/transducer/transducer/internal/wholefile"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/weights"
)

type embedCommand struct {
	requestFlags
	Items bool `help:"Read no requests, and write the items' vectors and ids as a safetensors file."`
}

func (c *embedCommand) Help() string {
	return `Example: echo '{"history":["31","1029"]}' | infer embed --model shop.model

Example: infer embed --model shop.model --items > items.safetensors`
}

func (c *embedCommand) Run(ctx context.Context, console *console) error {
	switch {
	case !c.Items:
		return c.answerAll(ctx, console, func(m *model.Model) (answerer, error) { return m.EmbedBatch, nil })
	case c.Requests != "":
		return usagef("--items reads no requests, and writes to standard output: infer embed --items --model MODEL > items.safetensors")
	case isTerminal(console.out):
		return usagef("--items writes a binary file: add > items.safetensors")
	}
	snapshot, err := readModel(ctx, c.Model)
	if err != nil {
		return err
	}
	ids, vectors, err := snapshot.ItemVectors()
	if err != nil {
		return err
	}
	list, err := json.Marshal(ids)
	if err != nil {
		return err
	}
	dim := len(vectors) / len(ids)
	file := &weights.File{
		Metadata: map[string]string{"model": snapshot.Describe().ID},
		// The ids are a tensor because readers refuse the header that a large catalogue would make.
		Tensors: map[string]weights.Tensor{"vectors": weights.FromFloat32(vectors, len(ids), dim), "ids": weights.FromBytes(list)},
	}
	if err := streamWeights(ctx, file, console.out); err != nil {
		return err
	}
	console.notef("wrote the vectors of %d items, %d wide", len(ids), dim)
	return nil
}

// streamWeights goes through a temporary file, since the container is not written in order.
func streamWeights(ctx context.Context, file *weights.File, out io.Writer) error {
	return wholefile.Scratch(func(scratch *os.File) error {
		if _, err := weights.WriteTo(ctx, scratch, file, weights.Options{Plain: true}); err != nil {
			return err
		}
		_, err := io.Copy(out, scratch)
		return err
	})
}

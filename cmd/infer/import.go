package main

import (
	"context"

	"github.com/transducer/transducer/model"
)

type importCommand struct {
	Heads int    `required:"" placeholder:"N" help:"The number of attention heads that it was trained with. A checkpoint does not hold this."`
	Items string `placeholder:"FILE" help:"A CSV with the header row,item or row,item,label that gives each row of the item table its id. Without it, ids are row numbers."`
	outFlags
	seenFlag
	Checkpoint string `arg:"" help:"A file from torch.save, or safetensors."`
}

func (c *importCommand) Help() string {
	return "Example: infer import --heads 2 --out films.model checkpoint.pt"
}

func (c *importCommand) Run(ctx context.Context, console *console) error {
	if c.Heads < 1 {
		return usagef("--heads must be at least 1")
	}
	if err := c.checkWritable(); err != nil {
		return err
	}
	options := model.ImportOptions{Heads: c.Heads, Seen: c.seen()}
	if c.Items != "" {
		var err error
		if options.Items, err = readItemMap(c.Items); err != nil {
			return err
		}
	}
	snapshot, err := model.Import(c.Checkpoint, options)
	if err != nil {
		return err
	}
	console.notef("note: --heads %d cannot be checked, since a checkpoint does not hold its head count; a wrong one gives wrong scores", c.Heads)
	if c.Items == "" {
		console.notef("note: item ids are the table's row numbers, 1 to %d; --items maps them to yours", snapshot.Describe().Items)
	}
	_, err = c.save(ctx, snapshot, console)
	return err
}

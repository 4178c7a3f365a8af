package main

import (
	"context"

	"github.com/transducer/transducer/model"
)

type importCommand struct {
	Heads int    `required:"" placeholder:"N" help:"The number of attention heads that it was trained with. A checkpoint's tensors do not show this."`
	Items string `placeholder:"FILE" help:"A CSV with the header row,item or row,item,label that gives rows of the item table their ids, or all for every row by its number. Needed unless the checkpoint's optimiser state shows which rows were trained."`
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
	if isRemote(c.Checkpoint) {
		return usagef("%s must be a file on this machine; download it first", c.Checkpoint)
	}
	release, err := c.claim(ctx)
	if err != nil {
		return err
	}
	defer release()
	options := model.ImportOptions{Heads: c.Heads, AllRows: c.Items == "all", Seen: c.seen(), Logger: console.logger()}
	if c.Items != "" && !options.AllRows {
		if options.Items, err = readItemMap(ctx, c.Items); err != nil {
			return err
		}
	}
	snapshot, err := model.Import(c.Checkpoint, options)
	if err != nil {
		return err
	}
	if options.Items == nil {
		console.notef("note: the ids of the %d items are their row numbers in the table; --items FILE maps them to yours", snapshot.Describe().Items)
	}
	_, err = c.save(ctx, snapshot, console)
	return err
}

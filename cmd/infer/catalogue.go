package main

import (
	"context"
	"os"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/train"
)

// catalogueFlags give a training its table of items.
type catalogueFlags struct {
	Catalogue string   `placeholder:"FILE" help:"A table of items and their attributes, in any format that a log may have. With --from it updates the model's."`
	Features  []string `placeholder:"COLUMN[:KIND]" help:"The columns to learn from, or none. A kind is category, tags, text, number, vector, boolean or date, and COLUMN:KIND:rules sets one without learning. By default both are inferred."`
}

// addTo reads the catalogue, if one is named, into a training's options.
func (f catalogueFlags) addTo(ctx context.Context, options *train.Options, reading dataset.Options) (err error) {
	if options.Features = f.Features; f.Catalogue != "" {
		options.Catalogue, err = readTables(ctx, dataset.ReadCatalogue, []string{f.Catalogue}, reading)
	}
	return err
}

// withStdin replaces the name - with that of the standard input.
func withStdin(paths []string) []string {
	if i := slices.Index(paths, "-"); i >= 0 {
		return slices.Replace(slices.Clone(paths), i, i+1, os.Stdin.Name())
	}
	return paths
}

type catalogueCommand struct {
	Model string `required:"" placeholder:"MODEL" help:"The model file to read. It may be --out."`
	outFlags
	Kinds         []string `placeholder:"COLUMN:KIND" help:"The kinds of columns that the model does not learn from, where they are not to be kept or inferred."`
	CatalogueItem string   `placeholder:"COLUMN" help:"The column of ids, by name or by position from 1. The usual names, and the log's, need no flag."`
	Quote         string   `placeholder:"csv|backslash|none" help:"How cells are quoted, if they cannot be read as CSV."`
	DateOrder     *string  `enum:"dmy,mdy" placeholder:"dmy|mdy" help:"Whether 03/04/2024 has the day or the month first, if no date in its column settles it."`
	Missing       []string `placeholder:"WORD" help:"Words that stand for a missing value."`
	Files         []string `arg:"" name:"file" help:"Tables of items. One such as id,in_stock changes only the rows and columns that it has."`
}

func (c *catalogueCommand) Help() string {
	return "Example: infer catalogue --model shop.model --out shop.model stock.csv"
}

func (c *catalogueCommand) Run(ctx context.Context, console *console) error {
	flags := readingFlags{CatalogueItem: c.CatalogueItem, Quote: c.Quote, DateOrder: c.DateOrder, Missing: c.Missing}
	if err := flags.check(); err != nil {
		return err
	}
	release, err := c.claim(ctx)
	if err != nil {
		return err
	}
	defer release()
	original, err := readModel(ctx, c.Model)
	if err != nil {
		return err
	}
	reading, err := remembered(c.Model, original.Describe().Provenance)
	if err != nil {
		return err
	}
	table, err := readTables(ctx, dataset.ReadCatalogue, c.Files, flags.over(reading))
	if err != nil {
		return err
	}
	updated, err := train.UpdateCatalogue(original, table, train.UpdateOptions{Kinds: c.Kinds, Logger: console.logger()})
	if err != nil {
		return err
	}
	_, err = c.save(ctx, updated, console)
	return err
}

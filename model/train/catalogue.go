package train

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/blend"
	"github.com/transducer/transducer/model/internal/catalogue"
	"github.com/transducer/transducer/model/internal/inside"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// UpdateOptions says how [UpdateCatalogue] takes a table of items.
type UpdateOptions struct {
	// Kinds sets those of columns that the model does not learn from, as "zip:category". By default a column keeps its own, or has it inferred.
	Kinds  []string
	Logger *slog.Logger // if set, it is told what changed, and gets warnings
}

// UpdateCatalogue returns a model with a table's new items and changed attributes. It trains nothing, and needs no device.
// Rows and columns that the table lacks stay as they are, and an empty cell makes a value missing.
// New columns serve rules at once, and are learnt from only by a later training.
func UpdateCatalogue(from *model.Snapshot, table *dataset.Catalogue, options UpdateOptions) (*model.Snapshot, error) {
	if from == nil || table == nil {
		return nil, invalid.Errorf("updating needs a model and a catalogue")
	}
	file, c := inside.File(from), contentsOf(from)
	old, oldTable := c.Vocabulary, c.Catalogue
	reading, err := dataset.Remembered(c.Provenance.Log)
	if err != nil {
		return nil, err
	}
	listing := listingOf(table)
	if err := cmp.Or(listing.Check(), listing.CheckMatch(old.IDs, "the model's", oldTable)); err != nil {
		return nil, err
	}
	growth, err := vocab.Grow(old, offerOf(listing, oldTable, reading.DropItems), nil, nil)
	if err != nil {
		return nil, err
	}
	if c.Vocabulary = growth.Vocabulary; old.Counts == nil {
		c.Vocabulary = c.Vocabulary.WithCounts(nil)
	}
	var features []string
	if oldTable == nil {
		features = []string{"none"}
	}
	for _, entry := range options.Kinds {
		name := entry[:max(strings.LastIndexByte(entry, ':'), 0)]
		if column := oldTable.Column(name); name == "" || column != nil && column.Learnt {
			return nil, invalid.Errorf("UpdateOptions.Kinds %.80q: give COLUMN:KIND, for a column that the model does not learn from", entry)
		}
		features = append(features, entry+":rules")
	}
	if c.Catalogue, err = catalogue.Merge(oldTable, old, listing, features, c.Vocabulary); err != nil {
		return nil, err
	}
	if c.Blend != nil {
		c.Blend = c.Blend.Counting(growth.Len(), nil, blend.Events{})
	}
	if logger := options.Logger; logger != nil {
		logger.Info(fmt.Sprintf("catalogue: %d rows, %d of them new items", len(listing.IDs), growth.Len()-old.Len()))
		logColumns(logger, c.Catalogue, listing)
	}
	network := c.Declare(growth.Len())
	return inside.Build(c.Contents, c.Config, c.Provenance, network.Params, func(to *weights.File, p *layers.Param) error {
		err := file.CopyParam(to, p)
		if rows := to.Tensors[p.Name]; p == network.Items.IDs() {
			rowBytes := len(rows.Data) / rows.Shape[0]
			rows.Data, rows.Shape = slices.Concat(rows.Data, make([]byte, rowBytes*(growth.Len()-old.Len()))), p.Shape()
			to.Tensors[p.Name] = rows
		}
		return err
	})
}

func listingOf(table *dataset.Catalogue) *catalogue.Listing {
	listing := &catalogue.Listing{IDs: table.Items, Place: table.Place}
	for _, a := range table.Columns {
		listing.Columns = append(listing.Columns, catalogue.Attribute(a))
	}
	return listing
}

// offerOf offers a listing's items, but for those whose events are dropped, such as postage.
func offerOf(listing *catalogue.Listing, old *catalogue.Table, dropped []string) vocab.Offer {
	offer := vocab.Offer{IDs: listing.IDs, Labels: listing.Titles(old), Wanted: make([]bool, len(listing.IDs)), Trained: make([]bool, len(listing.IDs))}
	dropped = slices.Sorted(slices.Values(dropped))
	for row, id := range listing.IDs {
		_, isDropped := slices.BinarySearch(dropped, id)
		offer.Wanted[row] = !isDropped
	}
	return offer
}

func logColumns(logger *slog.Logger, table *catalogue.Table, listing *catalogue.Listing) {
	for _, c := range table.All() {
		use := "for rules"
		if c.Learnt {
			use = "learnt from"
		}
		logger.Info(fmt.Sprintf("  %q: %s, %s; %d of %d items have it", c.Name, c.Kind, use, c.Filled(), table.Len()))
	}
	for _, doubt := range table.Doubts(listing) {
		logger.Warn(doubt)
	}
}

// resumeCatalogue reports whether the options have another catalogue than the checkpoint's run had. The run then takes it as an update.
func (t *Trainer) resumeCatalogue(options Options) (changed bool, err error) {
	switch {
	case options.Features != nil && !slices.Equal(options.Features, t.Features):
		return false, invalid.Errorf("the checkpoint's run had other Options.Features, and resuming cannot change them")
	case options.Catalogue == nil || listingOf(options.Catalogue).Digest() == t.Listing:
		return false, nil
	case t.contents.Catalogue == nil:
		return false, invalid.Errorf("the checkpoint has no catalogue, and resuming cannot add one")
	default:
		t.newItems = Options{Options: options.Options, Catalogue: options.Catalogue}
		return true, nil
	}
}

// growCatalogue brings the table into line with a vocabulary that has grown from old. The first call also takes in
// the options' catalogue, whose other items then join the vocabulary.
func (t *Trainer) growCatalogue(old *vocab.Vocabulary, growth *vocab.Growth, retire []string) (err error) {
	c, log, options := &t.contents, t.given.Log, t.newItems
	t.newItems = Options{}
	switch {
	case options.Catalogue == nil && options.Features != nil && c.Catalogue == nil:
		return invalid.Errorf("Options.Features names columns of a catalogue, and needs Options.Catalogue")
	case options.Catalogue == nil && c.Catalogue == nil:
		return nil
	case options.Catalogue == nil:
		c.Catalogue, err = catalogue.Merge(c.Catalogue, old, nil, options.Features, growth.Vocabulary)
		return err
	}
	listing := listingOf(options.Catalogue)
	if err := cmp.Or(listing.Check(), listing.CheckMatch(growth.IDs, "the log's", c.Catalogue)); err != nil {
		return err
	}
	offer := offerOf(listing, c.Catalogue, log.Options.DropItems)
	if log.Labels != nil {
		offer.Labels = nil
	}
	listed, err := vocab.Grow(growth.Vocabulary, offer, retire, nil)
	if err != nil {
		return err
	}
	if c.Catalogue, err = catalogue.Merge(c.Catalogue, old, listing, options.Features, listed.Vocabulary); err != nil {
		return err
	}
	if logger := options.Logger; logger != nil {
		added := listed.Len() - growth.Len()
		logger.Info(fmt.Sprintf("catalogue: %d rows, %d of them items without events to train on", len(listing.IDs), added))
		logColumns(logger, c.Catalogue, listing)
	}
	growth.Vocabulary, t.Listing = listed.Vocabulary, listing.Digest()
	return nil
}

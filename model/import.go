package model

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/core"
	"github.com/transducer/transducer/model/internal/vocab"
	"github.com/transducer/transducer/weights"
)

// ImportOptions supplies what a checkpoint does not hold.
type ImportOptions struct {
	// Heads is the number of attention heads. A wrong one that divides the width cannot be detected.
	Heads int
	// Items names rows of the item table; the others are left out of the model.
	// Without it, every row but row 0 is an item whose id is its number.
	Items []ImportedItem
	Seen  Seen
}

// ImportedItem gives a row of a checkpoint's item table its id, and optionally a display name.
type ImportedItem struct {
	Row       int
	ID, Label string
}

// Import reads an HSTU or a SASRec of Meta's generative-recommenders, from a file of
// torch.save or of safetensors. No code in the file is run.
func Import(checkpoint string, options ImportOptions) (*Snapshot, error) {
	if options.Heads < 1 {
		return nil, arch.Fieldf("heads", "a checkpoint does not hold its number of heads, so it must be given")
	}
	seen, err := core.ChooseSeen(options.Seen, SeenDrop)
	if err != nil {
		return nil, err
	}
	file, err := weights.ReadCheckpoint(checkpoint)
	if err != nil {
		return nil, err
	}
	provenance := Provenance{Source: "imported", Timed: true, Seen: seen, RowIDs: options.Items == nil}
	snapshot, err := importState(modelState(file), options, provenance)
	if err != nil {
		return nil, core.Invalidf("%s: %w", checkpoint, err)
	}
	return (*Snapshot)(snapshot), nil
}

// modelState returns the model's tensors, without the prefixes that the trainer
// and PyTorch's wrappers give them.
func modelState(checkpoint *weights.File) *weights.File {
	state := &weights.File{Tensors: map[string]weights.Tensor{}}
	for key, tensor := range checkpoint.Tensors {
		key = strings.TrimPrefix(key, "model_state_dict/")
		if !strings.Contains(key, "/") && !strings.HasSuffix(key, "_attn_mask") {
			state.Tensors[strings.TrimPrefix(strings.TrimPrefix(key, "_orig_mod."), "module.")] = tensor
		}
	}
	return state
}

func importState(state *weights.File, options ImportOptions, provenance Provenance) (*core.Snapshot, error) {
	config, tableRows, err := inferConfig(state, options.Heads)
	if err != nil {
		return nil, err
	}
	vocabulary, rows, err := importItems(options.Items, tableRows)
	if err != nil {
		return nil, err
	}
	network, unused := arch.New(config, vocabulary.Len()), maps.Clone(state.Tensors)
	contents := core.Contents{Config: config, Provenance: provenance, Vocabulary: vocabulary}
	snapshot, err := core.NewSnapshot(contents, network.Params, func(file *weights.File, p *layers.Param) error {
		source := arch.InMeta(config, p)
		delete(unused, source.Key)
		if p == network.Items {
			source.Shape[0] = tableRows
		}
		values, err := state.Float32(source.Key, source.Shape...)
		if err != nil {
			return err
		}
		if p == network.Items {
			values = selectRows(values, config.Dim, rows)
		}
		if _, err := file.Put(p.Name, weights.F32, source.Extract(values), p.Shape()...); err != nil {
			return fmt.Errorf("%s: %w", source.Key, err)
		}
		return nil
	})
	// Meta's model reaches its item table by more than one path, under keys that end alike.
	maps.DeleteFunc(unused, func(key string, _ weights.Tensor) bool { return strings.HasSuffix(key, "_item_emb.weight") })
	if err == nil && len(unused) > 0 {
		return nil, fmt.Errorf("tensor %q is no part of the paper's %s, and would be lost", slices.Min(slices.Collect(maps.Keys(unused))), config.Architecture)
	}
	return snapshot, err
}

// inferConfig reads a model's shape from that of its tensors.
func inferConfig(state *weights.File, heads int) (config Config, tableRows int, err error) {
	if _, found := state.Tensors["items.weight"]; found {
		return config, 0, errors.New("it is a Transducer model already, and needs no import")
	}
	architecture, inner := arch.HSTU, "uvqk.weight"
	if countBlocks(state, arch.SASRec) > 0 {
		architecture, inner = arch.SASRec, "up.weight"
	}
	keys := [...]string{arch.MetaItems, arch.MetaPositions, arch.MetaKey(architecture, "0", inner), arch.MetaKey(architecture, "0", "output.weight")}
	var shapes [len(keys)][]int
	for i, key := range keys {
		tensor, found := state.Tensors[key]
		if !found {
			return config, 0, fmt.Errorf("tensor %q is missing: is it a checkpoint of Meta's HSTU or SASRec?", key)
		}
		if shapes[i] = tensor.Shape; len(tensor.Shape) < 2 || tensor.Len() == 0 {
			return config, 0, fmt.Errorf("tensor %q has shape %v, and should be a matrix", key, tensor.Shape)
		}
	}
	items, positions, innerShape, channels := shapes[0], shapes[1][0], shapes[2], shapes[3][1]
	switch {
	case positions <= arch.SparePositions:
		return config, 0, fmt.Errorf("tensor %q has %d positions, and should have more than %d", arch.MetaPositions, positions, arch.SparePositions)
	case architecture == arch.HSTU && innerShape[1] != 4*channels:
		return config, 0, fmt.Errorf("tensor %q has shape %v, and should have %d columns: keys and values must be of one size", keys[2], innerShape, 4*channels)
	case channels%heads != 0:
		return config, 0, arch.Fieldf("heads", "%d does not divide the %d channels of attention", heads, channels)
	}
	if config, err = Preset(architecture); err != nil {
		return config, 0, err
	}
	config.Dim, config.Heads, config.HeadSize, config.MaxLen = items[1], heads, channels/heads, positions-arch.SparePositions
	config.Blocks = countBlocks(state, architecture)
	if architecture == arch.SASRec {
		config.FeedForward = innerShape[0]
	}
	return config, items[0], config.Validate()
}

// countBlocks is one more than the highest number of an architecture's blocks, so that a missing tensor gets named.
func countBlocks(state *weights.File, architecture string) (count int) {
	prefix, _, _ := strings.Cut(arch.MetaKey(architecture, "0", "output.weight"), "0")
	for key := range state.Tensors {
		if rest, inBlock := strings.CutPrefix(key, prefix); inBlock {
			digits, _, _ := strings.Cut(rest, ".")
			if block, err := strconv.ParseUint(digits, 10, 16); err == nil {
				count = max(count, int(block)+1)
			}
		}
	}
	return count
}

// importItems returns the vocabulary, and the checkpoint's row for each row of the new table.
func importItems(items []ImportedItem, tableRows int) (*vocab.Vocabulary, []int, error) {
	if items == nil {
		for row := arch.FirstItemRow; row < tableRows; row++ {
			items = append(items, ImportedItem{Row: row, ID: strconv.Itoa(row)})
		}
	}
	rows := make([]int, arch.FirstItemRow, arch.FirstItemRow+len(items))
	var ids, labels []string
	for _, item := range slices.SortedFunc(slices.Values(items), func(a, b ImportedItem) int { return cmp.Compare(a.Row, b.Row) }) {
		if item.Row < arch.FirstItemRow || item.Row >= tableRows {
			return nil, nil, arch.Fieldf("items", "%q has row %d, and the items are in rows %d to %d", item.ID, item.Row, arch.FirstItemRow, tableRows-1)
		}
		if item.Row == rows[len(rows)-1] {
			return nil, nil, arch.Fieldf("items", "row %d is listed twice", item.Row)
		}
		rows, ids, labels = append(rows, item.Row), append(ids, item.ID), append(labels, item.Label)
	}
	if cmp.Or(labels...) == "" {
		labels = nil
	}
	vocabulary, err := vocab.New(ids, labels, nil)
	return vocabulary, rows, err
}

func selectRows(values []float32, cols int, rows []int) []float32 {
	selected := make([]float32, 0, len(rows)*cols)
	for _, row := range rows {
		selected = append(selected, values[row*cols:][:cols]...)
	}
	return selected
}

package model

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/model/internal/arch"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/modelfile"
	"github.com/transducer/transducer/weights"
)

// ImportOptions supplies what a checkpoint does not hold.
type ImportOptions struct {
	// Heads is the number of attention heads. The tensors do not show it, so it
	// can be checked only against the name that Meta's trainer gave the checkpoint.
	Heads int
	// Items names rows of the item table; the others are left out of the model. Without it,
	// an item's id is its row's number. Either way, a row is left out if the checkpoint's
	// optimiser state shows that it was never trained.
	Items []ImportedItem
	// AllRows makes an item of every row but row 0, trained or not.
	// A checkpoint without optimiser state needs it or Items.
	AllRows bool
	Seen    Seen
	// Logger, if not nil, hears of rows that are left out, and of settings that had to be assumed.
	Logger *slog.Logger
}

// ImportedItem gives a row of a checkpoint's item table its id, and optionally a display name.
type ImportedItem struct {
	Row       int
	ID, Label string
}

// Import reads an HSTU or a SASRec of Meta's generative-recommenders, from a file of
// torch.save or of safetensors. No code in the file is run. It refuses a checkpoint whose
// tensors or name show other settings than the paper's, and logs those that neither shows.
func Import(checkpoint string, options ImportOptions) (*Snapshot, error) {
	switch {
	case options.Heads < 1:
		return nil, invalid.Errorf("ImportOptions.Heads must be given: a checkpoint's tensors do not show the number of heads")
	case options.AllRows && options.Items != nil:
		return nil, invalid.Errorf("ImportOptions.Items and ImportOptions.AllRows do not go together")
	}
	var err error
	if options.Seen, err = chooseSeen(options.Seen, SeenDrop); err != nil {
		return nil, err
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	file, err := weights.ReadCheckpoint(checkpoint)
	if err != nil {
		return nil, err
	}
	snapshot, err := importCheckpoint(file, filepath.Base(checkpoint), options)
	if err != nil {
		return nil, invalid.Errorf("%s: %w", checkpoint, err)
	}
	return snapshot, nil
}

func importCheckpoint(file *weights.File, fileName string, options ImportOptions) (*Snapshot, error) {
	state, err := modelState(file)
	if err != nil {
		return nil, err
	}
	config, tableRows, err := inferConfig(state, options.Heads)
	if err != nil {
		return nil, err
	}
	assumed, err := arch.CheckMetaSettings(config.shape(), file.SavedAs, fileName)
	if err != nil {
		return nil, err
	}
	items, err := chooseItems(options, trainedRows(file, tableRows, config.Dim), tableRows)
	if err != nil {
		return nil, err
	}
	provenance := Provenance{Source: "imported", Timed: true, Seen: options.Seen, RowIDs: options.Items == nil}
	snapshot, err := importState(state, config, items, tableRows, provenance)
	if err == nil {
		err = snapshot.probe()
	}
	if err == nil && len(assumed) > 0 {
		options.Logger.Info("note: these settings cannot be checked against the checkpoint, and a wrong one gives wrong scores: " + strings.Join(assumed, ", "))
	}
	return snapshot, err
}

// modelState returns the model's tensors, without the prefixes that the trainer gives them,
// and those of DistributedDataParallel and torch.compile, which wrap any module in any order.
func modelState(checkpoint *weights.File) (*weights.File, error) {
	isWrapper := func(part string) bool { return part == "module" || part == "_orig_mod" }
	state := &weights.File{Tensors: map[string]weights.Tensor{}}
	for _, key := range slices.Sorted(maps.Keys(checkpoint.Tensors)) {
		name := strings.TrimPrefix(key, "model_state_dict/")
		if strings.Contains(name, "/") || strings.HasSuffix(name, "_attn_mask") {
			continue
		}
		name = strings.Join(slices.DeleteFunc(strings.Split(name, "."), isWrapper), ".")
		if _, taken := state.Tensors[name]; taken {
			return nil, fmt.Errorf("it holds tensor %q twice, once as %q", name, key)
		}
		state.Tensors[name] = checkpoint.Tensors[key]
	}
	return state, nil
}

func importState(state *weights.File, config Config, items []ImportedItem, tableRows int, provenance Provenance) (*Snapshot, error) {
	vocabulary, rows, err := importVocabulary(items)
	if err != nil {
		return nil, err
	}
	network, unused := arch.New(config.shape(), vocabulary.Len()), maps.Clone(state.Tensors)
	snapshot, err := build(modelfile.Contents{Vocabulary: vocabulary}, config, provenance, network.Params, func(file *weights.File, p *layers.Param) error {
		source := arch.InMeta(config.shape(), p)
		delete(unused, source.Key)
		if p == network.Items.IDs() {
			source.Shape[0] = tableRows
		}
		values, err := state.Float32(source.Key, source.Shape...)
		if err != nil {
			return err
		}
		if p == network.Items.IDs() {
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
	_, biased := state.Tensors[arch.MetaKey(architecture, "0", "position_bias")]
	_, timed := state.Tensors[arch.MetaKey(architecture, "0", "time_bias")]
	switch {
	case architecture == arch.HSTU && !biased && !timed:
		return config, 0, errors.New("it has no relative attention bias, as with enable_relative_attention_bias=False, which is not supported")
	case architecture == arch.HSTU && 3*innerShape[1] == 4*channels:
		return config, 0, fmt.Errorf("tensor %q has three inputs for each channel, as with concat_ua=True, which is not supported", keys[3])
	case positions <= arch.SparePositions:
		return config, 0, fmt.Errorf("tensor %q has %d positions, and should have more than %d", arch.MetaPositions, positions, arch.SparePositions)
	case architecture == arch.HSTU && innerShape[1] != 4*channels:
		return config, 0, fmt.Errorf("tensor %q has shape %v, and should have %d columns: keys and values must be of one size", keys[2], innerShape, 4*channels)
	case channels%heads != 0:
		return config, 0, fmt.Errorf("ImportOptions.Heads=%d does not divide the %d channels of attention", heads, channels)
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

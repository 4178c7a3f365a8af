package train

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/transducer/transducer/model/dataset"
	"github.com/transducer/transducer/model/internal/invalid"
	"github.com/transducer/transducer/model/internal/ranks"
)

// Group is the processes, or ranks, that train one model together. Each reads the same
// logs, makes the same calls and ends with the same weights. A nil Group is one process.
type Group struct {
	peers       *ranks.Group
	bucketBytes int // 0 but in tests
}

// Join waits for the other ranks that torchrun, Slurm or mpirun has started. In a lone process it returns nil.
// A long wait is reported to the default [slog.Logger].
func Join(ctx context.Context) (*Group, error) {
	place, err := ranks.FromEnvironment(os.Getenv)
	if err != nil || place.Size == 1 {
		return nil, err
	}
	peers, err := ranks.Join(ctx, place, slog.Default())
	if err != nil {
		return nil, err
	}
	return &Group{peers: peers}, nil
}

// Rank is this process's number, from 0. Only rank 0 writes checkpoints.
func (g *Group) Rank() int {
	if g == nil {
		return 0
	}
	return g.peers.Rank
}

// LocalRank is this process's number among those on its machine, by which it should choose a GPU.
func (g *Group) LocalRank() int {
	if g == nil {
		return 0
	}
	return g.peers.Local
}

// Size is the number of ranks.
func (g *Group) Size() int {
	if g == nil {
		return 1
	}
	return g.peers.Size
}

// Close leaves the group. A rank that still needs this one gets an error.
func (g *Group) Close() error {
	if g == nil {
		return nil
	}
	return g.peers.Close()
}

// share returns this rank's examples, which hold about as many events as any other's.
func (g *Group) share(examples []example) (mine []example) {
	if g == nil {
		return examples
	}
	rows := make([]int, len(examples))
	for i := range examples {
		rows[i] = examples[i].rows()
	}
	for _, i := range ranks.Balance(rows, g.Size())[g.Rank()] {
		mine = append(mine, examples[i])
	}
	return mine
}

// Read is [dataset.Read] for all ranks at once. Those on one machine read the log once between them, and share its memory.
func (g *Group) Read(ctx context.Context, paths []string, options dataset.Options) (*dataset.Log, error) {
	if g == nil {
		return dataset.Read(ctx, paths, options)
	}
	return dataset.ReadTogether(ctx, paths, options, g.gather)
}

func (g *Group) sum(values []float64) error {
	if g == nil {
		return nil
	}
	return g.peers.Sum(values)
}

func (g *Group) gather(message []byte) ([][]byte, error) {
	if g == nil {
		return [][]byte{message}, nil
	}
	return g.peers.Gather(message)
}

// fromRankZero has rank 0 find a value, and gives it to all by way of JSON.
func fromRankZero[V any](g *Group, find func() (V, error)) (value V, err error) {
	var message []byte
	if g.Rank() == 0 {
		found, err := find()
		if err != nil {
			return value, err
		}
		if message, err = json.Marshal(found); err != nil {
			return value, err
		}
	}
	messages, err := g.gather(message)
	if err != nil {
		return value, err
	}
	err = json.Unmarshal(messages[0], &value)
	return value, err
}

// checkRanksAgree refuses ranks that would drift apart without any sign of it.
func (t *Trainer) checkRanksAgree() error {
	if t.group == nil {
		return nil
	}
	for _, aspect := range []struct {
		name  string
		value any
	}{
		{"logs", t.digest()},
		{"catalogues", []any{t.Listing, t.contents.ItemFeatures.Columns(), t.contents.ItemFeatures.Len()}},
		{"checkpoint, which every rank must be able to read", []any{t.at, t.updates}},
		{"settings", []any{t.contents.Config, t.FP8Layers, t.Tuning, t.contents.Provenance.From}},
	} {
		all, err := t.group.gather(fmt.Appendf(nil, "%v", aspect.value))
		if err != nil {
			return err
		}
		if rank := slices.IndexFunc(all, func(other []byte) bool { return !slices.Equal(other, all[0]) }); rank >= 0 {
			return invalid.Errorf("ranks 0 and %d differ in their %s", rank, aspect.name)
		}
	}
	return nil
}

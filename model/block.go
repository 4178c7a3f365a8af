package model

import (
	"fmt"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers"
	"github.com/transducer/transducer/layers/graph"
	"github.com/transducer/transducer/model/internal/arch"
)

// Block is one of a model's stack, built from package layers.
type Block interface {
	// Forward maps a row of Dim for each token to another. Rows may meet only through attention under the tokens'
	// mask: give [layers.HSTU] tokens.Sequences, and [layers.SDPA] tokens.SDPAInputs(). The KV cache then works too.
	Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens) *graph.Value
}

// RegisterBlock adds a kind of block, which [Config.Architecture] can then name, alone or joined with others by "+".
// Such a model trains, saves, loads, fine-tunes and serves as any other, in every program that registers the kind.
//
// declare is called for each block, whenever a model is built or read, and must always declare the same
// parameters for the same shape. Call RegisterBlock from an init function: it panics if the name is taken or malformed.
func RegisterBlock(kind string, declare func(BlockParams) Block) {
	if kind == "" || strings.Contains(kind, "+") || declare == nil {
		panic(fmt.Sprintf("model: the kind of block %q needs a name without + and a function", kind))
	}
	isNew := arch.Register(kind, func(d arch.Declarer) arch.Block {
		return ownBlock{declare(BlockParams{
			Index: d.Index, Dim: d.Dim, MaxLen: d.MaxLen, Heads: layers.PaddedHeads(d.Heads, d.HeadSize), KeyHeads: d.KeyHeads, FeedForward: d.FeedForward, declarer: d,
		})}
	})
	if !isNew {
		panic(fmt.Sprintf("model: there already is a kind of block %q", kind))
	}
}

// BlockParams declares the parameters of one block. A file keeps each as "blocks.INDEX.NAME", so names must differ.
type BlockParams struct {
	Index                 int // in the stack, from 0
	Dim, MaxLen           int
	Heads                 kernels.Heads // the config's Heads of its HeadSize
	KeyHeads, FeedForward int           // the config's, which may be 0

	declarer arch.Declarer
}

// Linear declares a layer, which may run in FP8. It has a bias unless that Init is nil.
// Its widths are [layers.Width] or [layers.PaddedHeads].
func (p BlockParams) Linear(name string, out, in kernels.Heads, weight, bias layers.Init) *layers.Linear {
	return p.declarer.Linear(name, out, in, weight, bias)
}

// Add declares any other parameter, and returns it.
func (p BlockParams) Add(param *layers.Param) *layers.Param { return p.declarer.Param(param) }

// Dropout has the config's rate. Each use in a block, counted from 0, gets random numbers of its own.
func (p BlockParams) Dropout(use int) layers.Dropout { return p.declarer.DropoutFor(use) }

// ownBlock computes all rows even where a few are wanted, which spares its author that case.
type ownBlock struct{ block Block }

func (o ownBlock) Forward(b *graph.Builder, h *graph.Value, tokens layers.Tokens, wanted *layers.Selection) *graph.Value {
	return wanted.Gather(b, o.block.Forward(b, h, tokens))
}

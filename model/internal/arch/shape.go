// Package arch declares the networks: an item encoder, a stack of blocks and a head.
package arch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
)

// Shape is all of a model's configuration that its network depends on.
type Shape struct {
	Architecture          string
	Dim, Blocks, MaxLen   int
	WindowSlack           int
	Heads, HeadSize       int
	KeyHeads, FeedForward int
	Dropout               float32
}

// MaxBlocks bounds a stack.
const MaxBlocks = 256

// maxDefaultHeadSize keeps attention cheap in a wide model, unless larger heads are asked for.
const maxDefaultHeadSize = 64

// Resolved returns a valid shape with its defaults filled in, as a file keeps it.
func (s Shape) Resolved() Shape {
	largestHead := maxDefaultHeadSize
	if s.Has(Transformer) {
		const unit = 16 // so that FP8 rows need no repacking
		s.KeyHeads, s.FeedForward = cmp.Or(s.KeyHeads, s.Heads), cmp.Or(s.FeedForward, (8*s.Dim+3*unit-1)/(3*unit)*unit)
	}
	if s.Has(SASRec) {
		largestHead, s.FeedForward = kernels.MaxHeadSize, cmp.Or(s.FeedForward, s.Dim)
	}
	if s.Architecture == Ranker {
		s.FeedForward = cmp.Or(s.FeedForward, 2*s.Dim)
	}
	s.HeadSize = cmp.Or(s.HeadSize, min((s.Dim+s.Heads-1)/s.Heads, largestHead))
	return s
}

// Kinds lists the kinds that the blocks take in turn.
func (s Shape) Kinds() []string {
	if s.Architecture == Ranker {
		return []string{STU}
	}
	return strings.Split(s.Architecture, "+")
}

// Has reports whether any block is of a kind.
func (s Shape) Has(kind string) bool { return slices.Contains(s.Kinds(), kind) }

// ReadsTimes reports whether a network's answers depend on when events happened, beyond their order.
func (s Shape) ReadsTimes() bool { return s.Has(HSTU) || s.Architecture == Ranker }

func (s Shape) positions() int { return s.MaxLen + SparePositions }

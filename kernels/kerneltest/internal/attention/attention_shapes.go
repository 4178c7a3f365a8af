package attention

import (
	"github.com/transducer/transducer/kernels"
)

// Jagged gives the sequence lengths of the benchmarks.
func Jagged(sequences, longest int) []int {
	lengths := make([]int, sequences)
	for i := range lengths {
		lengths[i] = 1 + i*7919%longest
	}
	return lengths
}

var mixedLengths = []int{70, 1, 0, 131, 5}

// causalCase is what most cases start from.
func causalCase(heads kernels.Heads, lengths ...int) attentionCase {
	return attentionCase{heads: heads, lengths: lengths, dead: 9, mask: causal, positions: 211}
}

func (c attentionCase) withTimes(times timeline) attentionCase {
	c.times = times
	return c
}

func (c attentionCase) withDense(heads int) attentionCase {
	c.denseHeads = heads
	return c
}

func (c attentionCase) withMask(mask masking) attentionCase {
	c.mask = mask
	return c
}

func (c attentionCase) withKeys(keys ...int) attentionCase {
	c.keys = keys
	return c
}

func (c attentionCase) checking(rows int) attentionCase {
	c.sampled = rows
	return c
}

func (c attentionCase) softmax() sdpaCase { return sdpaCase{attentionCase: c} }

func (c attentionCase) withKeyHeads(count int) attentionCase {
	c.keyHeads = count
	return c
}

func (c sdpaCase) withBias(shape broadcasting, style biasStyle) sdpaCase {
	c.bias, c.biasStyle = shape, style
	return c
}

func (c sdpaCase) withVisible(shape broadcasting) sdpaCase {
	c.visible = shape
	return c
}

func (c sdpaCase) withDropout(rate float32) sdpaCase {
	c.dropout = rate
	return c
}

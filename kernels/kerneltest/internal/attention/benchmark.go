package attention

import (
	"fmt"
	"slices"

	"github.com/transducer/transducer/kernels/kerneltest/internal/quantize"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// work describes a case of plain or causal attention, and counts the operations of its forward pass.
func (c attentionCase) work() (words string, flops float64) {
	longest, bound := slices.Max(c.lengths), "up to "
	if slices.Min(c.lengths) == longest {
		bound = ""
	}
	for _, length := range c.lengths {
		scores := length * length
		if c.mask.causal {
			scores = length * (length + 1) / 2
		}
		flops += float64(4 * c.heads.Count * c.heads.Size * scores)
	}
	words = fmt.Sprintf("%d × %s%d, %d heads of %d", len(c.lengths), bound, longest, c.heads.Count, c.heads.Size)
	return words + rig.Flags(" bias", c.times.name != "", " no mask", !c.mask.causal), flops
}

// SDPAKernels lists the timed passes of softmax attention over sequences of these lengths.
func SDPAKernels(name string, lengths []int, heads, size int, isCausal bool) []rig.Timed {
	c := attentionCase{heads: rig.TightHeads(heads, size), lengths: lengths, mask: masking{causal: isCausal}, sampled: 24}.softmax()
	work, flops := c.work()
	return []rig.Timed{
		{Case: name, Pass: "forward", Work: work, FLOPs: flops, Run: c.forward},
		{Case: name, Pass: "backward", Work: work, FLOPs: 2.5 * flops, Run: c.backward},
	}
}

// HSTUKernels lists the timed passes of causal HSTU attention over sequences of these lengths.
func HSTUKernels(name string, lengths []int, heads, size int, biased, fp8 bool) []rig.Timed {
	c := attentionCase{heads: rig.TightHeads(heads, size), lengths: lengths, mask: causal, positions: slices.Max(lengths) + 11, sampled: 100}
	if biased {
		c.times = sortedTimes
	}
	if size > 64 {
		c.sampled = 24 // each costs the reference far more
	}
	work, flops := c.work()
	passes := []rig.Timed{{Case: name, Pass: "forward", Work: work, FLOPs: flops, Run: c.forward}, {Case: name, Pass: "backward", Work: work, FLOPs: 2.5 * flops, Run: c.backward}}
	if fp8 {
		c.fp8 = quantize.ByBlock
		passes = append(passes, rig.Timed{Case: name, Pass: "fp8", Work: work, FLOPs: flops, Run: c.forward})
	}
	return passes
}

package graph

import (
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
)

// Fold names a product into whose launch a device may take an op.
type Fold uint8

// The products.
const (
	IntoReader Fold = iota + 1 // the next op, if its first operand is this one's result
	IntoWriter                 // the op before, if its result is this one's first operand
	IntoSum                    // the last op that has only effects, and reads all that this one does
)

// fold joins each link that is too wide for a chain of this width with the product that its Fold names, if that is as wide.
// Attention leads the link that reads its result, whose launch can then finish its work.
func fold(steps []*step, readers map[*Value]int, width int) (folded []*step) {
	isWide := func(s *step) bool { return s.Link != nil && width > 0 && s.Width > width }
	var runs [][]*step
	for _, s := range steps {
		at := len(runs) - 1
		if s.Fold == IntoSum {
			at = lastSumOf(runs, s)
		}
		if at >= 0 && isWide(s) && isWide(runs[at][0]) && takes(runs[at], s) {
			runs[at] = append(runs[at], s)
		} else {
			runs = append(runs, []*step{s})
		}
	}
	for _, run := range runs {
		folded = append(folded, foldedStep(run, readers))
	}
	return folded
}

func takes(run []*step, next *step) bool {
	last := run[len(run)-1]
	feeds := len(next.In) > 0 && slices.Contains(last.Out, next.In[0])
	switch next.Fold {
	case IntoReader:
		return feeds && last.MixesRows
	case IntoWriter, IntoSum:
		return (feeds || next.Fold == IntoSum) && len(run) == 1 && last.Fold == 0
	}
	return feeds && last.Fold == IntoReader && !next.MixesRows
}

// lastSumOf returns the place of the last step that has only effects and reads all that s does, or −1.
func lastSumOf(runs [][]*step, s *step) int {
	for i, run := range slices.Backward(runs) {
		writes := slices.ContainsFunc(run[0].Out, func(out *Value) bool { return out.home != nowhere })
		if !writes && run[0].Link != nil && !slices.ContainsFunc(s.In, func(in *Value) bool { return !slices.Contains(run[0].In, in) }) {
			return i
		}
	}
	return -1
}

// passesTo reports whether s has results, and nothing but the next step reads any.
func (s *step) passesTo(next *step, readers map[*Value]int) bool {
	return next.Fold != IntoSum && !slices.ContainsFunc(s.Out, func(out *Value) bool {
		passes := out.movable() && readers[out] == 1 && slices.Contains(next.In, out)
		return out.home != nowhere && !passes
	})
}

// foldedStep returns one step that does the work of the run.
func foldedStep(run []*step, readers map[*Value]int) *step {
	if len(run) == 1 {
		return run[0]
	}
	folded, links := new(step), make([]kernels.Link, len(run))
	var names []string
	for i, s := range run {
		names, folded.In, folded.Out = append(names, s.Name), append(folded.In, s.In...), append(folded.Out, s.Out...)
		links[i].Passing = i+1 < len(run) && s.passesTo(run[i+1], readers)
	}
	folded.Name = strings.Join(names, " + ")
	folded.Launch = func(f *Frame) error {
		for i, s := range run {
			f.step = s
			links[i].Op = s.Link(f)
		}
		f.step = folded
		return f.Device.Chain(kernels.Chain{Links: links})
	}
	return folded
}

package graph

import (
	"slices"
	"strings"

	"github.com/transducer/transducer/kernels"
)

const (
	// maxLinks bounds a chain, all of whose values are in the arena at once.
	maxLinks = 10
	// lateBytes is how much the late steps may keep alive before they run.
	lateBytes = 512 << 20
)

// fuse returns the launches of some steps, with runs of links joined into chains for a device of this ChainWidth.
func fuse(steps []*step, readers map[*Value]int, width int) (launches []*step) {
	var run, late []*step
	waiting, held := map[*Value]bool{}, map[*Value]bool{} // the late steps' effects, and the memory that they read
	heldBytes := 0
	endRun := func() { launches, run = appendChain(launches, run, readers), nil }
	endLate := func() {
		for members := range byMilestone(late) {
			launches = appendChain(launches, members, readers)
		}
		late, heldBytes = nil, 0
		clear(waiting)
		clear(held)
	}
	for _, s := range steps {
		waits, links := slices.ContainsFunc(s.In, func(in *Value) bool { return waiting[in] }), s.Link != nil && width > 0 && s.Width <= width
		switch {
		case s.Launch == nil:
			for _, out := range s.Out {
				waiting[out] = waits
			}
		case links && !slices.ContainsFunc(s.Out, func(out *Value) bool { return out.home != nowhere }):
			late, waiting[s.Out[0]] = append(late, s), true
			for _, in := range s.In {
				if root, _ := in.root(); !held[root] {
					held[root], heldBytes = true, heldBytes+root.bytes()
				}
			}
		default:
			if waits || !links || s.MixesRows || len(run) == 0 || len(run) == maxLinks || !s.follows(run[len(run)-1]) {
				if endRun(); waits || heldBytes >= lateBytes {
					endLate()
				}
			}
			if run = append(run, s); !links {
				endRun()
			}
		}
	}
	endRun()
	endLate()
	return launches
}

// follows reports whether s reads the result of another step.
func (s *step) follows(before *step) bool {
	result, _ := before.Out[0].root()
	return slices.ContainsFunc(s.In, func(in *Value) bool {
		root, _ := in.root()
		return root == result
	})
}

// link is a step of a chain.
type link struct {
	*step
	passing bool
}

// appendChain appends one step that does the work of all the members, if there are any.
func appendChain(launches, members []*step, readers map[*Value]int) []*step {
	if len(members) < 2 {
		return append(launches, members...)
	}
	var links []link
	for i, s := range members {
		result := s.Out[0]
		links = append(links, link{s, i+1 < len(members) && result.movable() && readers[result] == 1 && slices.Contains(members[i+1].In, result)})
	}
	return append(launches, newChain(links))
}

func newChain(links []link) *step {
	chain := &step{links: links}
	var names []string
	for _, l := range links {
		names, chain.In, chain.Out = append(names, l.Name), append(chain.In, l.In...), append(chain.Out, l.Out...)
	}
	chain.Name = strings.Join(names, " + ")
	chain.fixed = !slices.ContainsFunc(slices.Concat(chain.In, chain.Out), func(v *Value) bool {
		isIndex := v.Type == kernels.I32 || v.Type == kernels.I64
		return isIndex && v.producer != nil || v.Live != nil && v.Live.producer != nil
	})
	return chain
}

// together counts the leading steps that are one call of the device. Neighbouring chains are, so that it can make one launch of them.
func together(steps []*step) int {
	joins := func(s *step) bool { return s.fixed && s.Out[0].home != nowhere }
	count := 1
	for count < len(steps) && joins(steps[0]) && joins(steps[count]) {
		count++
	}
	return count
}

// launch calls the device for one step, or for some chains.
func (f *Frame) launch(steps []*step) error {
	if f.step = steps[0]; f.step.links == nil {
		return f.step.Launch(f)
	}
	chain := kernels.Chain{Fixed: f.step.fixed}
	for _, s := range steps {
		for _, l := range s.links {
			f.step = l.step
			chain.Links = append(chain.Links, kernels.Link{Op: l.Link(f), Passing: l.passing})
		}
	}
	f.step = steps[0]
	return f.Device.Chain(chain)
}

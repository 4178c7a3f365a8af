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

// appendChain appends one step that does the work of all the members, if there are any.
func appendChain(launches, members []*step, readers map[*Value]int) []*step {
	if len(members) < 2 {
		return append(launches, members...)
	}
	var chain step
	var names []string
	for _, s := range members {
		names, chain.In, chain.Out = append(names, s.Name), append(chain.In, s.In...), append(chain.Out, s.Out...)
	}
	chain.Name = strings.Join(names, " + ")
	fixed := !slices.ContainsFunc(slices.Concat(chain.In, chain.Out), func(v *Value) bool {
		isIndex := v.Type == kernels.I32 || v.Type == kernels.I64
		return isIndex && v.producer != nil || v.Live != nil && v.Live.producer != nil
	})
	links := make([]kernels.Link, len(members))
	for i, s := range members[:len(members)-1] {
		result := s.Out[0]
		links[i].Passing = result.movable() && readers[result] == 1 && slices.Contains(members[i+1].In, result)
	}
	chain.Launch = func(f *Frame) error {
		for i, s := range members {
			f.step = s
			links[i].Op = s.Link(f)
		}
		f.step = &chain
		return f.Device.Chain(kernels.Chain{Links: links, Fixed: fixed})
	}
	return append(launches, &chain)
}

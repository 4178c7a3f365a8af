package graph

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/internal/number"
)

// alignment is that of every value in an arena or a block, in bytes: whole cache
// lines on the CPU, and more than a GPU's copy engine needs.
const alignment = 256

func align(bytes int) int { return number.RoundUp(bytes, alignment) }

// Lower turns the graph into a plan that works in arena. It ends the Builder's use.
func (b *Builder) Lower(arena *Arena) (*Plan, error) {
	if b.err != nil {
		return nil, b.err
	}
	steps, readers := b.wantedSteps()
	foldSums(steps, readers)
	for _, s := range steps {
		for _, out := range s.Out {
			if out.optional && readers[out] == 0 {
				out.home = nowhere
			}
		}
	}
	plan := &Plan{arena: arena, steps: fuse(fold(steps, readers, b.info.ChainWidth), readers, b.info.ChainWidth)}
	plan.arenaBytes = place(lifetimes(plan.steps))
	plan.milestones = placeMilestones(b.milestones, plan.steps)
	if err := plan.block.open(arena.device, b.inputs, b.outputs); err != nil {
		return nil, err
	}
	b.Failf("the graph is already lowered")
	return plan, nil
}

// wantedSteps returns the steps that a kept value depends on, in order, and how
// often each value is read or kept.
func (b *Builder) wantedSteps() (steps []*step, readers map[*Value]int) {
	readers = map[*Value]int{}
	for _, value := range b.kept {
		readers[value]++
	}
	for _, s := range slices.Backward(b.steps) {
		if slices.ContainsFunc(s.Out, func(out *Value) bool { return readers[out] > 0 }) {
			steps = append(steps, s)
			for _, in := range s.In {
				readers[in]++
			}
		}
	}
	slices.Reverse(steps)
	return steps, readers
}

// foldSums removes each sum of gradients whose later term comes from an op that
// can add the earlier one as it writes.
func foldSums(steps []*step, readers map[*Value]int) {
	for _, s := range steps {
		if !s.isSum || s.Launch == nil {
			continue
		}
		early, late := s.In[0], s.In[1]
		if late.producer == nil || early.producer != nil && early.producer.index > late.producer.index {
			early, late = late, early
		}
		host := late.producer
		if host != nil && host.Sums && host.addend == nil && host.Out[0] == late && host != early.producer && late.movable() && readers[late] == 1 {
			host.addend, host.In = early, append(host.In, early)
			late.parent, s.Out[0].producer = s.Out[0], host
			s.Launch = nil
		}
	}
}

// span is some ops in the order in which they run.
type span struct{ first, last int }

func (s span) meets(other span) bool { return s.first <= other.last && other.first <= s.last }

// lifetime is when a value's memory is in use.
type lifetime struct {
	value         *Value
	ops, launches span
	passes        bool // from link to link, so that a fused launch never touches it
}

// meets reports whether two values need memory of their own. A chain's links run at once, but one that passes needs it only if they run apart.
func (l *lifetime) meets(other *lifetime) bool {
	if l.passes || other.passes {
		return l.ops.meets(other.ops)
	}
	return l.launches.meets(other.launches)
}

func lifetimes(launches []*step) []*lifetime {
	var all []*lifetime
	byRoot, op := map[*Value]*lifetime{}, 0
	for i, launch := range launches {
		links := launch.links
		if links == nil {
			links = []link{{step: launch}}
		}
		for _, l := range links {
			op++
			for _, value := range slices.Concat(l.In, l.Out) {
				root, _ := value.root()
				if root.home != inArena {
					continue
				}
				if byRoot[root] == nil {
					byRoot[root] = &lifetime{root, span{first: op}, span{first: i}, l.passing && !l.MixesRows && root == l.Out[0]}
					all = append(all, byRoot[root])
				}
				byRoot[root].ops.last, byRoot[root].launches.last = op, i
			}
		}
	}
	return all
}

// place gives each value, the largest first, the lowest offset that is free
// throughout its lifetime. It returns the size of the arena.
func place(lives []*lifetime) (arenaBytes int) {
	slices.SortStableFunc(lives, func(a, b *lifetime) int { return cmp.Compare(b.value.bytes(), a.value.bytes()) })
	var placed []*lifetime // by offset
	for _, life := range lives {
		offset, size := 0, align(life.value.bytes())
		for _, other := range placed {
			if other.value.offset >= offset+size {
				break
			}
			if life.meets(other) {
				offset = max(offset, other.value.offset+align(other.value.bytes()))
			}
		}
		life.value.offset = offset
		at, _ := slices.BinarySearchFunc(placed, offset, func(other *lifetime, offset int) int { return cmp.Compare(other.value.offset, offset) })
		placed = slices.Insert(placed, at, life)
		arenaBytes = max(arenaBytes, offset+size)
	}
	return arenaBytes
}

package graph

import (
	"iter"
	"slices"

	"github.com/transducer/transducer/kernels"
)

// Milestone marks the point from which a plan adds nothing more to the gradients of some parameters.
// It follows Backward. The plan is recorded in parts, between which [Plan.RunInParts] lets its caller act.
func (b *Builder) Milestone(parameters ...*Value) {
	if !b.differentiated {
		b.Failf("a milestone must follow Backward")
	}
	b.milestones++
	var mark func(effect *Value)
	mark = func(effect *Value) {
		if s := effect.producer; s != nil && s.isSum {
			mark(s.In[0])
			mark(s.In[1])
		} else {
			effect.milestones = append(effect.milestones, b.milestones-1)
		}
	}
	for _, parameter := range parameters {
		if effect := b.effects[parameter]; effect != nil {
			mark(effect)
		}
	}
}

// byMilestone cuts late steps where they turn to the gradients of another milestone, so that none waits for the next one's.
func byMilestone(late []*step) iter.Seq[[]*step] {
	return func(yield func([]*step) bool) {
		for first, end := 0, 1; first < len(late); end++ {
			if end < len(late) && slices.Equal(late[end].Out[0].milestones, late[first].Out[0].milestones) {
				continue
			}
			if !yield(late[first:end]) {
				return
			}
			first = end
		}
	}
}

// placeMilestones counts the launches up to each milestone.
func placeMilestones(count int, launches []*step) []int {
	places := make([]int, count)
	for i, launch := range launches {
		for _, out := range launch.Out {
			for _, milestone := range out.milestones {
				places[milestone] = i + 1
			}
		}
	}
	return places
}

// Milestones says how many launches come before each of the Builder's, to be read only.
func (p *Plan) Milestones() []int { return p.milestones }

// RunInParts is Run, and calls reached at each milestone with the number of launches so far. What that gives the device runs in their order.
func (p *Plan) RunInParts(reached func(launches int) error) error {
	p.reached = reached
	defer func() { p.reached = nil }()
	return p.Run()
}

// parts is the program of a plan with milestones.
type parts struct {
	plan     *Plan
	programs []kernels.Program
	ends     []int
}

func (p *Plan) recordParts() (kernels.Program, error) {
	if len(p.milestones) == 0 {
		return p.arena.device.Record(p.launch)
	}
	all, part, first := &parts{plan: p}, *p, 0
	for _, end := range slices.Sorted(slices.Values(append(slices.Clip(p.milestones), len(p.steps)))) {
		if end == first {
			continue
		}
		part.steps, first = p.steps[first:end], end
		program, err := p.arena.device.Record(part.launch)
		if err != nil {
			all.Free()
			return nil, err
		}
		all.programs, all.ends = append(all.programs, program), append(all.ends, end)
	}
	return all, nil
}

func (p *parts) Run() error {
	for i, program := range p.programs {
		err := program.Run()
		if err == nil && p.plan.reached != nil {
			err = p.plan.reached(p.ends[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parts) Free() {
	for _, program := range p.programs {
		program.Free()
	}
}

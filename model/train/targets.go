package train

import (
	"github.com/transducer/transducer/model"
	"github.com/transducer/transducer/model/dataset"
)

// targets numbers the targets of a split's cases, and says how they are to be ranked.
type targets struct {
	split   *dataset.Split
	seen    model.Seen
	options EvalOptions
	cutoffs []int

	users    int
	first    []int  // case i has the targets first[i] to first[i+1]
	repeated []bool // whether the user had the target before
}

func newTargets(split *dataset.Split, seen model.Seen, options EvalOptions) *targets {
	t := &targets{split: split, seen: seen, options: options, cutoffs: options.cutoffs(), first: []int{0}}
	lastCase := make([]int, len(split.Log.Items)) // from 1
	for i, c := range split.Cases {
		if i == 0 || c.User != split.Cases[i-1].User {
			t.users++
		}
		for _, item := range c.History.Items {
			lastCase[item] = i + 1
		}
		for _, item := range c.Targets {
			t.repeated = append(t.repeated, lastCase[item] == i+1)
		}
		t.first = append(t.first, len(t.repeated))
	}
	return t
}

// listLen is how much of each list coverage looks at.
func (t *targets) listLen() int { return t.cutoffs[len(t.cutoffs)-1] }

func (t *targets) newOutcome(items, catalogue int) outcome {
	o := outcome{ranks: make([]int32, len(t.repeated)), catalogue: catalogue}
	if !t.options.brief {
		o.bestPlaces = make([]int32, items)
	}
	return o
}

// record puts an outcome in its place in each of a report's scores.
func (t *targets) record(r *Report, o *outcome, place func(*Scores) *Metrics) {
	var fresh, repeated []int32
	for target, rank := range o.ranks {
		if t.repeated[target] {
			repeated = append(repeated, rank)
		} else {
			fresh = append(fresh, rank)
		}
	}
	r.Targets, *place(&r.Scores) = len(o.ranks), o.metrics(t.cutoffs)
	r.New.Targets, *place(&r.New) = len(fresh), metricsOf(fresh, t.cutoffs)
	r.Repeated.Targets, *place(&r.Repeated) = len(repeated), metricsOf(repeated, t.cutoffs)
}

package eval

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/transducer/transducer/model/internal/invalid"
)

const (
	// MaxCutoff is the paper's: a target ranked beyond it, or not at all, counts as ranked just after it.
	MaxCutoff = 2500
	// MainCutoff is the length of list that every report has.
	MainCutoff = 10
)

// Metric gives each target a value by its rank.
type Metric struct {
	kind   string // hr, ndcg or mrr
	Cutoff int    // 0 for mrr
}

var mrr = Metric{kind: "mrr"}

// ParseMetric reads "mrr", "hr@K" or "ndcg@K".
func ParseMetric(name string) (Metric, error) {
	kind, at, _ := strings.Cut(strings.ToLower(strings.TrimSpace(name)), "@")
	if kind == mrr.kind && at == "" {
		return mrr, nil
	}
	cutoff, err := strconv.Atoi(at)
	if kind != "hr" && kind != "ndcg" || err != nil || cutoff < 1 || cutoff > MaxCutoff {
		return Metric{}, invalid.Errorf("EvalOptions.Metric %.40q is not mrr, hr@K or ndcg@K with K from 1 to %d", name, MaxCutoff)
	}
	return Metric{kind, cutoff}, nil
}

func (m Metric) String() string {
	if m == mrr {
		return m.kind
	}
	return fmt.Sprintf("%s@%d", m.kind, m.Cutoff)
}

// Of takes a rank from 1; 0 is a miss.
func (m Metric) Of(rank int32) float64 {
	if rank == 0 || rank > MaxCutoff {
		rank = MaxCutoff + 1
	}
	switch {
	case m == mrr:
		return 1 / float64(rank)
	case int(rank) > m.Cutoff:
		return 0
	case m.kind == "hr":
		return 1
	}
	return 1 / math.Log2(float64(rank+1))
}

// Means averages each metric over some ranks, by its name.
func Means(ranks []int32, cutoffs []int) map[string]float64 {
	means, counts := map[string]float64{}, histogram(ranks)
	mean := func(m Metric) {
		sum := 0.0
		for rank, count := range counts {
			if count > 0 {
				sum += float64(count) * m.Of(int32(rank))
			}
		}
		means[m.String()] = sum / float64(max(len(ranks), 1))
	}
	mean(mrr)
	for _, cutoff := range cutoffs {
		mean(Metric{"hr", cutoff})
		mean(Metric{"ndcg", cutoff})
	}
	return means
}

// histogram counts each place up to MaxCutoff, and all others as 0.
func histogram(places []int32) []int {
	counts := make([]int, MaxCutoff+1)
	for _, place := range places {
		if place > MaxCutoff {
			place = 0
		}
		counts[place]++
	}
	return counts
}

// Outcome is how a model or a baseline did.
type Outcome struct {
	Ranks []int32 // of each target, from 1; 0 is a miss, as any beyond MaxCutoff may be
	// bestPlaces is each item's best place in any case's list, from 1; 0 if it was in none.
	bestPlaces []int32
	catalogue  int
}

// show is safe for concurrent use.
func (o *Outcome) show(item int32, place int) {
	for best := &o.bestPlaces[item]; ; {
		if was := atomic.LoadInt32(best); was != 0 && was <= int32(place) || atomic.CompareAndSwapInt32(best, was, int32(place)) {
			return
		}
	}
}

// Means describes all targets, and adds the share of the catalogue that is shown to anyone.
func (o *Outcome) Means(cutoffs []int) map[string]float64 {
	metrics := Means(o.Ranks, cutoffs)
	if o.bestPlaces == nil {
		return metrics
	}
	items := histogram(o.bestPlaces)
	for _, cutoff := range cutoffs {
		shown := 0
		for _, count := range items[1 : cutoff+1] {
			shown += count
		}
		metrics[fmt.Sprint("coverage@", cutoff)] = float64(shown) / float64(o.catalogue)
	}
	return metrics
}

package train

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/model/internal/core"
)

const (
	// maxCutoff is the paper's: a target ranked beyond it, or not at all, counts as ranked just after it.
	maxCutoff  = 2500
	mainCutoff = 10
)

// Metrics are means over targets.
type Metrics struct {
	HR10   float64 // the share ranked in the first 10
	NDCG10 float64 // 1 / log₂(rank + 1) in the first 10, else 0
	MRR    float64 // 1 / rank

	byName map[string]float64
}

// Get returns a metric by its name in the JSON: "mrr", or "hr@", "ndcg@" or "coverage@" and one of the report's cut-offs.
func (m Metrics) Get(name string) (value float64, known bool) {
	value, known = m.byName[name]
	return value, known
}

// metric gives each target a value by its rank.
type metric struct {
	kind   string // hr, ndcg or mrr
	cutoff int
}

var mrr = metric{kind: "mrr"}

func parseMetric(name string) (metric, error) {
	kind, at, _ := strings.Cut(strings.ToLower(strings.TrimSpace(name)), "@")
	if kind == mrr.kind && at == "" {
		return mrr, nil
	}
	cutoff, err := strconv.Atoi(at)
	if kind != "hr" && kind != "ndcg" || err != nil || cutoff < 1 || cutoff > maxCutoff {
		return metric{}, core.Invalidf("--metric %.40q is not mrr, hr@K or ndcg@K with K from 1 to %d", name, maxCutoff)
	}
	return metric{kind, cutoff}, nil
}

func (m metric) String() string {
	if m == mrr {
		return m.kind
	}
	return fmt.Sprintf("%s@%d", m.kind, m.cutoff)
}

// of takes a rank from 1; 0 is a miss.
func (m metric) of(rank int32) float64 {
	if rank == 0 || rank > maxCutoff {
		rank = maxCutoff + 1
	}
	switch {
	case m == mrr:
		return 1 / float64(rank)
	case int(rank) > m.cutoff:
		return 0
	case m.kind == "hr":
		return 1
	}
	return 1 / math.Log2(float64(rank+1))
}

// metricsOf averages over some ranks. The cut-offs include the main one.
func metricsOf(ranks []int32, cutoffs []int) Metrics {
	means := map[string]float64{}
	mean := func(m metric) {
		sum := 0.0
		for _, rank := range ranks {
			sum += m.of(rank)
		}
		means[m.String()] = sum / float64(max(len(ranks), 1))
	}
	mean(mrr)
	for _, cutoff := range cutoffs {
		mean(metric{"hr", cutoff})
		mean(metric{"ndcg", cutoff})
	}
	return Metrics{HR10: means["hr@10"], NDCG10: means["ndcg@10"], MRR: means["mrr"], byName: means}
}

// outcome is how a model or a baseline did.
type outcome struct {
	ranks []int32 // of each target, from 1; 0 is a miss
	// bestPlaces is each item's best place in any case's list, from 1; 0 if it was in none.
	bestPlaces []int32
	catalogue  int
}

func (o *outcome) show(item int32, place int) {
	if best := o.bestPlaces[item]; best == 0 || int32(place) < best {
		o.bestPlaces[item] = int32(place)
	}
}

// metrics describes all targets, and adds the share of the catalogue that is shown to anyone.
func (o *outcome) metrics(cutoffs []int) Metrics {
	metrics := metricsOf(o.ranks, cutoffs)
	if o.bestPlaces == nil {
		return metrics
	}
	places := slices.Sorted(slices.Values(o.bestPlaces))
	neverShown, _ := slices.BinarySearch(places, 1)
	for _, cutoff := range cutoffs {
		end, _ := slices.BinarySearch(places, int32(cutoff+1))
		metrics.byName[fmt.Sprint("coverage@", cutoff)] = float64(end-neverShown) / float64(o.catalogue)
	}
	return metrics
}

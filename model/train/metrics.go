package train

import "math"

const (
	cutoff = 10
	// lastRank is the paper's: a target ranked beyond 2,500, or not at all, counts as ranked here.
	lastRank = 2501
)

// Metrics are means over targets.
type Metrics struct {
	HR10   float64 `json:"hr@10"`   // the share ranked in the first 10
	NDCG10 float64 `json:"ndcg@10"` // 1 / log₂(rank + 1) in the first 10, else 0
	MRR    float64 `json:"mrr"`     // 1 / rank
}

// add counts one target's rank, from 1; 0 is a miss.
func (m *Metrics) add(rank int) {
	if rank == 0 || rank > lastRank {
		rank = lastRank
	}
	if rank <= cutoff {
		m.HR10++
		m.NDCG10 += 1 / math.Log2(float64(rank+1))
	}
	m.MRR += 1 / float64(rank)
}

// Get returns a metric by its name in the JSON, such as "ndcg@10".
func (m Metrics) Get(name string) (value float64, known bool) {
	value, known = map[string]float64{"hr@10": m.HR10, "ndcg@10": m.NDCG10, "mrr": m.MRR}[name]
	return value, known
}

func (m *Metrics) divide(targets int) {
	m.HR10 /= float64(targets)
	m.NDCG10 /= float64(targets)
	m.MRR /= float64(targets)
}

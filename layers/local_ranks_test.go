package layers

import (
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// localRank is [Ranks] for goroutines of one process.
type localRank struct {
	device kernels.Device
	rank   int
	mail   [][]chan []float32 // by sender, then receiver
}

func localRanks(size int) []*localRank {
	ranks, mail := make([]*localRank, size), make([][]chan []float32, size)
	for rank := range ranks {
		ranks[rank] = &localRank{rank: rank, mail: mail}
		for range size {
			mail[rank] = append(mail[rank], make(chan []float32, 1))
		}
	}
	return ranks
}

func (r *localRank) exchange(own []float32) (all [][]float32) {
	for _, to := range r.mail[r.rank] {
		to <- own
	}
	for _, from := range r.mail {
		all = append(all, <-from[r.rank])
	}
	return all
}

// combine writes to out what merge makes of every rank's own.
func (r *localRank) combine(own, out kernels.Tensor, merge func(all ...[]float32) []float32) error {
	values := make([]float32, own.Rows*own.Cols)
	err := r.device.Read(number.View[byte](values), own.Buffer, own.Offset)
	if all := r.exchange(values); err == nil {
		err = r.device.Write(out.Buffer, out.Offset, number.View[byte](merge(all...)))
	}
	return err
}

func (r *localRank) Counts(own int) (counts []int, _ error) {
	for _, count := range r.exchange([]float32{float32(own)}) {
		counts = append(counts, int(count[0]))
	}
	return counts, nil
}

func (r *localRank) AllReduce(x kernels.Tensor) error {
	return r.combine(x, x, func(all ...[]float32) []float32 {
		sum := make([]float32, len(all[0]))
		for _, values := range all {
			for i, value := range values {
				sum[i] += value
			}
		}
		return sum
	})
}

func (r *localRank) AllGather(own, all kernels.Tensor) error {
	return r.combine(own, all, slices.Concat[[]float32])
}

package cpu

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cpu/internal/vec"
	"github.com/transducer/transducer/kernels/internal/check"
)

func (d *device) CrossEntropy(args kernels.CrossEntropy) error {
	b := d.bind("CrossEntropy", check.CrossEntropy(args, kernels.F32))
	scores, offsets, targets := b.matrix(args.Scores), b.floats(args.Offsets), b.int32s(args.Targets)
	live, total, loss, dScores := b.live(args.Live), b.int32s(args.Total), b.floats(args.Loss), b.matrix(args.DScores)
	return b.launch(func() error {
		if !scores.present() {
			return nil
		}
		losses, err := reserve(d, &d.work.floats, live.of(scores.rows))
		if err != nil {
			return err
		}
		weight := 1 / float32(max(total[0], 1))
		d.pool.spans(len(losses), scores.cols*2*slowCost, func(_ *worker, first, end int) {
			for t := first; t < end; t++ {
				row := dScores.row(t)
				if losses[t] = 0; !within(targets[t], len(row)) {
					clear(row)
					continue
				}
				vec.Combine(row, scores.row(t), offsets, 1/args.Temperature, 1)
				losses[t] = softmaxGradient(row, int(targets[t]), weight/args.Temperature)
			}
		})
		var sum float64
		for _, value := range losses {
			sum += float64(value)
		}
		loss[0] += float32(sum) * weight
		return nil
	})
}

// softmaxGradient replaces logits with factor × the gradient of the target's cross-entropy, and returns that loss.
func softmaxGradient(logits []float32, target int, factor float32) float32 {
	logit, largest := logits[target], vec.Max(logits)
	vec.Exp(logits, logits, -largest)
	own := logits[target]
	logits[target] = 0
	others := vec.Sum(logits)
	logits[target] = -others // p − 1, without cancellation when p is near 1
	vec.Scale(logits, logits, factor/(own+others))
	return largest - logit + float32(math.Log(float64(own+others)))
}

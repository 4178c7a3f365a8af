package blend

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
)

// Update returns the blend with its fits brought up to date by examples that neither they nor the network have learnt from.
func (b *Blend) Update(examples []*Example) *Blend {
	updated := *b
	var group sync.WaitGroup
	for u, fit := range updated.fits() {
		var views []*Example
		for _, e := range examples {
			if view := e.view(use(u)); view != nil {
				views = append(views, view)
			}
		}
		if len(views) > 0 {
			group.Go(func() { *fit = fit.update(use(u), views) })
		}
	}
	group.Wait()
	return &updated
}

// memory is the number of cases after which older ones count for 1/e.
const memory = 2000

func (f Fit) update(use use, examples []*Example) Fit {
	const priorCases = 10
	cases := float64(len(examples))
	isFirst := cases > 2*f.Cases // so that the old weights say little of how the new ones will do
	if !isFirst {
		f = f.choose(use, examples)
	}
	fitted := descend(f.Fitted, use, examples, isFirst)
	f.Fitted = f.Fitted.towards(&fitted, float32(cases/(cases+max(f.Cases, priorCases))))
	f.Cases = min(f.Cases+cases, memory)
	if isFirst {
		return f.choose(use, examples)
	}
	return f.choose(use, nil)
}

// descend minimises the loss by Adam, from some weights on. A later fit takes fewer and smaller steps, to stay near them.
func descend(w Weights, use use, examples []*Example, isFirst bool) Weights {
	const batch, beta1, beta2, hiddenDecay = 32, 0.9, 0.99, 0.05
	steps, rate := min(20+len(examples)/2, 400), 0.05
	if !isFirst {
		steps, rate = min(10+len(examples)/4, 400), 0.02
	}
	var mean, variance Weights
	var l loss
	random, examples := rand.New(rand.NewPCG(0, 0)), slices.Clone(examples)
	random.Shuffle(len(examples), func(i, j int) { examples[i], examples[j] = examples[j], examples[i] })
	untrained, changed := make([][]int32, len(examples)), new(Example)
	for i, e := range examples {
		untrained[i] = e.someUntrained(random)
	}
	for step := range steps {
		l.gradient = Weights{}
		for i := range batch {
			next := (step*batch + i) % len(examples)
			changed.setUntrained(examples[next], untrained[next])
			l.add(&w, changed)
		}
		correction := math.Sqrt(1-math.Pow(beta2, float64(step+1))) / (1 - math.Pow(beta1, float64(step+1)))
		size := float32(rate * correction * float64(steps-step) / float64(steps))
		for i, g := range l.gradient {
			mean[i], variance[i] = beta1*mean[i]+(1-beta1)*g, beta2*variance[i]+(1-beta2)*g*g
			move := mean[i] / (float32(math.Sqrt(float64(variance[i]))) + 1e-4)
			if i == sequenceAt {
				move *= 4 // a cosine is small beside the other inputs
			} else if i >= outputAt && (i-inputsAt)%len(layer{}) != linearUnit {
				move += hiddenDecay * w[i]
			}
			w[i] -= size * move
		}
		w[trendAt+eventlessInput] = max(w[trendAt+eventlessInput], leastEventless)
		if w[sequenceAt] = max(w[sequenceAt], leastSequence); use == fallingBack {
			w[sequenceAt] = leastSequence
		}
	}
	return w
}

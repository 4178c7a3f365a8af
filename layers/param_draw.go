package layers

import (
	"encoding/binary"
	"math/big"
	"math/rand/v2"
	"runtime"
	"slices"

	"github.com/transducer/transducer/internal/spill"
	"github.com/transducer/transducer/internal/spread"
)

// Draw returns initial values.
func (p *Param) Draw(random *rand.Rand) []float32 {
	if p.start != nil {
		return slices.Clone(p.start)
	}
	values := make([]float32, p.Len())
	p.init.fill(values, random)
	return values
}

func (init Init) fill(values []float32, random *rand.Rand) {
	for i := range values {
		values[i] = float32(init(random))
	}
}

// A value takes one or more of a generator's numbers, so a core that starts among them may start inside a value.
// It soon falls in step, and its values from before leadNumbers are left to the stretch before.
const (
	stretchBits    = 16
	stretchNumbers = 1 << stretchBits
	leadNumbers    = 64
)

// DrawOnCores returns the values of [Param.Draw] for a generator in that state, on all cores. The [Init] must keep no state.
func (p *Param) DrawOnCores(state rand.PCG) []float32 {
	cores := runtime.GOMAXPROCS(0)
	if p.start != nil || cores == 1 || p.Len() < 4*stretchNumbers {
		return p.Draw(rand.New(&state))
	}
	values, stretches := spill.OnHeap[float32](p.Len()), make([]stretch, min(2*cores, p.Len()/stretchNumbers))
	rest, start, lead, inStep := values, state, 0, true
	for len(rest) > 0 && inStep {
		for i := range stretches {
			stretches[i].source, stretches[i].lead = countedPCG{PCG: start}, lead
			start, lead = afterStretch(start), leadNumbers
		}
		spread.Each(cores, len(stretches), func(_, i int) { stretches[i].draw(p.init) })
		places := make([][]float32, len(stretches))
		for i := 0; i < len(stretches) && inStep; i++ {
			if s := &stretches[i]; s.first == state {
				places[i], rest, state = rest, rest[min(len(s.values), len(rest)):], s.source.PCG
			} else {
				inStep = false
			}
		}
		spread.Each(cores, len(stretches), func(_, i int) { copy(places[i], stretches[i].values) })
	}
	p.init.fill(rest, rand.New(&state))
	return values
}

// stretch is the values that start among some of a generator's numbers.
type stretch struct {
	source countedPCG
	lead   int
	first  rand.PCG // the state before its first value
	values []float32
	_      [64]byte // so that no two cores write to one cache line
}

func (s *stretch) draw(init Init) {
	const end = stretchNumbers + leadNumbers
	random := rand.New(&s.source)
	for dropped := 0; s.source.given < s.lead && dropped < s.lead; dropped++ { // an Init may take no number at all
		init(random)
	}
	s.first, s.values = s.source.PCG, slices.Grow(s.values[:0], end)
	for s.source.given < end && len(s.values) < end {
		s.values = append(s.values, float32(init(random)))
	}
}

type countedPCG struct {
	rand.PCG
	given int
}

func (c *countedPCG) Uint64() uint64 {
	c.given++
	return c.PCG.Uint64()
}

// afterStretch returns a generator's state stretchNumbers later. Each number takes its 128 bits from s to factor × s + term.
func afterStretch(state rand.PCG) rand.PCG {
	integer := func(state rand.PCG, numbers int) *big.Int {
		for range numbers {
			state.Uint64()
		}
		encoded, _ := state.MarshalBinary() // which cannot fail
		return new(big.Int).SetBytes(encoded[len(encoded)-16:])
	}
	term, modulus := integer(*rand.NewPCG(0, 0), 1), new(big.Int).Lsh(big.NewInt(1), 128)
	factor := new(big.Int).Sub(integer(*rand.NewPCG(0, 1), 1), term)
	for range stretchBits {
		term.Add(term, new(big.Int).Mul(term, factor)).Mod(term, modulus)
		factor.Mul(factor, factor).Mod(factor, modulus)
	}
	later := factor.Mul(factor, integer(state, 0)).Add(factor, term).Mod(factor, modulus).FillBytes(make([]byte, 16))
	return *rand.NewPCG(binary.BigEndian.Uint64(later), binary.BigEndian.Uint64(later[8:]))
}

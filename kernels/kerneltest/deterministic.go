package kerneltest

import (
	"bytes"
	"testing"

	"github.com/transducer/transducer/kernels"
)

// RunDeterministic checks that each operation that sums in parallel writes the same bits
// in 30 runs, and that they are right. The inputs are large enough for the order to vary if it can.
func RunDeterministic(t *testing.T, device kernels.Device) {
	attention := causalCase(tightHeads(4, 32), 400, 70, 333, 1, 190, 257).checking(40)
	attention.dead = 0 // dead rows may be written with anything
	wide, targets := attention, attention.withMask(masking{causal: true, contexts: 5, targets: 100})
	wide.heads = tightHeads(1, 128)
	short := causalCase(tightHeads(4, 32), 200, 70, 130, 1, 190).checking(40)
	short.dead = 0
	var l list
	for _, c := range []attentionCase{
		attention, wide, targets, attention.withTimes(sortedTimes), short.withDense(1), short.withDense(4).withTimes(sortedTimes),
	} {
		l.add("HSTUBackward,"+c.String(), c.backward)
	}
	deterministicSDPACases(&l)
	l.add("EmbedBackward", embedCase{shape: shape{whole(8000), 64}, items: 37, positions: true, dropout: true}.backward)
	l.add("SampledSoftmaxBackward", softmaxCase{shape: shape{whole(1500), 64}, items: 50, negatives: 32, temperature: 0.05}.backward)
	l.add("AffineNormBackward", affineCase{normCase{shape: shape{whole(4000), 72}, gate: true}, false, true}.backward)
	l.add("ColumnSum", shape{whole(30000), 72}.columnSum)
	l.add("MatMul,TN", matMulCase{layout: kernels.TN, rows: whole(20000), n: 72, inner: 50}.run)
	l.add("MatMulFP8,accumulate", accumulateCase{40, 72, whole(8192)}.run)
	for _, c := range l.cases {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(device, c.name, c.variant)
			defer r.free()
			r.repeat = r.expectSameBits
			c.run(r)
			if err := r.err(); err != nil {
				t.Error(err)
			}
		})
	}
}

// expectSameBits repeats an operation that has just run, each time from the same start.
func (r *rig) expectSameBits(operation func() error) {
	const runs = 30
	first := map[kernels.Buffer][]byte{}
	for buffer, home := range r.regions {
		if len(home.outputs) > 0 {
			first[buffer] = r.read(buffer, 0, len(home.image))
		}
	}
	for run := 2; run <= runs && len(r.failures) == 0; run++ {
		for buffer := range first {
			r.ok(r.device.Write(buffer, 0, r.regions[buffer].image))
		}
		r.ok(operation())
		for buffer, want := range first {
			if got := r.read(buffer, 0, len(want)); !r.stopped && !bytes.Equal(got, want) {
				r.failf("%s: run %d wrote other bits than the first", r.regions[buffer].name, run)
			}
		}
	}
}

// deterministicSDPACases have sums over tiles, over grouped heads, and over all that shares a bias.
func deterministicSDPACases(l *list) {
	long, short := causalCase(tightHeads(4, 32), 400, 70, 333, 1, 190).checking(40), causalCase(tightHeads(4, 16), 200, 70, 130, 1)
	long.dead, short.dead = 0, 0 // dead rows may be written with anything
	wide := long.withMask(masking{})
	wide.heads, wide.lengths = tightHeads(1, 128), long.lengths[:2]
	for _, c := range []sdpaCase{
		long.softmax(), wide.softmax(), long.withKeyHeads(1).softmax().withDropout(0.2),
		short.softmax().withBias("11QK", ""), short.withKeyHeads(2).softmax().withBias("1H1K", ""),
	} {
		l.add("SDPABackward,"+c.String(), c.backward)
	}
}

// Package kerneltest is the one list of cases that checks a [kernels.Device] against
// the float64 references, and the kernel benchmarks that share its set-up.
//
// Inputs are exact in bf16. Whatever the contract says to ignore holds NaN, outputs
// start as NaN, sums start away from zero, and every byte outside the outputs must
// be as it was afterwards. bounds.go says how near a result must be.
package kerneltest

import (
	"cmp"
	"os"
	"testing"

	"github.com/transducer/transducer/kernels"
)

var operations = []struct {
	name  string
	cases func(*list)
}{
	{"Device", deviceCases},
	{"Copy", copyCases},
	{"Add", addCases},
	{"ColumnSum", columnSumCases},
	{"Activate", func(l *list) { activateCases(l, activateCase.forward) }},
	{"ActivateBackward", func(l *list) { activateCases(l, activateCase.backward) }},
	{"SiLUBackward", siluBackwardCases},
	{"Norm", normCases},
	{"NormBackward", normBackwardCases},
	{"AffineNorm", affineNormCases},
	{"AffineNormBackward", affineNormBackwardCases},
	{"Embed", func(l *list) { embedCases(l, embedCase.forward) }},
	{"EmbedBackward", func(l *list) { embedCases(l, embedCase.backward) }},
	{"MatMul", matMulCases},
	{"Quantize", quantizeCases},
	{"MatMulFP8", matMulFP8Cases},
	{"HSTU", func(l *list) { attentionCases(attentionList{l, false}) }},
	{"HSTUBackward", func(l *list) { attentionCases(attentionList{l, true}) }},
	{"SDPA", func(l *list) { sdpaCases(sdpaList{attentionList{l, false}}) }},
	{"SDPABackward", func(l *list) { sdpaCases(sdpaList{attentionList{l, true}}) }},
	{"Rotate", rotateCases},
	{"QuantizeHeads", quantizeHeadsCases},
	{"WriteCache", writeCacheCases},
	{"SampleNegatives", negativesCases},
	{"SampledSoftmax", func(l *list) { softmaxCases(l, softmaxCase.forward) }},
	{"SampledSoftmaxBackward", func(l *list) { softmaxCases(l, softmaxCase.backward) }},
	{"CrossEntropy", crossEntropyCases},
	{"TaskLoss", taskLossCases},
	{"Zero", func(l *list) { rescaleCases(l, 0) }},
	{"Scale", func(l *list) { rescaleCases(l, 0.375) }},
	{"ClipGradients", clipCases},
	{"AdamW", adamWCases},
	{"DrawRows", drawCases},
	{"ClaimRows", claimCases},
	{"GatherRows", func(l *list) { sparseCases(l, sparseCase.gather) }},
	{"AddRows", func(l *list) { sparseCases(l, sparseCase.add) }},
	{"RowAdagrad", func(l *list) { sparseCases(l, sparseCase.adagrad) }},
	{"TopK", func(l *list) { searchCases(l, searchCase.topK) }},
	{"Rank", func(l *list) { searchCases(l, searchCase.rank) }},
	{"Invalid", invalidCases},
	{"InvalidSDPA", invalidSDPACases},
	{"InvalidBlocks", func(l *list) { l.add("all", invalidBlocks) }},
	{"InvalidTraining", func(l *list) { l.add("all", invalidOptimisers) }},
}

// Run checks device against every case, in subtests named Operation/case. Cases of
// several gigabytes run only with TRANSDUCER_LARGE=1.
func Run(t *testing.T, device kernels.Device) {
	var broken error // after a fault every later case would fail too, and bury the cause
	for _, operation := range operations {
		t.Run(operation.name, func(t *testing.T) {
			l := list{random: seeded(operation.name)}
			operation.cases(&l)
			for _, c := range l.cases {
				t.Run(c.name, func(t *testing.T) {
					if broken != nil {
						t.Skipf("an earlier case broke the device: %v", broken)
					}
					if c.large && os.Getenv("TRANSDUCER_LARGE") != "1" {
						t.Skip("set TRANSDUCER_LARGE=1 to run large cases")
					}
					if c.f16 && device.Info().Float != kernels.BF16 {
						t.Skip("this device refuses F16")
					}
					r := newRig(device, c.name, c.variant)
					defer r.free()
					c.run(r)
					broken = device.Wait()
					if err := cmp.Or(r.err(), broken); err != nil {
						t.Error(err)
					}
				})
			}
		})
	}
}

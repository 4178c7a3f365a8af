package arch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/testkit"
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest"
	"github.com/transducer/transducer/kernels/kerneltest/testenv"
)

// withChains is a device whose plans have chains of rows up to this width.
func withChains(device kernels.Device, width int) kernels.Device {
	return forgetful{&kerneltest.Spy{Device: device, ChainWidth: &width}}
}

// forgetful spoils the results that a chain need not write, by doubling them, so that the CPU too shows a later read of one.
type forgetful struct{ kernels.Device }

func (d forgetful) Chain(chain kernels.Chain) (err error) {
	if d.Info().ID != "cpu" {
		return d.Device.Chain(chain)
	}
	var spent kernels.Link
	for _, link := range chain.Links {
		err = errors.Join(err, kernels.RunApart(d, link))
		for _, field := range []string{"DPre", "DX", "C", "Out"} {
			if spent.Passing && reflect.ValueOf(spent.Op).FieldByName(field).IsValid() {
				t := reflect.ValueOf(spent.Op).FieldByName(field).Interface().(kernels.Tensor)
				err = errors.Join(err, d.Add(kernels.Add{A: t, B: t, Out: t}))
				break
			}
		}
		spent = link
	}
	return err
}

// The fused plan may err twice as much as the unfused one does, and five times in gradients. The CPU stands in for the exact
// results, and its two plans give the same bits.
func TestFusedPlansAgreeWithUnfused(t *testing.T) {
	testenv.Devices(t, func(t *testing.T, device kernels.Device) {
		random := rand.New(rand.NewPCG(5, 6))
		narrow := slices.Repeat([]string{HSTU, HSTU, SASRec, Transformer, STU, "hstu+transformer"}, 3)
		for i, architecture := range append(narrow, STU, "hstu+transformer") {
			c := Shape{
				Architecture: architecture, Dim: 8 + random.IntN(32<<random.IntN(4)), Blocks: 2 + random.IntN(2),
				Heads: 1 + random.IntN(4), HeadSize: 4 + random.IntN(61), MaxLen: 30, Dropout: 0.2,
			}
			if i >= len(narrow) { // too wide for chains, so its links are lowered in pairs
				c.Dim, c.Blocks, c.Heads, c.HeadSize = 264, 2, 3, 96
			}
			t.Run(fmt.Sprintf("%s,D%d,H%dx%d", architecture, c.Dim, c.Heads, c.HeadSize), func(t *testing.T) {
				var results [3][][]float32
				for i, on := range []kernels.Device{newCPU(t), withChains(device, 0), withChains(device, 256)} {
					r := newRig(t, on, c)
					all, _ := r.run(pass{})
					last, _ := r.run(pass{lastRows: true})
					results[i] = append([][]float32{all, last}, r.gradients()...)
				}
				names := []string{"the encoding", "the last rows"}
				for _, p := range New(c, testItems).Params {
					names = append(names, p.Name+"'s gradient")
				}
				for i, exact := range results[0] {
					factor := 5.0
					if i < 2 {
						factor = 2
					}
					_, unfused := testkit.Errors(results[1][i], exact)
					expectClose(t, names[i], results[2][i], exact, factor*unfused)
				}
			})
		}
	})
}

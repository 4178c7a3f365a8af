package layers

import (
	"math"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/layers/graph"
)

// paramAlignment starts every parameter, in any type, on a boundary of 256 bytes.
const paramAlignment = 128

// Trainable holds parameters for training. F32 master weights, their gradients,
// Adam's two moments and the working copy that layers read are each one flat
// buffer with one layout, so that an update is one launch.
type Trainable struct {
	memory                        Weights
	master, grads, mean, variance kernels.Tensor
	working                       kernels.Tensor // absent where layers read the master
}

// NewTrainable gives params zeroed memory.
func NewTrainable(device kernels.Device, params []*Param) (*Trainable, error) {
	starts := make([]int, len(params)+1)
	for i, p := range params {
		starts[i+1] = starts[i] + roundUp(p.rows.Cols()*p.stride(), paramAlignment)
	}
	t := &Trainable{memory: Weights{device: device}}
	if err := t.allocate(starts[len(params)]); err != nil {
		t.Free()
		return nil, err
	}
	for i, p := range params {
		within := func(flat kernels.Tensor) kernels.Tensor {
			tensor := p.layout(flat.Type)
			tensor.Buffer, tensor.Offset = flat.Buffer, flat.Offset+starts[i]*flat.Type.Size()
			return tensor
		}
		p.master, p.grad = within(t.master), within(t.grads)
		p.value = p.master
		if t.working.Present() && !p.isVector {
			p.value = within(t.working)
		}
	}
	return t, nil
}

func (t *Trainable) allocate(length int) error {
	// One allocation, so that running out of memory reports all that is needed.
	float := t.memory.device.Info().Float
	flats := []*kernels.Tensor{&t.master, &t.grads, &t.mean, &t.variance}
	flatBytes := length * kernels.F32.Size()
	bytes := len(flats) * flatBytes
	if float != kernels.F32 {
		flats = append(flats, &t.working)
		bytes += length * float.Size()
	}
	buffer, err := t.memory.alloc(bytes)
	if err != nil {
		return err
	}
	for i, flat := range flats {
		*flat = kernels.Tensor{Buffer: buffer, Offset: i * flatBytes, Type: kernels.F32, Rows: 1, Cols: length, Stride: length}
	}
	if t.working.Present() {
		t.working.Type = float
	}
	return nil
}

// Set gives a parameter its values.
func (t *Trainable) Set(p *Param, values []float32) error {
	if err := p.upload(t.memory.device, p.master, values); err != nil || p.value.Type == kernels.F32 {
		return err
	}
	return t.memory.device.Copy(kernels.Copy{From: p.master, To: p.value})
}

// Values returns a parameter's master weights.
func (t *Trainable) Values(p *Param) ([]float32, error) { return p.download(t.memory.device, p.master) }

// Gradient returns what has been added to a parameter's gradient since the last update.
func (t *Trainable) Gradient(p *Param) ([]float32, error) { return p.download(t.memory.device, p.grad) }

// Free releases the memory.
func (t *Trainable) Free() { t.memory.Free() }

// AdamW is Adam with decoupled weight decay.
type AdamW struct {
	Beta1, Beta2, Eps, WeightDecay float32
}

// AdamWStepLen is the length of the F32 input that [AdamW.FillStep] sets.
const AdamWStepLen = 3

// FillStep sets the values of a step, counted from 1.
func (a AdamW) FillStep(values []float32, step int64, rate float32) {
	values[0] = rate
	values[1] = float32(1 - math.Pow(float64(a.Beta1), float64(step)))
	values[2] = float32(1 - math.Pow(float64(a.Beta2), float64(step)))
}

// Update adds the op that, after the effects in gradients, moves every weight and zeroes its gradient.
func (a AdamW) Update(b *graph.Builder, t *Trainable, step *graph.Value, gradients []*graph.Value) {
	updated := b.Effect(step)
	b.Apply(graph.Op{
		Name: "adamw", In: append(list{step}, gradients...), Out: list{updated},
		Launch: func(f *graph.Frame) error {
			return f.Device.AdamW(kernels.AdamW{
				Weights: t.master, Grads: t.grads, Mean: t.mean, Variance: t.variance, Working: t.working,
				Step: f.Tensor(step), Beta1: a.Beta1, Beta2: a.Beta2, Eps: a.Eps, WeightDecay: a.WeightDecay,
			})
		},
	})
	b.Keep(updated)
}

package layers

import (
	"github.com/transducer/transducer/kernels"
)

// Weights holds parameters for inference: one copy of each, and nothing else.
type Weights struct {
	device  kernels.Device
	buffers []kernels.Buffer
}

// NewWeights returns an empty set.
func NewWeights(device kernels.Device) *Weights { return &Weights{device: device} }

// Load gives a parameter its memory and its values.
func (w *Weights) Load(p *Param, values []float32) error {
	tensor := p.layout(w.device.Info().Float)
	var err error
	if tensor.Buffer, err = w.alloc(tensor.Rows * tensor.Stride * tensor.Type.Size()); err != nil {
		return err
	}
	p.value = tensor
	return p.upload(w.device, tensor, values)
}

// LoadFP8 gives the weight of a [Linear] its e4m3 codes, and their scales in blocks of 128 × 128.
func (w *Weights) LoadFP8(p *Param, codes []byte, scales []float32) (err error) {
	if err := p.checkLen(len(codes)); err != nil {
		return err
	}
	stored := p.layoutFP8()
	for _, tensor := range []*kernels.Tensor{&stored.Codes, &stored.Scales} {
		if *tensor, err = w.NewTensor(tensor.Type, tensor.Rows, tensor.Cols); err != nil {
			return err
		}
	}
	if err := kernels.Upload(w.device, stored.Codes, codes); err != nil {
		return err
	}
	p.stored = stored
	return kernels.Upload(w.device, stored.Scales, scales)
}

// NewTensor allocates a tensor that is freed with the weights, for what is derived from them.
func (w *Weights) NewTensor(dtype kernels.DType, rows, cols int) (kernels.Tensor, error) {
	tensor, err := kernels.NewTensor(w.device, dtype, rows, cols)
	if err == nil {
		w.buffers = append(w.buffers, tensor.Buffer)
	}
	return tensor, err
}

func (w *Weights) alloc(bytes int) (kernels.Buffer, error) {
	buffer, err := w.device.Alloc(bytes)
	if err == nil {
		w.buffers = append(w.buffers, buffer)
	}
	return buffer, err
}

// Free releases the memory.
func (w *Weights) Free() {
	for _, buffer := range w.buffers {
		buffer.Free()
	}
	w.buffers = nil
}

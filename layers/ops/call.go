package ops

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/transducer/transducer/kernels"
)

// array is a row-major tensor on the host. That of an absent operand is nil.
type array struct{ *tensor.Dense }

// rowMajor returns a node's value with no view or pending transposition.
func rowMajor(value gorgonia.Value, node *gorgonia.Node) (*tensor.Dense, error) {
	dense, ok := value.(*tensor.Dense)
	switch {
	case !ok || dense.DataOrder().IsColMajor():
		return nil, fmt.Errorf("the value of %s is not a row-major *tensor.Dense", node.Name())
	case dense.Dtype() != node.Dtype() || !dense.Shape().Eq(node.Shape()):
		return nil, fmt.Errorf("%s was declared as %v%v, but holds %v%v", node.Name(), node.Dtype(), node.Shape(), dense.Dtype(), dense.Shape())
	}
	dense = tensor.Materialize(dense).(*tensor.Dense)
	if !slices.Equal(dense.Shape(), node.Shape()) { // Eq takes a row or a column for a vector
		dense = dense.ShallowClone()
		return dense, dense.Reshape(node.Shape()...)
	}
	return dense, nil
}

func converted[To, From float32 | float64](values []From) []To {
	out := make([]To, len(values))
	for i, value := range values {
		out[i] = To(value)
	}
	return out
}

func (a array) floats() []float32 {
	if a.Dtype() == tensor.Float64 {
		return converted[float32](a.Float64s())
	}
	return a.Float32s()
}

func (a array) cols() int { return a.Shape()[len(a.Shape())-1] }

// call holds the device memory of one run of an operation. After a fault its methods do nothing.
type call struct {
	kernels.Device
	buffers []kernels.Buffer
	err     error
}

func (c *call) free() {
	for _, buffer := range c.buffers {
		buffer.Free()
	}
}

func launch[Args any](c *call, operation func(Args) error, args Args) {
	if c.err == nil {
		c.err = operation(args)
	}
}

func (c *call) float() kernels.DType { return c.Info().Float }

func (c *call) zeros(dtype kernels.DType, rows, cols int) (t kernels.Tensor) {
	if c.err == nil {
		if t, c.err = kernels.NewTensor(c.Device, dtype, rows, cols); c.err == nil {
			c.buffers = append(c.buffers, t.Buffer)
		}
	}
	return t
}

// like returns zeros in the shape of t, if that is present.
func (c *call) like(t kernels.Tensor, dtype kernels.DType) kernels.Tensor {
	if !t.Present() {
		return t
	}
	return c.zeros(dtype, t.Rows, t.Cols)
}

func upload[E kernels.Element](c *call, dtype kernels.DType, cols int, values []E) kernels.Tensor {
	t := c.zeros(dtype, len(values)/cols, cols)
	if c.err == nil {
		c.err = kernels.Upload(c.Device, t, values)
	}
	return t
}

// matrix uploads an optional array of floats, with all axes but the last joined.
func (c *call) matrix(dtype kernels.DType, a array) kernels.Tensor {
	if a.Dense == nil {
		return kernels.Tensor{}
	}
	return upload(c, dtype, a.cols(), a.floats())
}

// download returns nil for an absent tensor.
func (c *call) download(t kernels.Tensor) (values []float32) {
	if c.err == nil && t.Present() {
		values, c.err = kernels.Download[float32](c.Device, t)
	}
	return values
}

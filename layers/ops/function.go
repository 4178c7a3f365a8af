// Package ops offers softmax attention, HSTU attention and the FP8 linear layer as
// ordinary gorgonia operations, for graphs that a TapeMachine runs and gorgonia.Grad
// differentiates.
//
// Nodes hold Float32 or Float64 tensors on the host. Each run copies them to a
// [kernels.Device], computes in its float type, and copies the results back. A device
// serves one machine at a time. A wrong shape or type is a [kernels.ErrInvalid] when
// the node is made. A wrong batch is an error of the machine's run.
package ops

import (
	"errors"
	"fmt"
	"hash"
	"slices"
	"sync/atomic"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/transducer/transducer/kernels"
)

// operand is an argument of a function.
type operand struct {
	name     string
	node     *gorgonia.Node // nil if absent
	optional bool
	dtype    tensor.Dtype // if zero, the float type of the first, and it gets a gradient
}

func (o operand) isFloat() bool { return o.dtype.Type == nil }

// function is an operation with its gradients. Its arrays are indexed as its operands are.
type function struct {
	name     string
	device   kernels.Device
	operands []operand
	forward  func(c *call, in []array) []float32
	// backward returns the gradient of each float operand that is present.
	backward func(c *call, in []array, out, dOut array) [][]float32

	evaluating bool
}

func (f *function) invalid(format string, values ...any) error {
	return fmt.Errorf("%w: %s: %s", kernels.ErrInvalid, f.name, fmt.Sprintf(format, values...))
}

// check makes sure that the operands are tensors of the right types, so that their shapes can be read.
func (f *function) check() error {
	if f.device == nil {
		return f.invalid("the device is missing")
	}
	for _, o := range f.operands {
		switch {
		case o.node == nil && o.optional:
		case o.node == nil:
			return f.invalid("%s is missing", o.name)
		case len(o.node.Shape()) == 0 || o.node.Shape().TotalSize() == 0:
			return f.invalid("%s has shape %v, want a tensor with elements", o.name, o.node.Shape())
		case !o.isFloat() && o.node.Dtype() != o.dtype:
			return f.invalid("%s holds %v, want %v", o.name, o.node.Dtype(), o.dtype)
		case o.isFloat() && (o.node.Dtype() != f.float() || f.float() != tensor.Float32 && f.float() != tensor.Float64):
			return f.invalid("%s holds %v, want float32 or float64, the same in all operands", o.name, o.node.Dtype())
		}
	}
	return nil
}

func (f *function) float() tensor.Dtype { return f.operands[0].node.Dtype() }

func (f *function) present() []operand {
	return slices.DeleteFunc(slices.Clone(f.operands), func(o operand) bool { return o.node == nil })
}

// apply adds the function to its operands' graph, with a result of the given shape.
func (f *function) apply(shape tensor.Shape) (*gorgonia.Node, error) {
	op := &hostOp{name: f.name, function: f, dtype: f.float(), shape: shape, symDiff: f.differentiate}
	var children gorgonia.Nodes
	for _, o := range f.present() {
		children, op.diffWRT = append(children, o.node), append(op.diffWRT, o.isFloat())
	}
	op.do = func(values []gorgonia.Value) ([]float32, error) { return f.run(values, f.forward) }
	return op.apply(children)
}

// run hands compute an array for each operand, and then for each further value.
func (f *function) run(values []gorgonia.Value, compute func(*call, []array) []float32) ([]float32, error) {
	arrays := make([]array, len(f.operands), len(f.operands)+2)
	for i := 0; len(values) > 0; i++ {
		if i >= len(f.operands) {
			arrays = append(arrays, array{})
		} else if f.operands[i].node == nil {
			continue
		}
		arrays[i], values = array{values[0].(*tensor.Dense)}, values[1:]
	}
	c := &call{Device: f.device}
	defer c.free()
	result := compute(c, arrays)
	return result, c.err
}

// differentiate adds one node that computes all gradients end to end, since a node
// has one value, and then one that cuts out each.
func (f *function) differentiate(children gorgonia.Nodes, out, dOut *gorgonia.Node) (gorgonia.Nodes, error) {
	operands, starts := f.present(), []int{0}
	for i, o := range operands {
		if starts = append(starts, starts[i]); o.isFloat() {
			starts[i+1] += o.node.Shape().TotalSize()
		}
	}
	backward := &hostOp{name: f.name + " backward", dtype: tensor.Float32, shape: tensor.Shape{starts[len(operands)]}}
	backward.do = func(values []gorgonia.Value) ([]float32, error) {
		return f.run(values, func(c *call, in []array) []float32 {
			count := len(f.operands)
			return slices.Concat(f.backward(c, in[:count], in[count], in[count+1])...)
		})
	}
	all, err := backward.apply(slices.Concat(children, gorgonia.Nodes{out, dOut}))
	gradients := make(gorgonia.Nodes, len(operands))
	for i, o := range operands {
		if err == nil && o.isFloat() {
			part := &hostOp{name: f.name + " gradient of " + o.name, dtype: f.float(), shape: o.node.Shape().Clone()}
			part.do = func(values []gorgonia.Value) ([]float32, error) {
				return slices.Clone(values[0].(*tensor.Dense).Float32s()[starts[i]:starts[i+1]]), nil
			}
			gradients[i], err = part.apply(gorgonia.Nodes{all})
		}
	}
	return gradients, err
}

// serials tell ops apart, because gorgonia merges nodes whose ops hash alike.
var serials atomic.Uint32

// hostOp is a gorgonia Op and SDOp that makes a new tensor from others.
type hostOp struct {
	name     string
	function *function // of a forward pass
	dtype    tensor.Dtype
	shape    tensor.Shape
	do       func([]gorgonia.Value) ([]float32, error)
	diffWRT  []bool
	symDiff  func(children gorgonia.Nodes, out, dOut *gorgonia.Node) (gorgonia.Nodes, error)

	serial   uint32
	children gorgonia.Nodes
}

func (o *hostOp) apply(children gorgonia.Nodes) (*gorgonia.Node, error) {
	o.serial, o.children = serials.Add(1), children
	node, err := gorgonia.ApplyOp(o, slices.Clone(children)...)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %v", kernels.ErrInvalid, o.name, err)
	}
	return node, nil
}

func (o *hostOp) Arity() int            { return len(o.children) }
func (o *hostOp) ReturnsPtr() bool      { return false }
func (o *hostOp) CallsExtern() bool     { return false }
func (o *hostOp) OverwritesInput() int  { return -1 }
func (o *hostOp) String() string        { return o.name }
func (o *hostOp) Hashcode() uint32      { return o.serial }
func (o *hostOp) WriteHash(h hash.Hash) { _, _ = fmt.Fprintf(h, "%s#%d", o.name, o.serial) }

func (o *hostOp) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) { return o.shape.Clone(), nil }

// Type is built afresh each time because gorgonia returns it to a pool.
func (o *hostOp) Type() hm.Type {
	var types []hm.Type
	for _, child := range o.children {
		types = append(types, child.Type())
	}
	return hm.NewFnType(append(types, gorgonia.TensorType{Dims: len(o.shape), Of: o.dtype})...)
}

func (o *hostOp) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	dense := make([]gorgonia.Value, len(values))
	for i, value := range values {
		var err error
		if dense[i], err = rowMajor(value, o.children[i]); err != nil {
			return nil, fmt.Errorf("%w: %s: %v", kernels.ErrInvalid, o.name, err)
		}
	}
	result, err := o.do(dense)
	if err != nil {
		return nil, err
	}
	var backing any = result
	if o.dtype == tensor.Float64 {
		backing = converted[float64](result)
	}
	return tensor.New(tensor.WithShape(o.shape...), tensor.WithBacking(backing)), nil
}

// DiffWRT is all false for a gradient, which cannot be differentiated again.
func (o *hostOp) DiffWRT(children int) []bool {
	flags := make([]bool, children)
	copy(flags, o.diffWRT)
	return flags
}

func (o *hostOp) SymDiff(children gorgonia.Nodes, out, dOut *gorgonia.Node) (gorgonia.Nodes, error) {
	if o.symDiff == nil {
		return nil, errors.New(o.name + " has no gradient")
	}
	return o.symDiff(children, out, dOut)
}

// SetTraining is called by a machine, with false under gorgonia.EvalMode.
func (o *hostOp) SetTraining(training bool) error {
	if o.function != nil {
		o.function.evaluating = !training
	}
	return nil
}

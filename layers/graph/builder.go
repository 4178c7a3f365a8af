package graph

import (
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/transducer/transducer/kernels"
)

// Op is one launch, and the recipe for its gradients. Nil entries of In and Wrt
// stand for absent arguments.
type Op struct {
	Name string
	In   []*Value // what Launch reads
	Out  []*Value // what it writes: fresh from New, Optional or Effect
	// Launch calls the device. It is nil for an op that only names memory.
	Launch func(*Frame) error
	// Link replaces Launch in an op that may be fused with its neighbours. It returns the one
	// operation to run, whose result is Out[0] and whose weights and biases lie outside the plan.
	// If Out[0] is an Effect, the op may run later, together with others of its kind.
	Link func(*Frame) kernels.Linkable
	// Width is that of the rows which a chain must hold to take the Link. See [kernels.Info.ChainWidth].
	Width int
	// MixesRows says that a Link reads other rows than it writes, and so can only lead a chain.
	MixesRows bool
	// Fold says which product may still do the work of a Link that is too wide for a chain.
	Fold Fold
	// Sums promises that Launch adds [Frame.Addend] to Out[0], which lets a sum
	// of gradients be folded into it.
	Sums bool

	Wrt []*Value // the values that get gradients, whether Launch reads them or not
	// Backward applies the ops that compute a gradient for each of Wrt, from one
	// for each of Out; that of an output which the loss does not depend on is nil.
	Backward func(dOut []*Value) []*Value
}

// step is an Op at its place in the order of launches.
type step struct {
	Op
	index  int
	addend *Value
	isSum  bool   // Backpropagate made it
	links  []link // of a chain, which has no Launch
	fixed  bool   // as in a [kernels.Chain]
}

// Builder collects ops. Its first error is kept and returned by Lower, so that
// a model reads as its equations. It is not safe for concurrent use.
type Builder struct {
	info   kernels.Info
	graph  *gorgonia.ExprGraph
	serial uint32
	values map[*gorgonia.Node]*Value
	leaves map[string]*Value
	steps  []*step

	inputs, outputs, parameters, kept []*Value

	effects    map[*Value]*Value // of each parameter, from Backward
	milestones int

	differentiated bool
	err            error
}

// NewBuilder starts a graph for a device of the given kind.
func NewBuilder(info kernels.Info) *Builder {
	return &Builder{
		info:   info,
		graph:  gorgonia.NewGraph(),
		values: map[*gorgonia.Node]*Value{},
		leaves: map[string]*Value{},
	}
}

// Float is the type of activations.
func (b *Builder) Float() kernels.DType { return b.info.Float }

// Failf records a wrong use of an op, as a [kernels.ErrInvalid].
func (b *Builder) Failf(format string, args ...any) {
	b.fail(fmt.Errorf("%w: %s", kernels.ErrInvalid, fmt.Sprintf(format, args...)))
}

func (b *Builder) fail(err error) {
	if b.err == nil {
		b.err = err
	}
}

// Input declares a list that the host fills before each run. Inputs lie in the
// order of their declaration, so put short ones together.
func (b *Builder) Input(name string, dtype kernels.DType, length int) *Value {
	return b.InputRows(name, dtype, 1, length)
}

// InputRows declares an input of several rows, to be set by [FillRow].
func (b *Builder) InputRows(name string, dtype kernels.DType, rows, cols int) *Value {
	input := b.leaf(name, Shape{Type: dtype, Rows: rows, Cols: cols}, inBlock)
	b.inputs = append(b.inputs, input)
	return input
}

// External declares a tensor that lives outside the plan and gets no gradient.
func (b *Builder) External(name string, tensor kernels.Tensor) *Value {
	external := b.leaf(name, Shape{Type: tensor.Type, Rows: tensor.Rows, Cols: tensor.Cols}, outside)
	external.tensor = tensor
	return external
}

// Parameter is an External that Backward differentiates by. Declaring one name
// again gives the same value, which is how weights are tied.
func (b *Builder) Parameter(name string, tensor kernels.Tensor) *Value {
	if known := b.leaves[name]; slices.Contains(b.parameters, known) {
		return known
	}
	parameter := b.External(name, tensor)
	b.parameters = append(b.parameters, parameter)
	return parameter
}

func (b *Builder) leaf(name string, shape Shape, home home) *Value {
	value := b.newValue(shape, home)
	value.name = name
	if b.leaves[name] != nil { // gorgonia would merge the two
		b.Failf("two inputs are named %q", name)
	}
	if b.err == nil {
		b.leaves[name] = value
		b.attach(value, newLeafNode(b.graph, name, shape))
	}
	return value
}

// New declares an op's output, in the arena.
func (b *Builder) New(shape Shape) *Value { return b.newValue(shape, inArena) }

// Optional declares an output that is absent from its launch unless another op reads it.
func (b *Builder) Optional(shape Shape) *Value {
	value := b.New(shape)
	value.optional = true
	return value
}

// Effect declares an output with no memory, which stands for a write outside the
// plan: the gradient of a parameter is an Effect of the op that adds to its buffer.
func (b *Builder) Effect(of *Value) *Value { return b.newValue(of.Shape, nowhere) }

func (b *Builder) newValue(shape Shape, home home) *Value {
	if shape.Rows < 1 || shape.Cols < 1 || shape.Type.Size() == 0 {
		b.Failf("no value can be %v", shape)
	}
	return &Value{Shape: shape, home: home}
}

// Apply adds an op to the graph.
func (b *Builder) Apply(op Op) {
	if len(op.Out) == 0 {
		b.Failf("%s has no output", op.Name)
	}
	for _, argument := range slices.Concat(op.In, op.Wrt) {
		if argument != nil && b.values[argument.node] != argument {
			b.Failf("%s reads a value that no op of this graph has written", op.Name)
		}
	}
	if b.err == nil {
		b.fail(b.addNodes(b.addStep(op)))
	}
}

func (b *Builder) addStep(op Op) *step {
	op.In = present(op.In)
	if op.Link != nil {
		op.Launch = func(f *Frame) error { return kernels.RunApart(f.Device, kernels.Link{Op: op.Link(f)}) }
	}
	added := &step{Op: op, index: len(b.steps)}
	for _, out := range op.Out {
		out.producer = added
	}
	b.steps = append(b.steps, added)
	return added
}

func (b *Builder) attach(value *Value, node *gorgonia.Node) {
	value.node = node
	b.values[node] = value
}

// Output places values where [Plan.Download] reads them, and keeps them.
func (b *Builder) Output(values ...*Value) {
	for _, value := range values {
		if value.home != inArena || value.parent != nil {
			b.Failf("only a whole result of an op can be an output")
		}
		value.home = inBlock
	}
	b.outputs = append(b.outputs, values...)
	b.Keep(values...)
}

// Keep marks values as wanted. Lower drops every op that no kept value depends on.
func (b *Builder) Keep(values ...*Value) { b.kept = append(b.kept, values...) }

func present(values []*Value) []*Value {
	return slices.DeleteFunc(slices.Clone(values), func(value *Value) bool { return value == nil })
}

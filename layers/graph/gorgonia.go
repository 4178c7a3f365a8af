package graph

import (
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/transducer/transducer/kernels"
)

// Backward applies the ops that add the gradient of loss to every parameter's
// buffer, and keeps them. It returns their effects. A graph is differentiated once.
func (b *Builder) Backward(loss *Value) []*Value {
	if b.differentiated { // gorgonia would return the first call's gradients
		b.Failf("the graph is already differentiated")
	}
	if len(b.parameters) == 0 {
		b.Failf("the graph has no parameters")
	}
	b.differentiated = true
	// A loss's op knows that its own gradient is 1, so the seed needs no memory.
	seed := b.leaf("seed", loss.Shape, nowhere)
	if b.err != nil {
		return nil
	}
	nodes, err := gorgonia.Backpropagate(gorgonia.Nodes{loss.node}, gorgonia.Nodes{seed.node}, nodesOf(b.parameters))
	if err != nil {
		b.Failf("differentiating the graph: %v", err)
		return nil
	}
	effects := make([]*Value, len(nodes))
	b.effects = map[*Value]*Value{}
	for i, node := range nodes {
		effects[i] = b.gradient(node)
		b.effects[b.parameters[i]] = effects[i]
	}
	b.Keep(effects...)
	return effects
}

// gradient returns the value of a node that Backpropagate hands over. A node that
// is not ours is one of its sums, and becomes a step.
func (b *Builder) gradient(node *gorgonia.Node) *Value {
	if value := b.values[node]; value != nil {
		return value
	}
	var terms []*Value
	for children := b.graph.From(node.ID()); children.Next(); {
		terms = append(terms, b.gradient(children.Node().(*gorgonia.Node)))
	}
	// gorgonia's addition is unexported, and can be told only by how it prints.
	if len(terms) != 2 || !strings.HasPrefix(node.Op().String(), "+") {
		b.Failf("no launch computes gorgonia's %v", node.Op())
		return &Value{}
	}
	sum := b.newValue(terms[0].Shape, nowhere)
	op := Op{Name: "add", In: terms, Out: []*Value{sum}}
	if terms[0].home != nowhere {
		sum.home = inArena
		op.Launch = func(f *Frame) error {
			return f.Device.Add(kernels.Add{A: f.Tensor(terms[0]), B: f.Tensor(terms[1]), Out: f.Tensor(sum), Live: f.Live(sum)})
		}
	}
	b.addStep(op).isSum = true
	b.attach(sum, node)
	return sum
}

// newLeafNode, like every node here, claims to hold float32: gorgonia sees no
// data, and needs only that the terms of a sum agree.
func newLeafNode(g *gorgonia.ExprGraph, name string, shape Shape) *gorgonia.Node {
	return gorgonia.NewMatrix(g, tensor.Float32, gorgonia.WithShape(shape.Rows, shape.Cols), gorgonia.WithName(name))
}

// addNodes gives a step its node. A node has one value, so a step with several
// outputs also gets one projection for each.
func (b *Builder) addNodes(s *step) error {
	wrt := present(s.Wrt)
	others := slices.DeleteFunc(slices.Clone(s.In), func(in *Value) bool { return slices.Contains(wrt, in) })
	dOut := make([]*Value, len(s.Out))
	launch, err := b.addNode(&nodeOp{
		name: s.Name, shape: s.Out[0].Shape, differentiable: len(wrt),
		symDiff: func(children gorgonia.Nodes, dNode *gorgonia.Node) (gorgonia.Nodes, error) {
			if len(dOut) == 1 {
				dOut[0] = b.gradient(dNode)
			}
			return b.differentiate(s, dOut, len(children))
		},
	}, nodesOf(slices.Concat(wrt, others)))
	if err != nil {
		return err
	}
	if len(s.Out) == 1 {
		b.attach(s.Out[0], launch)
		return nil
	}
	for i, out := range s.Out {
		projection, err := b.addNode(&nodeOp{
			name: s.Name, shape: out.Shape, differentiable: 1,
			// Projections are visited before their launch, which stands in for its own gradient.
			symDiff: func(children gorgonia.Nodes, dNode *gorgonia.Node) (gorgonia.Nodes, error) {
				dOut[i] = b.gradient(dNode)
				return children, b.err
			},
		}, gorgonia.Nodes{launch})
		if err != nil {
			return err
		}
		b.attach(out, projection)
	}
	return nil
}

// differentiate returns an entry for each child of the step's node, nil for those without a gradient.
func (b *Builder) differentiate(s *step, dOut []*Value, children int) (gorgonia.Nodes, error) {
	if s.Backward == nil {
		return nil, fmt.Errorf("%s has no backward pass", s.Name)
	}
	gradients := s.Backward(dOut)
	if b.err != nil {
		return nil, b.err
	}
	nodes := make(gorgonia.Nodes, 0, children)
	for i, wrt := range s.Wrt {
		if wrt == nil {
			continue
		}
		if i >= len(gradients) || gradients[i] == nil || gradients[i].node == nil {
			return nil, fmt.Errorf("%s gave no gradient for its argument %d", s.Name, i)
		}
		nodes = append(nodes, gradients[i].node)
	}
	return nodes[:children], nil
}

func (b *Builder) addNode(op *nodeOp, children gorgonia.Nodes) (*gorgonia.Node, error) {
	b.serial++
	op.serial, op.arity = b.serial, len(children)
	node, err := gorgonia.ApplyOp(op, children...)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %v", kernels.ErrInvalid, op.name, err)
	}
	return node, nil
}

func nodesOf(values []*Value) gorgonia.Nodes {
	nodes := make(gorgonia.Nodes, len(values))
	for i, value := range values {
		nodes[i] = value.node
	}
	return nodes
}

// nodeOp is a launch or a projection, as gorgonia's Op and SDOp.
type nodeOp struct {
	name           string
	serial         uint32
	shape          Shape
	arity          int
	differentiable int // so many leading children get gradients
	symDiff        func(children gorgonia.Nodes, dNode *gorgonia.Node) (gorgonia.Nodes, error)
}

func (o *nodeOp) Arity() int           { return o.arity }
func (o *nodeOp) ReturnsPtr() bool     { return false }
func (o *nodeOp) CallsExtern() bool    { return false }
func (o *nodeOp) OverwritesInput() int { return -1 }
func (o *nodeOp) String() string       { return o.name }

// Hashcode is unique because gorgonia merges nodes whose ops hash alike.
func (o *nodeOp) Hashcode() uint32      { return o.serial }
func (o *nodeOp) WriteHash(h hash.Hash) { _, _ = fmt.Fprintf(h, "%s#%d", o.name, o.serial) }

// Type is built afresh each time because gorgonia returns it to a pool.
func (o *nodeOp) Type() hm.Type {
	types := make([]hm.Type, o.arity+1)
	for i := range types {
		types[i] = gorgonia.TensorType{Dims: 2, Of: tensor.Float32}
	}
	return hm.NewFnType(types...)
}

func (o *nodeOp) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return tensor.Shape{o.shape.Rows, o.shape.Cols}, nil
}

func (o *nodeOp) Do(...gorgonia.Value) (gorgonia.Value, error) {
	return nil, errors.New("a launch runs only as part of a plan")
}

func (o *nodeOp) DiffWRT(children int) []bool {
	differentiable := make([]bool, children)
	for i := range o.differentiable {
		differentiable[i] = true
	}
	return differentiable
}

func (o *nodeOp) SymDiff(children gorgonia.Nodes, _, dNode *gorgonia.Node) (gorgonia.Nodes, error) {
	return o.symDiff(children, dNode)
}

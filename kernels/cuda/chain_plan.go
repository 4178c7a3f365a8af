package cuda

import (
	"cmp"
	"slices"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// The sizes of src/chain/chain_params.cuh.
const (
	panelCols   = 64
	maxRounds   = 2
	chainGroups = 4
)

// stage is a norm, or a product with the elementwise links around it: what a chain kernel does in one go.
type stage struct {
	links               int
	isNorm, backward    bool
	attention           *kernels.HSTU // in place of a first product, as is the next
	lookup              *kernels.Embed
	in, out, live       kernels.Tensor
	passing, mustPass   bool // the second if its result lies where the launch reads or stores
	bias, residual      kernels.Tensor
	dropout             kernels.Dropout
	weights             kernels.Tensor // a product's B, or a norm's Weight
	scale, scaled, pre  kernels.Tensor // a product's: SiLU's input by which `in` is scaled, the result of that, and Epilogue.Pre
	scaledPasses        bool
	relu, silu          bool
	kind                kernels.NormKind
	eps                 float32
	heads               kernels.Heads
	x, gate, gateResult kernels.Tensor // x and the gate's gradient going backward, where `in` is DOut
}

// fed lists the activations that a stage reads besides `in`.
func (s *stage) fed() []kernels.Tensor { return []kernels.Tensor{s.scale, s.x, s.gate, s.residual} }

func (s *stage) written() []kernels.Tensor {
	return []kernels.Tensor{s.scaled, s.pre, s.gateResult, s.out}
}

// stored is what a stage writes even if the next is in the same launch.
func (s *stage) stored() []kernels.Tensor {
	all := []kernels.Tensor{s.pre, s.gateResult}
	if !s.scaledPasses {
		all = append(all, s.scaled)
	}
	if !s.passing {
		all = append(all, s.out)
	}
	return all
}

func (s *stage) mixesRows() bool { return s.attention != nil || s.lookup != nil }

// continues reports whether s can take the result of another stage on the chip. Attention has no Live: its schedule tells its rows.
func (s *stage) continues(before *stage) bool {
	if s.mixesRows() {
		return false
	}
	if before.attention != nil {
		return s.in == before.out && s.isNorm && !s.backward
	}
	return s.in == before.out && s.live == before.live && s.backward == before.backward && !s.scale.Present()
}

// firstStage returns the stage with which the links begin, or nil.
func firstStage(links []kernels.Link) *stage {
	norm := func(n kernels.Norm) *stage {
		return &stage{
			links: 1, isNorm: true, in: n.X, out: n.Out, live: n.Live, passing: links[0].Passing, gate: n.Gate, dropout: n.Dropout,
			kind: n.Kind, eps: n.Eps, heads: cmp.Or(n.Heads, kernels.Heads{Count: 1, Size: n.X.Cols, Stride: n.X.Cols}),
		}
	}
	switch op := links[0].Op.(type) {
	case kernels.Norm:
		if !op.Quantized.Codes.Present() {
			return norm(op)
		}
	case kernels.AffineNorm:
		if !op.Quantized.Codes.Present() && !op.Gate.Present() {
			s := norm(kernels.Norm{Kind: op.Kind, Eps: op.Eps, Heads: op.Heads, X: op.X, Dropout: op.Dropout, Out: op.Out, Live: op.Live})
			s.weights, s.bias = op.Weight, op.Bias
			return s
		}
	case kernels.NormBackward:
		s := norm(op.Norm)
		s.backward, s.in, s.x, s.residual, s.out, s.gateResult = true, op.DOut, op.X, op.Residual, op.DX, op.DGate
		return s
	case kernels.MatMul:
		return productStageOf(links)
	case kernels.HSTU:
		return &stage{links: 1, attention: &op, in: op.Q, scale: op.K, x: op.V, out: op.Out, passing: links[0].Passing}
	case kernels.Embed:
		return &stage{links: 1, lookup: &op, in: op.Items.Table, x: op.Positions.Table, dropout: op.Dropout, out: op.Out, live: op.Live, passing: links[0].Passing}
	case kernels.SiLUBackward:
		return scaledStage(links, true, op.DOut, op.Pre, op.DPre, op.Live)
	case kernels.Activate:
		if op.Function == kernels.SiLU && op.Gate.Present() && !op.Residual.Present() && op.Dropout.Rate == 0 {
			return scaledStage(links, false, op.Gate, op.X, op.Out, op.Live)
		}
	}
	return nil
}

// scaledStage is a product whose A the first link makes, by scaling `in` with SiLU or its slope.
func scaledStage(links []kernels.Link, backward bool, in, scale, scaled, live kernels.Tensor) *stage {
	s := productStageOf(links[1:])
	if s == nil || s.backward != backward || s.in != scaled || s.live != live {
		return nil
	}
	s.links++
	s.in, s.scale, s.scaled, s.scaledPasses = in, scale, scaled, links[0].Passing
	return s
}

func productStageOf(links []kernels.Link) *stage {
	if len(links) == 0 {
		return nil
	}
	op, ok := links[0].Op.(kernels.MatMul)
	backward := op.Layout == kernels.NN
	if !ok || op.C.Type != kernels.BF16 || backward && (op.SiLU || op.Bias.Present()) {
		return nil
	}
	s := &stage{
		links: 1, backward: backward, in: op.A, out: op.C, live: op.Live, passing: links[0].Passing,
		weights: op.B, bias: op.Bias, silu: op.SiLU, pre: op.Pre, residual: op.Residual,
	}
	if len(links) == 1 || !s.passing || backward || s.silu || s.residual.Present() || s.out.Cols > chainWidth {
		return s
	}
	if next, ok := links[1].Op.(kernels.Activate); ok && next.X == s.out && next.Live == s.live && next.Function != kernels.SiLU && !next.Gate.Present() {
		s.links++
		s.out, s.passing, s.relu, s.dropout, s.residual = next.Out, links[1].Passing, next.Function == kernels.ReLU, next.Dropout, next.Residual
	}
	return s
}

// connectedStages returns the leading stages in which each takes the result of the one before, and nothing else that they write.
func connectedStages(links []kernels.Link) (stages []*stage) {
	var made, used []kernels.Tensor // the second leaves out the results that stay on the chip
	for len(links) > 0 {
		s := firstStage(links)
		if s == nil || !whole(slices.Concat(s.fed(), s.written(), []kernels.Tensor{s.in, s.weights})...) || s.bias.Offset%vectorBytes != 0 {
			break
		}
		read := append(s.fed(), s.weights, s.bias)
		if stages == nil {
			read = append(read, s.in)
		} else if !s.continues(stages[len(stages)-1]) || mayOverlap(read, made) {
			break
		}
		made, used = append(made, s.written()...), append(used, read...)
		for _, t := range s.stored() {
			if mayOverlap(used, []kernels.Tensor{t}) {
				return stages
			}
			used = append(used, t)
		}
		s.mustPass = s.passing && mayOverlap(used, []kernels.Tensor{s.out})
		stages, links = append(stages, s), links[s.links:]
	}
	return stages
}

// lastSlot is that of the product of any width. Before it, each round has a slot for a product and one for a norm.
const lastSlot = 2 * maxRounds

// chainPlan is the stages of one launch.
type chainPlan struct {
	slots [lastSlot + 1]*stage
	first *stage
	final *stage
	links int
	width int // of the widest row that is held
}

func (p *chainPlan) rows() int { return p.first.out.Rows }

func (p *chainPlan) direction() int32 { return number.Bit(p.first.backward) }

// planChain puts as many of the leading links as fit into the slots of one launch.
func planChain(links []kernels.Link) chainPlan {
	plan := fillSlots(connectedStages(links))
	if plan.links > 0 && plan.final.mustPass {
		return planChain(links[:plan.links-plan.final.links])
	}
	return plan
}

func fillSlots(stages []*stage) (plan chainPlan) {
	slot := 0
	for i, s := range stages {
		if s.isNorm != (slot%2 == 1) {
			slot++
		}
		fitsRound := slot < lastSlot && s.out.Cols <= chainWidth && !s.silu
		fitsLast := i > 0 && !s.isNorm && !s.backward && s.links == 1 && !s.residual.Present()
		switch {
		case fitsLast && (!fitsRound || i == len(stages)-1):
			slot = lastSlot
		case fitsRound && (i == 0 || !s.isNorm || !plan.final.isNorm):
			plan.width = max(plan.width, s.out.Cols)
		default:
			return plan
		}
		plan.slots[slot], plan.first, plan.final, plan.links = s, stages[0], s, plan.links+s.links
		if slot == lastSlot {
			break
		}
		slot++
	}
	return plan
}

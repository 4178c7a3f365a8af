package kernels

import "fmt"

// Chain computes what its links would, one after another, in fewer launches. A device whose
// [Info.ChainWidth] is not 0 fuses two kinds of run, and launches any other link by itself:
//
//   - Products, norms and activations, or their gradients, each of the result of the one before.
//     Over a few short histories, a lookup or HSTU attention may lead them, and in a [Program] that
//     keeps the promise of Fixed, many such runs are one launch.
//   - Products with layout TN, and column sums.
//
// Of rows wider than that, it fuses pairs: a norm with the product that reads it, an input's gradient with those of the
// norm before, a product with layout TN with the column sum of its A, and HSTU attention with the gated norm of its result.
// That norm's Live must count all of attention's rows.
type Chain struct {
	Links []Link
	// Fixed promises that no operation of the same [Program] writes a link's B (but with layout TN),
	// Weight, Bias, IDs, Schedule or Live. Those can then be read while the operation before is still running.
	Fixed bool
}

// Link is one operation of a Chain.
type Link struct {
	Op Linkable
	// Passing says that only the next link reads this one's result (Out and Quantized, C, DX or DPre), which may then stay unwritten.
	Passing bool
}

// Linkable is a [Norm], [NormBackward], [AffineNorm], [AffineNormBackward], [Activate], [SiLUBackward], [MatMul], [MatMulFP8], [ColumnSum], [Embed] or [HSTU].
type Linkable interface {
	run(Device) error
}

func (n Norm) run(d Device) error               { return d.Norm(n) }
func (n NormBackward) run(d Device) error       { return d.NormBackward(n) }
func (n AffineNorm) run(d Device) error         { return d.AffineNorm(n) }
func (n AffineNormBackward) run(d Device) error { return d.AffineNormBackward(n) }
func (a Activate) run(d Device) error           { return d.Activate(a) }
func (s SiLUBackward) run(d Device) error       { return d.SiLUBackward(s) }
func (m MatMul) run(d Device) error             { return d.MatMul(m) }
func (m MatMulFP8) run(d Device) error          { return d.MatMulFP8(m) }
func (h HSTU) run(d Device) error               { return d.HSTU(h) }
func (e Embed) run(d Device) error              { return d.Embed(e) }
func (c ColumnSum) run(d Device) error          { return d.ColumnSum(c) }

// RunApart calls the device once for each link, which is the definition of a Chain.
func RunApart(device Device, links ...Link) error {
	for _, link := range links {
		if link.Op == nil {
			return fmt.Errorf("%w: Chain: a link has no Op", ErrInvalid)
		}
		if err := link.Op.run(device); err != nil {
			return err
		}
	}
	return nil
}

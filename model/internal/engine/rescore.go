package engine

import (
	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/model/internal/arch"
)

// edition is the part of a version that can change without a new plan. A call keeps the one that it began with.
type edition struct {
	scorings []Scoring
	owner    any
}

// Rescore gives later calls other biases, and another owner. The scorings must keep their scales and lengths.
// The KV cache stays, and the device gets the biases with the first batch that needs them.
func (v *Version) Rescore(scorings []Scoring, owner any) { v.edition.Store(&edition{scorings, owner}) }

// CallOwner is the version's owner, as [Version.Rescore] had left it when the call began.
func (c *Call) CallOwner() any { return c.began.owner }

// uploadBiases is safe while the batch before runs, since a device works in order.
func (c *batch) uploadBiases(device kernels.Device) error {
	v := c.version
	if c.scoring == 0 || v.uploaded == c.edition {
		return nil
	}
	v.uploaded = nil
	for i, scoring := range c.edition.scorings {
		if err := kernels.Upload(device, v.catalogue.biases.SliceRows(i, 1), append(make([]float32, arch.FirstItemRow), scoring.Bias...)); err != nil {
			return err
		}
	}
	v.uploaded = c.edition
	return nil
}

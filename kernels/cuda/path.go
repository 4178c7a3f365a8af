package cuda

import (
	"fmt"
	"os"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

// pathVariable forces a path without a change of code.
const pathVariable = "TRANSDUCER_CUDA_PATH"

// forcesAmpere reports whether the options or the environment ask for the Ampere path.
func (o Options) forcesAmpere() (bool, error) {
	path := os.Getenv(pathVariable)
	if path != "" && path != target.Ampere {
		return false, fmt.Errorf("%w: %s is %q; it can only be %q or empty", kernels.ErrInvalid, pathVariable, path, target.Ampere)
	}
	return o.Ampere || path != "", nil
}

// chooseTarget returns the images that a card runs, or nil if it is too old for any.
func chooseTarget(card driver.Card, forceAmpere bool) *target.Target {
	switch {
	case card.Major < 8:
		return nil
	case card.Major == 8 && (card.Minor == 0 || card.Minor == 6 || card.Minor == 9): // a Tegra, such as Jetson's 8.7, runs no other card's cubin
		return target.SM80
	case card.Major == 9 && card.Minor == 0 && !forceAmpere:
		return target.SM90
	}
	return target.PTX
}

// assess returns a card's description, and the images that it runs, or nil if it is not supported.
func assess(ordinal int, found driver.Card, forceAmpere bool) (Card, *target.Target) {
	card := Card{Ordinal: ordinal, Name: found.Name, Memory: found.Memory, Major: found.Major, Minor: found.Minor}
	switch images := chooseTarget(found, forceAmpere); {
	case images == nil:
		card.Reason = fmt.Sprintf("%s has compute capability %d.%d, and the kernels need 8.0 (A100, RTX 30) or later", card.Name, card.Major, card.Minor)
	case found.Driver < images.Driver:
		card.Reason = fmt.Sprintf("the NVIDIA driver supports CUDA %v, and the %s path on %s needs %v (driver release %d or later)",
			found.Driver, images.Path, card.Name, images.Driver, images.Release)
	default:
		card.Supported, card.Path = true, images.Path
		return card, images
	}
	return card, nil
}

// maxSharedBytes is kMaxSharedBytes in src/common/common.cuh.
func (d *device) maxSharedBytes() int {
	if d.ampere {
		return 99 << 10
	}
	return 227 << 10
}

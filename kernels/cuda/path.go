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
	case card.Major == 8:
		return target.SM80
	case card.Major == 9 && card.Minor == 0 && !forceAmpere:
		return target.SM90
	}
	return target.PTX
}

// checkCard says why a card cannot run its images, if it cannot.
func checkCard(card driver.Card, images *target.Target) error {
	if images == nil {
		return fmt.Errorf("%w: %s has compute capability %d.%d, and the kernels need 8.0 (A100, RTX 30) or later",
			ErrUnavailable, card.Name, card.Major, card.Minor)
	}
	if card.Driver < images.Driver {
		return fmt.Errorf("%w: the NVIDIA driver supports CUDA %v, and the %s path on %s needs %v (driver release %d or later)",
			ErrUnavailable, card.Driver, images.Path, card.Name, images.Driver, images.Release)
	}
	return nil
}

// maxSharedBytes is kMaxSharedBytes in src/common/common.cuh.
func (d *device) maxSharedBytes() int {
	if d.ampere {
		return 99 << 10
	}
	return 227 << 10
}

package cuda

import (
	"errors"

	"github.com/transducer/transducer/kernels"
)

func (*device) SDPA(kernels.SDPA) error { return errors.ErrUnsupported }

func (*device) SDPABackward(kernels.SDPABackward) error { return errors.ErrUnsupported }

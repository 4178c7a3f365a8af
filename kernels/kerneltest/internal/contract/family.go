// Package contract holds the cases of what every device must do with memory and recordings, and the arguments that it must refuse.
package contract

import (
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Family lists the cases.
var Family = rig.Family{
	Operations: []rig.Operation{
		{Name: "Device", Cases: deviceCases},
		{Name: "Invalid", Cases: invalidCases},
	},
}

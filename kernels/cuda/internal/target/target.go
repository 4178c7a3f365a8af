// Package target lists the forms into which the CUDA sources are compiled.
package target

import "github.com/transducer/transducer/kernels/cuda/internal/driver"

// The paths: two sets of kernels, of which a device runs one.
const (
	Hopper = "hopper"
	Ampere = "ampere"
)

// Target is one compiled form of a path.
type Target struct {
	Name    string
	Path    string
	Flags   []string       // nvcc's
	Driver  driver.Version // the oldest that runs it
	Release int            // of that driver
}

var (
	// SM90 needs a driver whose graphs keep programmatic dependent launches.
	SM90 = &Target{"sm_90a", Hopper, []string{"-cubin", "-gencode", "arch=compute_90a,code=sm_90a"}, 12040, 550}
	// SM80 runs on the discrete cards of compute capability 8.
	SM80 = &Target{"sm_80", Ampere, []string{"-cubin", "-gencode", "arch=compute_80,code=sm_80"}, 12000, 525}
	// PTX is compiled by the driver, which must be as new as PTXVersion.
	PTX = &Target{"ptx", Ampere, []string{"-ptx", "-gencode", "arch=compute_80,code=compute_80"}, 12020, 535}

	// All lists the targets.
	All = []*Target{SM90, SM80, PTX}
)

// File is where an image is kept, from the cuda package's folder.
func (t *Target) File(image string) string { return "images/" + image + "." + t.Name + ".zst" }

package cuda

import (
	"embed"
	"fmt"
	"io"
	"reflect"
	"unsafe"

	"github.com/klauspost/compress/zstd"

	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

//go:generate go run ./internal/compile

//go:embed images/*.zst
var images embed.FS

const maxParameterBytes = 4096

// symbol names a function of src/FAMILY/IMAGE.cu.
type symbol struct {
	image, name string
}

// kernel is a function whose one parameter has the layout of P.
type kernel[P any] struct{ symbol }

// declaration lets a test compare every kernel with its image.
type declaration struct {
	image, name string
	parameter   reflect.Type
	paths       []string
}

var declarations []declaration

// newKernel declares a kernel that both paths have.
func newKernel[P any](image, name string) kernel[P] {
	return declare[P](image, name, target.Hopper, target.Ampere)
}

func newHopperKernel[P any](image, name string) kernel[P] {
	return declare[P](image, name, target.Hopper)
}

func newAmpereKernel[P any](image, name string) kernel[P] {
	return declare[P](image, name, target.Ampere)
}

func declare[P any](image, name string, paths ...string) kernel[P] {
	declarations = append(declarations, declaration{image, name, reflect.TypeFor[P](), paths})
	return kernel[P]{symbol{image, name}}
}

// launch starts the kernel, unless the grid is empty or the operation has failed.
func (k kernel[P]) launch(o *operation, grid driver.Grid, parameter *P) {
	if grid.Blocks == 0 {
		return
	}
	function := o.function(k.image, k.name, grid.SharedBytes)
	if o.err != nil {
		return
	}
	grid.Overlaps = !o.ampere
	// The driver reads the C struct's size, whose tail padding Go's may lack.
	copy(o.parameter[:], unsafe.Slice((*byte)(unsafe.Pointer(parameter)), unsafe.Sizeof(*parameter)))
	if err := o.context.Launch(function, grid, o.stream, o.parameter[:]); err != nil {
		o.fail(fmt.Errorf("launching %s: %w", k.name, err))
	}
}

// function is a loaded kernel.
type function struct {
	handle      driver.Function
	sharedBytes int // allowed so far
}

// function loads a kernel on first use, and allows it so much dynamic shared memory.
func (o *operation) function(image, name string, sharedBytes int) driver.Function {
	if sharedBytes > o.maxSharedBytes() {
		o.fail(fmt.Errorf("%s asks for %d bytes of shared memory, and the %s path has %d", name, sharedBytes, o.target.Path, o.maxSharedBytes()))
	}
	if o.err != nil {
		return 0
	}
	f := o.functions[name]
	if f == nil {
		handle, err := o.loadFunction(image, name)
		if err != nil {
			o.fail(fmt.Errorf("loading %s: %w", name, err))
			return 0
		}
		f = &function{handle: handle}
		o.functions[name] = f
	}
	if sharedBytes > f.sharedBytes {
		o.fail(o.context.AllowSharedMemory(f.handle, sharedBytes))
		f.sharedBytes = sharedBytes
	}
	return f.handle
}

func (d *device) loadFunction(image, name string) (driver.Function, error) {
	module, ok := d.modules[image]
	if !ok {
		content, err := readImage(image, d.target)
		if err != nil {
			return 0, err
		}
		if module, err = d.context.LoadModule(d.target.Loadable(content)); err != nil {
			return 0, err
		}
		d.modules[image] = module
	}
	return d.context.Function(module, name)
}

func readImage(image string, form *target.Target) ([]byte, error) {
	file, err := images.Open(form.File(image))
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return io.ReadAll(decoder)
}

package torch

import (
	"errors"
	"fmt"

	"github.com/nlpodyssey/gopickle/types"
)

// dtype is an element type by its name in safetensors.
type dtype string

// dtypes has PyTorch's storage classes and, for the newer types that have none, its dtypes.
var dtypes = map[string]dtype{
	"torch.DoubleStorage": "F64", "torch.FloatStorage": "F32", "torch.HalfStorage": "F16", "torch.BFloat16Storage": "BF16",
	"torch.LongStorage": "I64", "torch.IntStorage": "I32", "torch.ShortStorage": "I16", "torch.CharStorage": "I8",
	"torch.ByteStorage": "U8", "torch.BoolStorage": "BOOL", "torch.ComplexFloatStorage": "C64",
	"torch.storage.UntypedStorage": "U8",
	"torch.float8_e4m3fn":          "F8_E4M3", "torch.float8_e5m2": "F8_E5M2",
	"torch.uint16": "U16", "torch.uint32": "U32", "torch.uint64": "U64",
}

func findClass(module, name string) (any, error) {
	name = module + "." + name
	if element, found := dtypes[name]; found {
		return element, nil
	}
	switch name {
	case "torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2":
		return function(rebuildTensor), nil
	case "torch._utils._rebuild_tensor_v3":
		return function(rebuildTypedTensor), nil
	case "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state":
		return function(rebuildParameter), nil
	case "torch._tensor._rebuild_from_type_v2":
		return function(rebuildSubclass), nil
	}
	return &opaque{name}, nil
}

// function lets a pickle call one of ours.
type function func(args ...any) (any, error)

func (f function) Call(args ...any) (any, error) { return f(args...) }

var errTensor = errors.New("a tensor's description is malformed")

// rebuildTensor takes (storage, offset, shape, strides, …).
func rebuildTensor(args ...any) (any, error) {
	if len(args) < 4 {
		return nil, errTensor
	}
	source, isStorage := args[0].(*storage)
	offset, isOffset := args[1].(int)
	shape, isShape := integers(args[2])
	strides, isStrides := integers(args[3])
	if !isStorage || !isOffset || !isShape || !isStrides {
		return nil, errTensor
	}
	return &View{DType: string(source.dtype), Storage: source.data, Offset: offset, Shape: shape, Strides: strides}, nil
}

// rebuildTypedTensor takes (storage, offset, shape, strides, requires_grad, hooks, dtype, …).
func rebuildTypedTensor(args ...any) (any, error) {
	view, err := rebuildTensor(args...)
	if err != nil || len(args) < 7 {
		return nil, errTensor
	}
	switch element := args[6].(type) {
	case dtype:
		view.(*View).DType = string(element)
		return view, nil
	case *opaque:
		return nil, fmt.Errorf("%w: it has tensors of type %q", ErrUnsupported, element.name)
	}
	return nil, errTensor
}

// rebuildParameter takes (tensor, …).
func rebuildParameter(args ...any) (any, error) {
	if len(args) == 0 {
		return nil, errTensor
	}
	return args[0], nil
}

// rebuildSubclass takes (rebuild, class, rebuild's arguments, …), for a tensor that has
// attributes or is of a subclass.
func rebuildSubclass(args ...any) (any, error) {
	if len(args) < 3 {
		return nil, errTensor
	}
	rebuild, isCallable := args[0].(types.Callable)
	arguments, isTuple := args[2].(*types.Tuple)
	if !isCallable || !isTuple || arguments.Len() == 0 {
		return nil, errTensor
	}
	if _, nested := arguments.Get(0).(function); nested { // a file must not set the depth of recursion
		return nil, errTensor
	}
	return rebuild.Call(*arguments...)
}

func integers(value any) ([]int, bool) {
	const maxRank = 64
	tuple, ok := value.(*types.Tuple)
	if !ok || tuple.Len() > maxRank {
		return nil, false
	}
	result := make([]int, tuple.Len())
	for i, item := range *tuple {
		if result[i], ok = item.(int); !ok {
			return nil, false
		}
	}
	return result, true
}

// opaque stands for any other class or function, and for whatever it would have made.
// It accepts every instruction and does nothing, so the tensors beside a configuration
// object can still be read.
type opaque struct{ name string }

func (o *opaque) Call(...any) (any, error)  { return o, nil }
func (o *opaque) PyNew(...any) (any, error) { return o, nil }
func (o *opaque) PySetState(any) error      { return nil }
func (o *opaque) Set(_, _ any)              {}
func (o *opaque) Append(any)                {}
func (o *opaque) Add(any)                   {}

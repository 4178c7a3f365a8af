package rig

import (
	"errors"
	"reflect"

	"github.com/transducer/transducer/kernels"
)

func (r *Rig) ExpectRefusal(what string, err error) {
	if !errors.Is(err, kernels.ErrInvalid) {
		r.Failf("%s: got %v, want ErrInvalid", what, err)
	}
}

// Refusals checks that an operation takes valid, and refuses it with any one tensor
// damaged or with any one of the faults.
func Refusals[Args any](r *Rig, operation func(Args) error, valid Args, faults map[string]func(*Args)) {
	if !r.OK(operation(valid)) {
		return
	}
	for name, spoil := range faults {
		args := valid
		spoil(&args)
		r.ExpectRefusal(name, operation(args))
	}
	freed, err := r.Device.Alloc(1 << 16)
	if !r.OK(err) {
		return
	}
	freed.Free()
	args := valid
	eachTensor("", reflect.ValueOf(&args).Elem(), func(field string, t *kernels.Tensor) {
		for name, spoil := range map[string]func(){
			"of another type":     func() { t.Type = map[bool]kernels.DType{true: kernels.F32, false: kernels.I32}[t.Type == kernels.I32] },
			"past its buffer":     func() { t.Offset = t.Buffer.Size() },
			"before its buffer":   func() { t.Offset = -16 },
			"with a short stride": func() { t.Stride = t.Cols - 1 },
			"with another row":    func() { t.Rows++ },
			"in a freed buffer":   func() { t.Buffer = freed },
		} {
			spoil()
			r.ExpectRefusal(field+" "+name, operation(args))
			args = valid
		}
	})
}

func eachTensor(path string, value reflect.Value, visit func(field string, t *kernels.Tensor)) {
	if t, ok := value.Addr().Interface().(*kernels.Tensor); ok {
		if t.Present() {
			visit(path[1:], t)
		}
	} else if value.Kind() == reflect.Struct {
		for i := range value.NumField() {
			eachTensor(path+"."+value.Type().Field(i).Name, value.Field(i), visit)
		}
	}
}

// Zeros makes a tensor that fills its buffer, so that one more row is always wrong.
func (r *Rig) Zeros(dtype kernels.DType, rows, cols int) kernels.Tensor {
	t, err := kernels.NewTensor(r.Device, dtype, rows, cols)
	if r.OK(err) {
		r.Regions[t.Buffer] = &Region{}
	}
	return t
}

func (r *Rig) Floats(rows, cols int) kernels.Tensor { return r.Zeros(r.Float, rows, cols) }

func (r *Rig) F32s(rows, cols int) kernels.Tensor { return r.Zeros(kernels.F32, rows, cols) }

func (r *Rig) Int32s(length int) kernels.Tensor { return r.Zeros(kernels.I32, 1, length) }

func (r *Rig) ZeroKeys(rows int) kernels.Random {
	return kernels.Random{Keys: r.Zeros(kernels.I64, 1, rows)}
}

func (r *Rig) ZeroFP8(block kernels.Block, rows, cols int) kernels.Quantized {
	return kernels.Quantized{Codes: r.Zeros(kernels.E4M3, rows, cols), Scales: r.F32s(block.Grid(rows, cols)), Block: block}
}

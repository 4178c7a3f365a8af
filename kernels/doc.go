// Package kernels defines the operations that every back end provides. It is the lowest
// level of Transducer: package layers builds models from these operations, and a program
// that only trains or serves a model needs nothing here but a [Device].
//
// # Using a device
//
// A Device comes from a back end: cpu.New, or cuda.Open for an NVIDIA GPU. Code that is
// written against the interface runs on both.
//
// Data lives in the device's memory. A [Tensor] is a matrix that views part of a [Buffer],
// so taking some of its rows or columns copies nothing. [NewTensor] allocates one, and
// [Upload] and [Download] move values between it and a Go slice, converting float32 to
// and from the tensor's type. Closing the device frees all its memory.
//
// Each operation is a method that takes one struct, which holds its inputs, its outputs
// and its options. The struct's comment is the operation's definition. The zero Tensor
// stands for an optional argument that is absent. Arguments that break the definition
// give an [ErrInvalid] that names the field.
//
// Operations are fused: [MatMul] also applies a bias, an activation and a residual, and
// [TopK] scores, filters and sorts a whole catalogue. [Device.Record] stores a series of
// them as a [Program], which a GPU replays in one launch. A program's shapes are fixed, so
// what changes between runs, such as the number of rows in use, is itself kept in tensors.
//
// # Attention
//
// [HSTU] and [SDPA] take sequences packed end to end, with no padding between them. A
// [Batch] gives each sequence's rows and the mask. The host turns it into a [Schedule],
// which the operation reads. A schedule is sized by a [Capacity], so one recorded program
// serves every batch that fits it.
//
// # Rules
//
// Three rules hold for every operation.
//
// Types: a tensor described as "float" has the device's type, [Info.Float].
// Biases, bias tables, scales, scores and the gradients of parameters are F32
// on every device.
//
// Live rows: shapes are capacities. Where an operation has a Live field, that
// tensor holds one I32, read on the device when the operation runs, and only so
// many leading rows count; without it all rows do. Dead rows of an input may
// hold anything, NaN included. Dead rows of an output may be overwritten with anything.
//
// Strides: the elements between Cols and Stride never affect a result and are
// never written, so a tensor may be a view of some columns of another. Any
// stride and offset work; multiples of [Align] elements avoid a copy.
//
// Outputs must not overlap inputs unless a field says that they may.
package kernels

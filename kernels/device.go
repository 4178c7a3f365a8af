package kernels

import "time"

// Device runs operations in the order in which they are called. An operation
// checks its arguments at once, and may return before it has run: Read and Wait
// wait for it. Any goroutine may call a Device, but only one at a time.
type Device interface {
	Info() Info

	// Alloc returns zeroed memory, or an [*OutOfMemoryError].
	Alloc(bytes int) (Buffer, error)
	// Allocated is the number of bytes held now, working memory included.
	Allocated() int
	// Write copies src to a byte offset of dst. src may be reused on return.
	Write(dst Buffer, offset int, src []byte) error
	// Read fills dst from a byte offset of src.
	Read(dst []byte, src Buffer, offset int) error
	// ReadDuring is Read, but calls meanwhile before it waits, and does not wait for the operations that this calls.
	// dst is not to be used in meanwhile, which is not called if the read is refused.
	ReadDuring(dst []byte, src Buffer, offset int, meanwhile func()) error
	// Pin returns zeroed host memory that is written to the device with no copy on the host.
	Pin(bytes int) (Pinned, error)
	Wait() error

	// Record stores the operations that launches calls, without running them.
	// On a GPU the result is a CUDA graph. launches must not call Write, Read,
	// Wait, Record or Time.
	Record(launches func() error) (Program, error)
	// Time runs launches and returns how long the device took over them, with
	// cold caches on a GPU.
	Time(launches func() error) (time.Duration, error)

	// ScheduleLen is the most elements that AppendSchedule appends for this capacity.
	ScheduleLen(Capacity) int
	// AppendSchedule appends this device's plan for attention over a batch, and refuses
	// one that is inconsistent or passes the capacity. Unlike the other methods, these two
	// may be called at any time.
	AppendSchedule(dst []int32, capacity Capacity, batch Batch) ([]int32, error)

	// Element by element, and row by row.
	Copy(Copy) error
	Add(Add) error
	ColumnSum(ColumnSum) error
	Activate(Activate) error
	ActivateBackward(ActivateBackward) error
	SiLUBackward(SiLUBackward) error
	Norm(Norm) error
	NormBackward(NormBackward) error
	AffineNorm(AffineNorm) error
	AffineNormBackward(AffineNormBackward) error
	Embed(Embed) error
	EmbedBackward(EmbedBackward) error
	EmbedBags(EmbedBags) error
	EmbedBagsBackward(EmbedBagsBackward) error

	// Matrix products.
	MatMul(MatMul) error
	Quantize(Quantize) error
	MatMulFP8(MatMulFP8) error
	Chain(Chain) error

	// Attention.
	HSTU(HSTU) error
	HSTUBackward(HSTUBackward) error
	SDPA(SDPA) error
	SDPABackward(SDPABackward) error
	Rotate(Rotate) error
	QuantizeHeads(QuantizeHeads) error
	WriteCache(WriteCache) error

	// Losses.
	SampleNegatives(SampleNegatives) error
	SampledSoftmax(SampledSoftmax) error
	SampledSoftmaxBackward(SampledSoftmaxBackward) error
	CrossEntropy(CrossEntropy) error
	TaskLoss(TaskLoss) error

	// Optimisers.
	Zero(Zero) error
	Scale(Scale) error
	ClipGradients(ClipGradients) error
	AdamW(AdamW) error

	// Sparse tables.
	DrawRows(DrawRows) error
	ClaimRows(ClaimRows) error
	GatherRows(GatherRows) error
	AddRows(AddRows) error
	ExpandRows(ExpandRows) error
	RowAdagrad(RowAdagrad) error

	// Retrieval.
	TopK(TopK) error
	Rank(Rank) error

	// Close frees every Buffer and Program of the device.
	Close() error
}

// Info describes a device.
type Info struct {
	ID     string // "cpu" or "cuda:N"
	Name   string
	Float  DType // of activations and working weights: F32 or BF16
	FP8    bool  // whether FP8 products run on hardware made for them
	Memory int   // bytes; 0 where it is the host's
	// ChainWidth is the widest row that a [Chain] keeps on the chip between links, or 0 if the device fuses none.
	ChainWidth int
	// FactorsRows is whether it makes use of [Factors]. Other devices leave them empty.
	FactorsRows bool
}

// Buffer is memory on one device.
type Buffer interface {
	Size() int
	// Free releases the memory once the operations already called have run.
	// Calling it again does nothing.
	Free()
}

// Pinned is host memory that a device reads by itself. Its methods count as calls of the device.
type Pinned interface {
	// Bytes waits until the device has read what was sent. The memory may then change, until the next Send.
	Bytes() ([]byte, error)
	// Send is a Write of each stretch, from its start up to its end, to the same place in dst.
	Send(dst Buffer, stretches [][2]int) error
	// Free releases the memory, which must not be touched again. So does the device's Close.
	Free()
}

// Program is a recorded list of operations. It reads its tensors afresh on each
// run, and must not run after one of their buffers is freed.
type Program interface {
	Run() error
	Free()
}

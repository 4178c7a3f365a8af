package driver

import (
	"errors"
	"time"
	"unsafe"
)

// Grid is the shape of a launch. Zero counts of blocks along Y and of Cluster mean 1.
type Grid struct {
	Blocks, BlocksY int
	Threads         int
	SharedBytes     int
	Cluster         int // blocks along X
	// Overlaps lets the kernel start before the one ahead of it has ended, so it must
	// execute griddepcontrol.wait before it touches memory. Like Cluster, it needs Hopper.
	Overlaps bool
}

// launchConfig is CUlaunchConfig, followed by what it points to.
type launchConfig struct {
	grid, block    [3]uint32
	sharedBytes    uint32
	stream         Stream
	attributes     *launchAttribute
	attributeCount uint32

	storage [2]launchAttribute
}

// launchAttribute is CUlaunchAttribute.
type launchAttribute struct {
	id, _ uint32
	value [16]uint32
}

func (g Grid) config(stream Stream) *launchConfig {
	const clusterDimension, programmaticSerialization = 4, 6
	config := &launchConfig{
		grid:        [3]uint32{uint32(g.Blocks), uint32(max(g.BlocksY, 1)), 1},
		block:       [3]uint32{uint32(g.Threads), 1, 1},
		sharedBytes: uint32(g.SharedBytes),
		stream:      stream,
	}
	attributes := config.storage[:0]
	if g.Overlaps {
		attributes = append(attributes, launchAttribute{id: programmaticSerialization, value: [16]uint32{1}})
	}
	if g.Cluster > 1 {
		attributes = append(attributes, launchAttribute{id: clusterDimension, value: [16]uint32{uint32(g.Cluster), 1, 1}})
	}
	config.attributes, config.attributeCount = &config.storage[0], uint32(len(attributes))
	return config
}

// Launch starts a kernel of one parameter.
func (*Context) Launch(function Function, grid Grid, stream Stream, parameter []byte) error {
	parameters := [1]*byte{&parameter[0]}
	return cuLaunchKernelEx.call(uintptr(unsafe.Pointer(grid.config(stream))), uintptr(function), uintptr(unsafe.Pointer(&parameters)), 0)
}

// AllowSharedMemory raises a kernel's limit on dynamic shared memory.
func (*Context) AllowSharedMemory(function Function, bytes int) error {
	const maxDynamicSharedBytes = 8
	return cuFuncSetAttribute.call(uintptr(function), maxDynamicSharedBytes, uintptr(bytes))
}

// ActiveBlocks is how many blocks of such a launch one multiprocessor can hold at once.
func (*Context) ActiveBlocks(function Function, grid Grid) (int, error) {
	var blocks int32
	err := cuOccupancyActiveBlocks.call(uintptr(unsafe.Pointer(&blocks)), uintptr(function), uintptr(grid.Threads), uintptr(grid.SharedBytes))
	return int(blocks), err
}

// Capture records what launches puts on the stream, without running it.
func (*Context) Capture(stream Stream, launches func() error) (Graph, error) {
	const relaxed = 2 // allows allocation and module loading meanwhile
	if err := cuStreamBeginCapture.call(uintptr(stream), relaxed); err != nil {
		return 0, err
	}
	failed := launches()
	var template uintptr
	if err := cuStreamEndCapture.call(uintptr(stream), uintptr(unsafe.Pointer(&template))); err != nil {
		return 0, errors.Join(failed, err)
	}
	var graph Graph
	if failed == nil {
		failed = cuGraphInstantiate.call(uintptr(unsafe.Pointer(&graph)), template, 0)
	}
	return graph, errors.Join(failed, cuGraphDestroy.call(template))
}

// Replay launches a captured graph.
func (*Context) Replay(graph Graph, stream Stream) error {
	return cuGraphLaunch.call(uintptr(graph), uintptr(stream))
}

// DestroyGraph frees a graph once its launches have ended.
func (*Context) DestroyGraph(graph Graph) error { return cuGraphExecDestroy.call(uintptr(graph)) }

// Time measures, on the card, what launches puts on the stream.
func (c *Context) Time(stream Stream, launches func() error) (elapsed time.Duration, err error) {
	var events [2]Event
	for i := range events {
		if err := cuEventCreate.call(uintptr(unsafe.Pointer(&events[i])), 0); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, c.DestroyEvent(events[i])) }()
	}
	var milliseconds float32
	err = errors.Join(
		c.Mark(events[0], stream),
		launches(),
		c.Mark(events[1], stream),
		c.Wait(stream),
		cuEventElapsedTime.call(uintptr(unsafe.Pointer(&milliseconds)), uintptr(events[0]), uintptr(events[1])),
	)
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

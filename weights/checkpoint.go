package weights

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/transducer/transducer/weights/internal/block"
	"github.com/transducer/transducer/weights/internal/torch"
)

// ReadCheckpoint loads a file made by torch.save, without running any of its code, or
// else a safetensors file as Read does. The keys of nested dictionaries and lists are
// joined by "/", as in "model_state_dict/head.weight". Numbers and strings become
// metadata, and other objects are skipped. Tensors that shared memory may still do so.
func ReadCheckpoint(path string) (*File, error) { return withFile(path, decodeCheckpoint) }

func decodeCheckpoint(source *io.SectionReader) (*File, error) {
	head, err := readHead(source)
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(head, []byte(zipMagic)) {
		file, err := decodeFile(source)
		if errors.Is(err, ErrCheckpoint) {
			err = errors.New("this checkpoint has the format of PyTorch before 1.6: load it and save it again with a current PyTorch")
		}
		return file, err
	}
	// Re-zipped records and broadcast views can outgrow the file, but only so far.
	budget := block.MaxExpansion * source.Size()
	checkpoint, err := torch.Read(source, budget)
	if errors.Is(err, torch.ErrUnsupported) {
		return nil, err
	} else if err != nil {
		return nil, damaged("%v", err)
	}
	file := &File{Metadata: checkpoint.Scalars, Tensors: map[string]Tensor{}, SavedAs: checkpoint.Folder}
	for _, name := range sortedKeys(checkpoint.Views) {
		if file.Tensors[name], err = materialize(checkpoint.Views[name], &budget); err != nil {
			return nil, damaged("%v", inTensor(name, err))
		}
	}
	return file, nil
}

// materialize checks a view against its storage and makes it row-major. A copy is paid
// for from budget.
func materialize(v *torch.View, budget *int64) (Tensor, error) {
	tensor := Tensor{DType: DType(v.DType), Shape: v.Shape, Data: []byte{}}
	size, err := byteSize(tensor.DType, v.Shape)
	if err != nil || size == 0 {
		return tensor, err
	}
	width := tensor.DType.width()
	if !fits(v, len(v.Storage)/width) {
		return Tensor{}, fmt.Errorf("shape %v with strides %v at offset %d does not fit its storage of %d elements",
			v.Shape, v.Strides, v.Offset, len(v.Storage)/width)
	}
	source := v.Storage[v.Offset*width:]
	if _, outer := contiguousRun(v.Shape, v.Strides); len(outer) == 0 {
		tensor.Data = source[:size:size]
		return tensor, nil
	}
	if *budget -= int64(size); *budget < 0 {
		return Tensor{}, fmt.Errorf("shape %v makes the tensors more than %d times as large as the file", v.Shape, block.MaxExpansion)
	}
	tensor.Data = gather(source, width, v.Shape, v.Strides)
	return tensor, nil
}

// fits reports whether a view that is not empty stays within a storage's elements.
func fits(v *torch.View, elements int) bool {
	if len(v.Strides) != len(v.Shape) || v.Offset < 0 || v.Offset >= elements {
		return false
	}
	room := elements - 1 - v.Offset
	for axis, stride := range v.Strides {
		steps := v.Shape[axis] - 1
		if stride < 0 || steps > 0 && stride > room/steps {
			return false
		}
		room -= steps * stride
	}
	return true
}

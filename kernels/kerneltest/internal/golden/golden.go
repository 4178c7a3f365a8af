// Package golden embeds results of other projects' code, so that test binaries
// carry them to any machine: FBGEMM's and generative-recommenders' references for HSTU
// attention, PyTorch's softmax attention, and DeepGEMM's FP8 casts with PyTorch's e4m3fn
// conversion. The inputs are synthetic.
package golden

import (
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"

	"github.com/transducer/transducer/kernels/kerneltest/reference"
)

//go:embed testdata/fp8.safetensors
var fp8 []byte

// FP8 returns the FP8 tensors by name. Codes are numbers from 0 to 255.
func FP8() (map[string]reference.Matrix, error) {
	f, err := parse(fp8)
	return f.tensors, err
}

type file struct {
	tensors  map[string]reference.Matrix
	shapes   map[string][]int
	metadata map[string]string
}

func parse(content []byte) (file, error) {
	headerEnd := 8 + binary.LittleEndian.Uint64(content)
	var header map[string]struct {
		DType   string
		Shape   []int
		Offsets [2]uint64 `json:"data_offsets"`
	}
	var extra struct {
		Metadata map[string]string `json:"__metadata__"`
	}
	text := content[8:headerEnd]
	if err := errors.Join(json.Unmarshal(text, &header), json.Unmarshal(text, &extra)); err != nil {
		return file{}, err
	}
	delete(header, "__metadata__")
	f := file{map[string]reference.Matrix{}, map[string][]int{}, extra.Metadata}
	for name, entry := range header {
		rows, cols := flatten(entry.Shape)
		data := content[headerEnd+entry.Offsets[0]:]
		f.shapes[name] = entry.Shape
		f.tensors[name] = reference.Generate(rows, cols, func(row, col int) float64 {
			switch i := row*cols + col; entry.DType {
			case "F32":
				return float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:])))
			case "I32":
				return float64(int32(binary.LittleEndian.Uint32(data[4*i:])))
			default:
				return float64(data[i])
			}
		})
	}
	return f, nil
}

func flatten(shape []int) (rows, cols int) {
	switch len(shape) {
	case 1:
		return 1, shape[0]
	case 3: // tokens, heads, size
		return shape[0], shape[1] * shape[2]
	case 4: // sequences, heads, positions, keys
		return shape[0] * shape[1] * shape[2], shape[3]
	}
	return shape[0], shape[1]
}

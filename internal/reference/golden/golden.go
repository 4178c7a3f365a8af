// Package golden embeds results of other projects' code, so that test binaries
// carry them to any machine: FBGEMM's reference for causal HSTU attention, and
// DeepGEMM's FP8 casts with PyTorch's e4m3fn conversion. The inputs are synthetic.
package golden

import (
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"math"

	"github.com/transducer/transducer/internal/reference"
)

var (
	//go:embed testdata/fp8.safetensors
	fp8 []byte
	//go:embed testdata/hstu_causal.safetensors
	hstuCausal []byte
)

// The settings with which CausalHSTU was computed.
const (
	Alpha = 0.1
	Scale = 1.0 / 131
)

// FP8 returns the FP8 tensors by name. Codes are numbers from 0 to 255.
func FP8() (map[string]reference.Matrix, error) { return parse(fp8) }

// CausalHSTU returns the attention tensors by name. They have one head.
func CausalHSTU() (map[string]reference.Matrix, error) { return parse(hstuCausal) }

func parse(file []byte) (map[string]reference.Matrix, error) {
	headerEnd := 8 + binary.LittleEndian.Uint64(file)
	var header map[string]struct {
		DType   string
		Shape   []int
		Offsets [2]uint64 `json:"data_offsets"`
	}
	if err := json.Unmarshal(file[8:headerEnd], &header); err != nil {
		return nil, err
	}
	delete(header, "__metadata__")
	tensors := map[string]reference.Matrix{}
	for name, entry := range header {
		rows, cols := 1, entry.Shape[len(entry.Shape)-1]
		if len(entry.Shape) > 1 {
			rows = entry.Shape[0]
		}
		data := file[headerEnd+entry.Offsets[0]:]
		tensors[name] = reference.Generate(rows, cols, func(row, col int) float64 {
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
	return tensors, nil
}

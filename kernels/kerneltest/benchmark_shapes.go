package kerneltest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/transducer/transducer/kernels"
	"github.com/transducer/transducer/kernels/kerneltest/internal/attention"
	"github.com/transducer/transducer/kernels/kerneltest/internal/gemm"
	"github.com/transducer/transducer/kernels/kerneltest/internal/rig"
)

// Limits of a shape. The host keeps a copy of every tensor, to check it.
const (
	mostShapeElements = 1 << 30
	mostShapeSize     = 1 << 20
)

// shapeForm is how the shape of one kind of kernel is written.
type shapeForm struct {
	kind, sizes, option string
	// tensors counts the elements of the largest operands.
	tensors func(sizes []int) []float64
	kernels func(name string, sizes []int, option bool, float kernels.DType) []rig.Timed
}

var shapeForms = []shapeForm{
	{"gemm", "M,N,K", "", productTensors, func(name string, s []int, _ bool, float kernels.DType) []rig.Timed {
		return gemm.Kernels(name, s[0], s[1], s[2], float)
	}},
	{"sdpa", "B,LEN,H,D", "causal", attentionTensors, func(name string, s []int, isCausal bool, _ kernels.DType) []rig.Timed {
		return attention.SDPAKernels(name, slices.Repeat([]int{s[1]}, s[0]), s[2], s[3], isCausal)
	}},
	{"hstu", "B,MAXLEN,H,D", "bias", attentionTensors, func(name string, s []int, biased bool, _ kernels.DType) []rig.Timed {
		return attention.HSTUKernels(name, Jagged(s[0], s[1]), s[2], s[3], biased, false)
	}},
}

func productTensors(s []int) []float64 {
	m, n, k := float64(s[0]), float64(s[1]), float64(s[2])
	return []float64{m * k, n * k, m * n}
}

func attentionTensors(s []int) []float64 {
	return []float64{float64(s[0]) * float64(s[1]) * float64(s[2]) * float64(s[3])}
}

func (f shapeForm) String() string {
	if f.option == "" {
		return f.kind + ":" + f.sizes
	}
	return fmt.Sprintf("%s:%s[,%s]", f.kind, f.sizes, f.option)
}

// Shaped lists the passes of a kernel of any shape, such as "gemm:96,640,7424",
// "sdpa:2,8192,32,64,causal" or "hstu:8192,12,2,64,bias".
func Shaped(name string, float kernels.DType) ([]Kernel, error) {
	kind, shape, _ := strings.Cut(strings.ToLower(name), ":")
	var known []string
	for _, form := range shapeForms {
		if form.kind == kind {
			sizes, option, err := form.parse(shape)
			if err != nil {
				return nil, fmt.Errorf("the case %q %w", name, err)
			}
			return publish(form.kernels(name, sizes, option, float)), nil
		}
		known = append(known, form.String())
	}
	return nil, fmt.Errorf("there is no kind of shape %q; choose from %s", kind, strings.Join(known, ", "))
}

func (f shapeForm) parse(shape string) (sizes []int, option bool, err error) {
	if f.option != "" {
		shape, option = strings.CutSuffix(shape, ","+f.option)
	}
	names, fields := strings.Split(f.sizes, ","), strings.Split(shape, ",")
	if len(fields) != len(names) {
		return nil, false, fmt.Errorf("is not of the form %v", f)
	}
	for i, field := range fields {
		most := mostShapeSize
		if names[i] == "D" {
			most = kernels.MaxHeadSize
		}
		size, err := strconv.Atoi(field)
		if err != nil || size < 1 || size > most {
			return nil, false, fmt.Errorf("has %q for %s; want a whole number from 1 to %d", field, names[i], most)
		}
		sizes = append(sizes, size)
	}
	if elements := slices.Max(f.tensors(sizes)); elements > mostShapeElements {
		return nil, false, fmt.Errorf("has a tensor of %.0f elements, past the limit of %d", elements, mostShapeElements)
	}
	return sizes, option, nil
}

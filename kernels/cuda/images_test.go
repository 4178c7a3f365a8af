package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/sources"
	"github.com/transducer/transducer/kernels/cuda/internal/target"
)

func TestImagesMatchSources(t *testing.T) {
	names, err := sources.Images("src")
	if err != nil || len(names) == 0 {
		t.Skip("needs the package's folder to be the working directory")
	}
	var wanted []string
	for _, name := range names {
		targets, err := sources.Targets("src", name)
		if err != nil {
			t.Fatal(err)
		}
		for _, form := range targets {
			wanted = append(wanted, form.File(name))
		}
		want, err := sources.Hash("src", name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile("images/" + name + ".sha256"); err != nil || string(got) != want {
			t.Errorf("the image of %s.cu is stale: run go generate ./kernels/cuda", name)
		}
	}
	slices.Sort(wanted)
	if embedded, _ := fs.Glob(images, "images/*"); !slices.Equal(embedded, wanted) {
		t.Errorf("the images are %v, want %v", embedded, wanted)
	}
}

func TestImagesStaySmall(t *testing.T) {
	const limit = 15 << 20
	paths, _ := fs.Glob(images, "images/*")
	total := 0
	for _, path := range paths {
		content, _ := images.ReadFile(path)
		total += len(content)
	}
	if total == 0 || total > limit {
		t.Errorf("the images take %d bytes, want at most %d", total, limit)
	}
}

// A struct that drifts from its C twin would only show on a GPU, so compare their sizes here.
func TestParametersMatchImages(t *testing.T) {
	for _, form := range target.All {
		contents := map[string][]byte{}
		for _, k := range declarations {
			if !slices.Contains(k.paths, form.Path) {
				continue
			}
			if contents[k.image] == nil {
				var err error
				if contents[k.image], err = readImage(k.image, form); err != nil {
					t.Fatal(err)
				}
			}
			if form != target.PTX {
				checkCubin(t, k, form, contents[k.image])
			} else if !bytes.Contains(contents[k.image], []byte(".entry "+k.name+"(")) {
				t.Errorf("%s has no kernel %s", form.File(k.image), k.name)
			}
		}
	}
}

func checkCubin(t *testing.T, k declaration, form *target.Target, cubin []byte) {
	binary.LittleEndian.PutUint32(cubin[20:], uint32(elf.EV_CURRENT)) // nvcc puts its own version there
	file, err := elf.NewFile(bytes.NewReader(cubin))
	if err != nil {
		t.Fatal(err)
	}
	section := file.Section(".nv.info." + k.name)
	if section == nil {
		t.Errorf("%s has no kernel %s", form.File(k.image), k.name)
		return
	}
	attributes, err := section.Data()
	if err != nil {
		t.Fatal(err)
	}
	size := int(k.parameter.Size())
	first := k.parameter.Field(0).Type
	if first == reflect.TypeFor[chainParams]() || k.parameter == reflect.TypeFor[chainParams]() {
		first = reflect.TypeFor[driver.TensorMap]()
	}
	if first == reflect.TypeFor[operandMaps]() || first == reflect.TypeFor[alignedMatMulParams]() || first == reflect.TypeFor[foldParams]() || first == reflect.TypeFor[driver.TensorMap]() || first == reflect.TypeFor[attentionParams]() {
		size = number.RoundUp(size, 64)
	}
	if want := parameterSize(attributes); size != want {
		t.Errorf("%s takes %d bytes for %s, but %v has %d", k.name, want, form.Name, k.parameter, size)
	}
}

// parameterSize finds the size of a kernel's parameter among the attributes of its cubin.
func parameterSize(attributes []byte) int {
	const sized, parameterInfo, sizeShift = 4, 0x17, 18
	for len(attributes) >= 4 {
		format, id, length := attributes[0], attributes[1], int(binary.LittleEndian.Uint16(attributes[2:]))
		attributes = attributes[4:]
		if format != sized {
			continue
		}
		if id == parameterInfo {
			return int(binary.LittleEndian.Uint32(attributes[8:]) >> sizeShift)
		}
		attributes = attributes[length:]
	}
	return 0
}

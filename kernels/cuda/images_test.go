package cuda

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io/fs"
	"os"
	"reflect"
	"testing"

	"github.com/transducer/transducer/kernels/cuda/internal/driver"
	"github.com/transducer/transducer/kernels/cuda/internal/sources"
)

func TestImagesMatchSources(t *testing.T) {
	names, err := sources.Images("src")
	if err != nil || len(names) == 0 {
		t.Skip("needs the package's folder to be the working directory")
	}
	for _, name := range names {
		want, err := sources.Hash("src", name)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile("images/" + name + ".sha256"); err != nil || string(got) != want {
			t.Errorf("the image of %s.cu is stale: run go generate ./kernels/cuda", name)
		}
	}
	embedded, _ := images.ReadDir("images")
	if len(embedded) != len(names) {
		t.Errorf("%d images for %d sources", len(embedded), len(names))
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
	for _, k := range declarations {
		cubin, err := readImage(k.image)
		if err != nil {
			t.Fatal(err)
		}
		binary.LittleEndian.PutUint32(cubin[20:], uint32(elf.EV_CURRENT)) // nvcc puts its own version there
		file, err := elf.NewFile(bytes.NewReader(cubin))
		if err != nil {
			t.Fatal(err)
		}
		section := file.Section(".nv.info." + k.name)
		if section == nil {
			t.Errorf("%s.cu has no kernel %s", k.image, k.name)
			continue
		}
		attributes, err := section.Data()
		if err != nil {
			t.Fatal(err)
		}
		size := int(k.parameter.Size())
		if k.parameter.Field(0).Type == reflect.TypeFor[driver.TensorMap]() {
			size = roundUp(size, 64)
		}
		if want := parameterSize(attributes); size != want {
			t.Errorf("%s takes %d bytes, but %v has %d", k.name, want, k.parameter, size)
		}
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

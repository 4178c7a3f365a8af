package target

import "regexp"

// PTXVersion is the PTX ISA that the driver is given. It came with CUDA 12.2.
const PTXVersion = "8.2"

var (
	ptxVersion = regexp.MustCompile(`\n\.version \d+\.\d+`)
	// This hint came with ISA 8.3. It says which bytes of a load are used, and changes no result.
	usedBytesHint = regexp.MustCompile(`\.pragma "used_bytes_mask [^"]*";`)
)

// Loadable returns an image as the driver takes it. nvcc marks PTX with its own newest
// ISA, which an older driver refuses although the kernels need nothing so new.
func (t *Target) Loadable(image []byte) []byte {
	if t != PTX {
		return image
	}
	image = ptxVersion.ReplaceAllLiteral(image, []byte("\n.version "+PTXVersion))
	return append(usedBytesHint.ReplaceAllLiteral(image, nil), 0) // a C string
}

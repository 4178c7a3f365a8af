package cuda

import (
	"fmt"

	"github.com/transducer/transducer/internal/number"
	"github.com/transducer/transducer/kernels"
)

// SetMultiprocessors makes a device plan its launches as if the card had so many.
func SetMultiprocessors(d kernels.Device, count int) { d.(*device).multiprocessors = count }

// ForceTeams makes attention take the kernels of long sequences wherever it can, with jobs split so many ways. A backward
// pass is a single one where the mean query meets at least longKeys. Zero splits leave their number to the launcher.
func ForceTeams(d kernels.Device, splits, longKeys int) {
	d.(*device).forced = forcedAttention{teams: true, splits: splits, longKeys: longKeys}
}

// TakeZeros is an operation that only asks for so many bytes of zeros.
func TakeZeros(d kernels.Device, bytes int) error {
	return d.(*device).run(nil, func(o *operation) { o.zeros(bytes) })
}

// ReadZeros returns the working memory that operations must leave zero.
func ReadZeros(d kernels.Device) ([]byte, error) {
	blank := d.(*device).blank
	if blank == nil {
		return nil, nil
	}
	content := make([]byte, blank.size)
	return content, d.Read(content, blank, 0)
}

// ForceStrips makes attention take the kernels of short sequences wherever it can.
func ForceStrips(d kernels.Device) { d.(*device).forced = forcedAttention{strips: true} }

// ForceWholes makes attention's backward pass give whole sequences to its workers wherever it can.
func ForceWholes(d kernels.Device) { d.(*device).forced = forcedAttention{wholes: true} }

// ForceSweeps makes every search take the kernels of many queries.
func ForceSweeps(d kernels.Device) { d.(*device).sweepsAlways = true }

// ForceFolds makes a device fold wide links wherever it can, on so many multiprocessors.
func ForceFolds(d kernels.Device, multiprocessors int) {
	d.(*device).foldsAlways = true
	SetMultiprocessors(d, multiprocessors)
}

func productFamilies() []*family {
	return append(layoutFamilies[:], blockFamily, rowFamily, gradientFamily)
}

// Tiling is one way to run one family of matrix products.
type Tiling struct {
	Family string
	tiling tiling
}

func (t Tiling) String() string {
	return fmt.Sprintf("%s/%v/splits%d,paired%d", t.Family, t.tiling.tile, t.tiling.splits, number.Bit(t.tiling.paired))
}

// Tilings lists each kernel of the products alone, in pairs, and with every split of a cluster.
func Tilings() (all []Tiling) {
	for _, f := range productFamilies() {
		p := productOf(f, 256, 256, 2048)
		for t := range p.tilings(1 << 10) {
			all = append(all, Tiling{f.name, t})
		}
	}
	return all
}

// ForceTiling makes all of a device's products take a tiling. Unless it splits K, a few blocks do all the tiles.
func ForceTiling(d kernels.Device, t Tiling) {
	d.(*device).forcedTiling = &t.tiling
	SetMultiprocessors(d, 2)
}

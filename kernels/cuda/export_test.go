package cuda

import "github.com/transducer/transducer/kernels"

// SetMultiprocessors makes a device plan its launches as if the card had so many.
func SetMultiprocessors(d kernels.Device, count int) { d.(*device).multiprocessors = count }

// ForceTeams makes attention take the kernels of long sequences wherever it can, with jobs split so many ways. A backward
// pass is a single one where the mean query meets at least longKeys. Zero splits leave their number to the launcher.
func ForceTeams(d kernels.Device, splits, longKeys int) {
	d.(*device).forced = forcedAttention{true, splits, longKeys}
}

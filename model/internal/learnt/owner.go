package learnt

import "github.com/transducer/transducer/internal/keyed"

// Owner returns the keyed.Hash of the user from whom an [Identity] was made. An identity therefore does not hide its user.
func Owner(identity uint64, item string, time int64) uint64 {
	return keyed.Unmix(keyed.Unmix(identity)-keyed.Hash(item)) - uint64(time)
}

package keyed

import "hash/fnv"

// Hash is the key of an id, the same in every process. Files and stores keep it, so it must never change.
func Hash(id string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(id)) // a hash never fails
	return Mix(hash.Sum64())
}

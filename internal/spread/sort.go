package spread

import (
	"math/rand/v2"
	"runtime"
	"slices"
)

// SortFunc is [slices.SortFunc] on all cores. No two values may compare as equal, or their order would depend on chance.
// The values are dealt into buckets, whose bounds come from a sample, and each bucket is sorted by itself.
func SortFunc[V any](values []V, compare func(a, b V) int) {
	const leastPerBucket, bucketsPerCore, mostBuckets, sampledPerBucket = 4096, 4, 256, 16
	cores := runtime.GOMAXPROCS(0)
	buckets := min(len(values)/leastPerBucket, bucketsPerCore*cores, mostBuckets)
	if min(cores, buckets) < 2 {
		slices.SortFunc(values, compare)
		return
	}
	sample := make([]V, buckets*sampledPerBucket)
	for i := range sample {
		sample[i] = values[rand.IntN(len(values))]
	}
	slices.SortFunc(sample, compare)
	bounds := make([]V, buckets-1)
	for i := range bounds {
		bounds[i] = sample[(i+1)*sampledPerBucket]
	}

	// places has, for each stretch of the values, its count in each bucket, and then where its next one goes.
	chosen, places := make([]uint8, len(values)), make([][mostBuckets]int, buckets)
	eachValue := func(visit func(places *[mostBuckets]int, i int)) {
		Each(cores, len(places), func(_, stretch int) {
			for i := stretch * len(values) / len(places); i < (stretch+1)*len(values)/len(places); i++ {
				visit(&places[stretch], i)
			}
		})
	}
	eachValue(func(counts *[mostBuckets]int, i int) {
		bucket, _ := slices.BinarySearchFunc(bounds, values[i], compare)
		chosen[i] = uint8(bucket)
		counts[bucket]++
	})
	starts := make([]int, buckets+1)
	for bucket := range buckets {
		end := starts[bucket]
		for stretch := range places {
			places[stretch][bucket], end = end, end+places[stretch][bucket]
		}
		starts[bucket+1] = end
	}
	dealt := make([]V, len(values))
	eachValue(func(next *[mostBuckets]int, i int) {
		dealt[next[chosen[i]]] = values[i]
		next[chosen[i]]++
	})
	Each(cores, buckets, func(_, bucket int) {
		own := dealt[starts[bucket]:starts[bucket+1]]
		slices.SortFunc(own, compare)
		copy(values[starts[bucket]:], own)
	})
}

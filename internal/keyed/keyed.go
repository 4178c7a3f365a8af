// Package keyed is the counter-based generator behind dropout and negative
// sampling. A value depends only on its key, so every back end draws the same
// numbers however a batch is packed. kernels/cuda/src/common/keyed.cuh is its twin.
package keyed

// Stride separates the counters of neighbouring columns.
const Stride = 0x9E3779B9

// Key identifies one token of one training step.
func Key(seed uint64, step, sample int64, position int) int64 {
	return int64(Mix(ofSample(seed, step, sample) + uint64(position)))
}

// Keys sets keys to those of a sample's first positions.
func Keys(keys []int64, seed uint64, step, sample int64) {
	first := ofSample(seed, step, sample)
	for position := range keys {
		keys[position] = int64(Mix(first + uint64(position)))
	}
}

func ofSample(seed uint64, step, sample int64) uint64 {
	return Mix(Mix(Mix(seed)+uint64(step)) + uint64(sample))
}

// Row starts the draws of one token in one stream, such as a layer's dropout.
func Row(key int64, stream uint32) uint32 {
	return uint32(Mix(uint64(key) + uint64(stream)))
}

// Draw returns 32 uniform bits for one column of a row.
func Draw(row uint32, column int) uint32 {
	x := row + uint32(column)*Stride
	x = (x ^ x>>16) * 0x7FEB352D
	x = (x ^ x>>15) * 0x846CA68B
	return x ^ x>>16
}

// Threshold is the least draw that survives dropout at the given rate.
func Threshold(rate float32) uint32 { return uint32(float64(rate) * (1 << 32)) }

// Below maps a draw to [0, n).
func Below(draw uint32, n int) int { return int(uint64(draw) * uint64(n) >> 32) }

// Mix is one step of SplitMix64.
func Mix(x uint64) uint64 {
	x += 0x9E3779B97F4A7C15
	x = (x ^ x>>30) * 0xBF58476D1CE4E5B9
	x = (x ^ x>>27) * 0x94D049BB133111EB
	return x ^ x>>31
}

// Unmix is the inverse of [Mix].
func Unmix(x uint64) uint64 {
	x = (x ^ x>>31 ^ x>>62) * 0x319642B2D24D8EC3
	x = (x ^ x>>27 ^ x>>54) * 0x96DE1B173F119089
	return (x ^ x>>30 ^ x>>60) - 0x9E3779B97F4A7C15
}

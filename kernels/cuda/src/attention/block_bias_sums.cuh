// The gradient of HSTU's time and position bias, summed by blocks of 16 keys × 16 queries. The warp that
// does it has nothing else to run while it waits, so the usual case has no branch and few dependent loads.
#pragma once

#include "relative_bias_gradient.cuh"
#include "strips.cuh"

// One warp's share. Each lane has a column of its own for the time buckets, as in StripBiasSums.
struct alignas(16) BlockBiasSums {
  static constexpr uint32_t kBuckets = 64, kDistances = 256;  // gaps of over seven years, and farther keys, take longer
  static constexpr int kSkew = 41;                            // a row of `folded`, which keeps its stores from conflicting

  float time[kBuckets + 1][32], position[kDistances];  // the last row is a spare
  float folded[8 * kSkew];                             // by diagonal; what no value reaches stays 0
  float long_gaps[kTimeBuckets - kBuckets];

  // Entries count through the time table, and then through the position table.
  static DEVICE void add_to_tables(const RelativeBias& bias, int entry, float sum) {
    if (sum == 0) return;
    if (bias.exact_sums) return add_exactly(bias.exact_sums + int64_t(entry) * kLimbs, sum);
    atomicAdd(entry < kTimeBuckets ? bias.d_time + entry : bias.d_position + (entry - kTimeBuckets), sum);
  }

  // Where values share a bucket, the last one's store has the sum of them all.
  template <int Count>
  DEVICE void add_times(const float* gradients, const uint32_t* buckets) {
    float sums[Count];
    UNROLL for (int i = 0; i < Count; i++) sums[i] = time[min(buckets[i], kBuckets)][threadIdx.x % 32];
    UNROLL for (int i = 0; i < Count; i++) {
      float total = gradients[i];
      UNROLL for (int j = 0; j < i; j++) if (buckets[j] == buckets[i]) total += gradients[j];
      time[min(buckets[i], kBuckets)][threadIdx.x % 32] = sums[i] + total;
    }
  }

  DEVICE void add_long_gaps(const StripScores& gradients, const uint32_t (&buckets)[kStripValues], uint32_t largest) {
    for (uint32_t bucket; (bucket = __reduce_max_sync(kAllLanes, largest)) >= kBuckets;) {
      float sum = 0;
      largest = 0;
      UNROLL for (int i = 0; i < kStripValues; i++) {
        if (buckets[i] == bucket) sum += gradients[i];
        if (buckets[i] < bucket) largest = max(largest, buckets[i]);
      }
      UNROLL for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(kAllLanes, sum, bit);
      if (threadIdx.x % 32 == 0) long_gaps[bucket - kBuckets] += sum;
    }
  }

  // The gradients still lack `factor`. `distance` is the first query's position less the first key's.
  DEVICE void add(const RelativeBias& bias, const StripScores& gradients, const uint32_t (&buckets)[kStripValues], int distance, float factor) {
    StripPlace at;
    // The value 8 rows down and 8 columns right lies on the same diagonal. Lane l sums the one l − 15 above the main.
    float2* mine = reinterpret_cast<float2*>(folded + at.row(0) * (kSkew - 1) + at.col(0));
    mine[4] = {gradients[2], gradients[3]}, mine[8] = {gradients[0] + gradients[6], gradients[1] + gradients[7]}, mine[12] = {gradients[4], gradients[5]};
    __syncwarp();
    const uint32_t back = distance + at.lane - (kStripRows - 1);
    float halves[2] = {kNothing, kNothing};
    UNROLL for (int row = 0; row < 8; row++) halves[row % 2] += folded[row * kSkew + at.lane + 1];
    const float diagonal = halves[0] + halves[1], before = back < kDistances ? position[back] : 0;
    UNROLL for (int i = 0; i < kStripValues; i += 4) add_times<4>(gradients + i, buckets + i);
    if (back < kDistances) position[back] = before + diagonal;
    if (back >= kDistances && diagonal != 0) add_to_tables(bias, kTimeBuckets + position_entry(bias, back), diagonal * factor);
    uint32_t any = 0;
    UNROLL for (uint32_t bucket : buckets) any |= bucket;
    if (__any_sync(kAllLanes, any >= kBuckets)) {
      uint32_t largest = 0;
      UNROLL for (uint32_t bucket : buckets) largest = max(largest, bucket);
      add_long_gaps(gradients, buckets, largest);
    }
    __syncwarp();
  }

  // Called by the block's first warpgroup, after a barrier.
  static DEVICE void flush(const BlockBiasSums (&warps)[kWarps], const RelativeBias& bias, float factor) {
    static_assert(2 * kBuckets == kWarpgroup);
    float total = 0;
    UNROLL for (int i = 0; i < 16; i++) {  // two threads share a bucket, and start at different banks
      const float4 four = reinterpret_cast<const float4*>(warps[threadIdx.x % 2 * 2 + i / 8].time[threadIdx.x / 2])[(i + threadIdx.x) % 8];
      total += four.x + four.y + (four.z + four.w);
    }
    total += __shfl_xor_sync(kAllLanes, total, 1);
    if (threadIdx.x % 2 == 0) add_to_tables(bias, threadIdx.x / 2, total * factor);
    _Pragma("unroll 1") for (int entry = kBuckets + threadIdx.x; entry < kTimeBuckets + kDistances; entry += kWarpgroup) {
      const int back = entry - kTimeBuckets;
      total = 0;
      UNROLL for (const BlockBiasSums& sums : warps) total += back < 0 ? sums.long_gaps[entry - kBuckets] : sums.position[back];
      add_to_tables(bias, back < 0 ? entry : kTimeBuckets + position_entry(bias, back), total * factor);
    }
  }
};

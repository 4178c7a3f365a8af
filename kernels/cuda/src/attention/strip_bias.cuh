// HSTU's time and position bias for strips, and its gradient.
#pragma once

#include "relative_bias_gradient.cuh"
#include "strips.cuh"

struct alignas(16) StripTimes {
  int64_t times[kStripRows];

  DEVICE void copy(const int64_t* from, const Strip& strip) {
    int lane = Fragment().lane;
    if (lane < kStripRows && strip.rows > 0) copy_async(times + lane, from + strip.row + min(lane, int(strip.rows) - 1));
  }
};

struct BiasTables {
  int cells[kCells];
  float time[kTimeBuckets];
  StripTimes own[kStripWarps];  // which would crowd the registers

  // They are ready after the walk's first barrier.
  DEVICE void copy(const RelativeBias& bias) {
    UNROLL for (int first = 0; first < kCells; first += kStripThreads) {
      int i = first + threadIdx.x % kStripThreads;
      copy_async(cells + i, bias.cells + i);
      if (i < kTimeBuckets) copy_async(time + i, bias.time + i);
    }
  }
};

template <bool OwnsKeys>
struct StripBias {
  const RelativeBias& bias;
  const BiasTables& tables;
  uint32_t buckets[kStripValues];

  // Sets the values to the bias times `factor`. `distance` is that of StripJob.
  DEVICE void build(StripScores& values, const StripTimes& own, const StripTimes& other, int distance, float factor) {
    StripPlace at;
    const StepBias<true> lookup{.cells = tables.cells};
    const int centre = bias.centre;
    UNROLL for (int i = 0; i < kStripValues; i++) {
      longlong2 pair = *reinterpret_cast<const longlong2*>(other.times + at.col(i / 4 * 4));
      buckets[i] = lookup.bucket_of(own.times[at.row(i)] - (i % 2 ? pair.y : pair.x));
      int diagonal = (at.col(0) - at.row(0)) + (i % 2 + i / 4 * 8 - i / 2 % 2 * 8);
      int entry = max(min(centre + distance + (OwnsKeys ? -diagonal : diagonal), 2 * centre), 0);
      values[i] = (tables.time[buckets[i]] + __ldg(bias.position + entry)) * factor;
    }
  }
};

// One warp's share of the gradient. Shared memory adds floats only by a loop that lanes
// of one bucket would take in turn, so each lane has a column of its own.
struct alignas(16) StripBiasSums {
  static constexpr int kBuckets = 61, kDistances = 256;  // gaps of over three years, and farther keys, go straight to global memory
  static constexpr int kSkew = 41;                       // a row of `folded`, which keeps its stores from conflicting

  float time[kBuckets][32], position[kDistances];
  float folded[8 * kSkew];  // by diagonal; what no value reaches stays 0

  DEVICE void clear() {
    constexpr int kVectors = sizeof(*this) / sizeof(float4);
    UNROLL for (int first = 0; first < kVectors; first += 32) {
      if (first + threadIdx.x % 32 < kVectors) reinterpret_cast<float4*>(this)[first + threadIdx.x % 32] = {};
    }
  }

  // Adds a strip of queries' gradients, which still lack `factor`.
  DEVICE void add(const RelativeBias& bias, const StripScores& gradients, const uint32_t (&buckets)[kStripValues], int distance, float factor) {
    StripPlace at;
    // The value 8 rows down and 8 columns right lies on the same diagonal. Lane l sums the one 15 − l below the main.
    float* mine = folded + at.row(0) * (kSkew - 1) + at.col(0);
    *reinterpret_cast<float2*>(mine + 8) = make_float2(gradients[2], gradients[3]);
    *reinterpret_cast<float2*>(mine + 16) = make_float2(gradients[0] + gradients[6], gradients[1] + gradients[7]);
    *reinterpret_cast<float2*>(mine + 24) = make_float2(gradients[4], gradients[5]);
    __syncwarp();
    float diagonal = 0;
    UNROLL for (int row = 0; row < 8; row++) diagonal += folded[row * kSkew + at.lane + 1];
    int back = kStripRows - 1 - int(at.lane) - distance;
    if (uint32_t(back) < kDistances) {
      position[back] += diagonal;
    } else if (diagonal != 0) {
      atomicAdd(bias.d_position + position_entry(bias, back), diagonal * factor);
    }
    uint32_t largest = 0;
    UNROLL for (int i = 0; i < kStripValues; i++) {
      if (buckets[i] < kBuckets) time[buckets[i]][at.lane] += gradients[i];
      largest = max(largest, buckets[i]);
    }
    for (uint32_t bucket = __reduce_max_sync(kAllLanes, largest); bucket >= kBuckets; bucket = __reduce_max_sync(kAllLanes, largest)) {
      float sum = 0;
      largest = 0;
      UNROLL for (int i = 0; i < kStripValues; i++) {
        if (buckets[i] == bucket) sum += gradients[i];
        if (buckets[i] < bucket) largest = max(largest, buckets[i]);
      }
      UNROLL for (int bit = 1; bit < 32; bit *= 2) sum += __shfl_xor_sync(kAllLanes, sum, bit);
      if (at.lane == 0 && sum != 0) atomicAdd(bias.d_time + bucket, sum * factor);
    }
    __syncwarp();
  }

  // Called by the whole block.
  static DEVICE void flush(const StripBiasSums (&warps)[kStripWarps], const RelativeBias& bias, float factor) {
    __syncthreads();
    int bucket = threadIdx.x / 2;
    float total = 0;
    UNROLL for (int i = 0; i < 16; i++) {  // two threads share a bucket, and start at different banks
      const StripBiasSums& sums = warps[threadIdx.x % 2 * 2 + i / 8];
      float4 four = reinterpret_cast<const float4*>(sums.time[min(bucket, kBuckets - 1)])[(i + threadIdx.x) % 8];
      total += four.x + four.y + (four.z + four.w);
    }
    total += __shfl_xor_sync(kAllLanes, total, 1);
    if (threadIdx.x % 2 == 0 && bucket < kBuckets && total != 0) atomicAdd(bias.d_time + bucket, total * factor);
    UNROLL for (int first = 0; first < kDistances; first += kStripThreads) {
      int back = first + threadIdx.x;
      total = 0;
      UNROLL for (const StripBiasSums& sums : warps) total += sums.position[back];
      if (total != 0) atomicAdd(bias.d_position + position_entry(bias, back), total * factor);
    }
  }
};
static_assert(sizeof(StripBiasSums) == 10144, "stripSumsBytes in attention_strips.go");

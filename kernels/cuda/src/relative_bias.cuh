// HSTU's time and position bias: built once a step for all of a job's heads, and its
// gradient, summed over those heads, reduced into the two tables.
#pragma once

#include "attention_pipeline.cuh"

constexpr int kTimeBuckets = 129;

// A cell is the floats from 1 to 2^64 that share an exponent and two leading mantissa bits.
// It is narrower than a bucket, so it holds at most one threshold, and its entry is chosen
// to carry into the cell's bits exactly there. See encodeTimeCells in attention.go.
constexpr int kCells = 256, kCellShift = 21, kFirstCell = 127 << 2;

struct BiasTables {
  int cells[kCells];
  float time[kTimeBuckets];

  DEVICE void load(const BiasParams& bias, int threads) {
    for (int i = threadIdx.x; i < kCells; i += threads) cells[i] = bias.cells[i];
    for (int i = threadIdx.x; i < kTimeBuckets; i += threads) time[i] = bias.time[i];
  }

  DEVICE uint32_t bucket(int64_t gap) const {
    uint32_t bits = __float_as_uint(fmaxf(fabsf(float(gap)), 1));
    return (bits + cells[(bits >> kCellShift) - kFirstCell]) >> kCellShift;
  }
};

// A thread's buckets wait in its warp's staging memory, a byte each, until their gradients are known.
DEVICE uint32_t& saved_buckets(uint4* staging, int i) { return reinterpret_cast<uint32_t*>(staging)[i / 4 * 32 + threadIdx.x % 32]; }

template <bool SaveBuckets>
DEVICE void build_bias(float (&bias)[kTileValues], const BiasTables& tables, const Step& step, float factor, uint4* staging) {
  Fragment at;
  const int64_t own_times[2] = {step.own_times[at.row(0)], step.own_times[at.row(2)]};
  UNROLL for (int first = 0; first < kTileValues; first += 4) {
    longlong2 streamed_times = *reinterpret_cast<const longlong2*>(step.streamed_times + at.col(first));
    uint32_t buckets = 0;
    UNROLL for (int i = first; i < first + 4; i++) {
      uint32_t bucket = tables.bucket(own_times[i / 2 % 2] - (i % 2 ? streamed_times.y : streamed_times.x));
      bias[i] = (tables.time[bucket] + step.positions[at.col(i) - at.row(i) + kTile - 1]) * factor;
      buckets += bucket << i % 4 * 8;
    }
    if (SaveBuckets) saved_buckets(staging, first) = buckets;
  }
}

// Shared memory adds only integers natively. So a warp sums its 16×64 values in fixed point,
// scaled to their largest, and adds the few non-zero sums to the block's floats.
template <int Warps>
struct BiasGradient {
  static constexpr int kNearDistances = 1024;  // farther ones go straight to global memory
  static constexpr int kDiagonals = 16 + kTile - 1;

  struct FixedPoint {
    int4 time[kTimeBuckets];  // four sums a bucket, so that fewer lanes collide
    int diagonals[kDiagonals + 1];
  } sums[Warps];
  float time[kTimeBuckets], position[kNearDistances];

  DEVICE void clear() {
    for (int i = threadIdx.x; i < sizeof(*this) / sizeof(int); i += blockDim.x) reinterpret_cast<int*>(this)[i] = 0;
  }

  static DEVICE void add_if(bool wanted, int* sum, int value) {
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %2, 0;\n@p red.shared.add.s32 [%0], %1;\n}" ::"r"(shared_address(sum)),
                 "r"(value), "r"(int(wanted))
                 : "memory");
  }

  // Takes the gradients of one step of a job that owns queries, still to be multiplied by `factor`.
  DEVICE void add(const BiasParams& bias, const float (&gradients)[kTileValues], int step, float factor, uint4* staging) {
    Fragment at;
    FixedPoint& mine = sums[threadIdx.x / 32];
    float largest = 0;
    UNROLL for (float gradient : gradients) largest = fmaxf(largest, fabsf(gradient));
    largest = __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(largest)));
    if (largest < 1e-30f) return;
    constexpr float kUnits = 1 << 20, kRounder = 3 << 22;  // 1024 values fit an int; adding kRounder leaves an integer in the mantissa
    float to_fixed = __fdividef(kUnits, largest), from_fixed = largest * (factor / kUnits);
    int fixed[kTileValues];
    UNROLL for (int i = 0; i < kTileValues; i++) {
      fixed[i] = __float_as_int(fmaf(gradients[i], to_fixed, kRounder)) - __float_as_int(kRounder);
    }

    // Neighbours in a row mostly share a bucket, so only the end of each run is added.
    uint32_t buckets[kTileValues / 4];
    UNROLL for (int i = 0; i < kTileValues; i += 4) buckets[i / 4] = saved_buckets(staging, i);
    auto bucket = [&](int i) { return __byte_perm(buckets[i / 4], 0, 0x4440 + i % 4); };
    UNROLL for (int first = 0; first < 4; first += 2) {
      int run = 0;
      UNROLL for (int n = 0; n < kTileValues / 2; n++) {
        int i = first + n / 2 * 4 + n % 2, next = i + (n % 2 ? 3 : 1);
        bool ends = next >= kTileValues || bucket(next % kTileValues) != bucket(i);
        run += fixed[i];
        add_if(ends, &mine.time[bucket(i)].x + at.lane % 4, run);
        run = ends ? 0 : run;
      }
    }
    // The value 8 rows down and 8 columns right lies on the same diagonal.
    int* diagonal = mine.diagonals + 15 + at.col(0) - at.lane / 4;
    UNROLL for (int group = -1; group < kTile / 8; group++) {
      UNROLL for (int odd = 0; odd < 2; odd++) {
        int upper = 4 * group + odd, lower = upper + 6;
        add_if(true, diagonal + 8 * group + odd, (upper >= 0 ? fixed[upper & 31] : 0) + (lower < kTileValues ? fixed[lower & 31] : 0));
      }
    }
    __syncwarp();

    for (int b = at.lane; b < kTimeBuckets; b += 32) {
      int4 parts = mine.time[b];
      if (parts.x | parts.y | parts.z | parts.w) {
        mine.time[b] = make_int4(0, 0, 0, 0);
        atomicAdd(time + b, (parts.x + parts.y + parts.z + parts.w) * from_fixed);
      }
    }
    for (int d = at.lane; d < kDiagonals; d += 32) {
      if (int sum = mine.diagonals[d]) {
        mine.diagonals[d] = 0;
        int last = bias.reach - 1, distance = max(min(step * kTile + 16 * at.warp + 15 - d, last), 0);
        if (distance < kNearDistances) {
          atomicAdd(position + distance, sum * from_fixed);
        } else {
          atomicAdd(bias.d_position + (last - distance), sum * from_fixed);
        }
      }
    }
    __syncwarp();
  }

  // Called by all the multiplying warps when their jobs have ended.
  DEVICE void flush(const BiasParams& bias) {
    sync_threads(1, Warps * 32);
    for (int b = threadIdx.x; b < kTimeBuckets; b += Warps * 32) {
      if (time[b] != 0) atomicAdd(bias.d_time + b, time[b]);
    }
    for (int distance = threadIdx.x; distance < kNearDistances; distance += Warps * 32) {
      if (position[distance] != 0) atomicAdd(bias.d_position + (bias.reach - 1 - distance), position[distance]);
    }
  }
};

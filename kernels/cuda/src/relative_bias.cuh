// HSTU's time and position bias: built once a step for all of a job's heads, and its
// gradient, summed over those heads, reduced into the two tables.
#pragma once

#include "attention_layout.cuh"
#include "exact_sum.cuh"

constexpr int kTimeBuckets = 129;

// A cell is the floats from 1 to 2^64 that share an exponent and two leading mantissa bits.
// It is narrower than a bucket, so it holds at most one threshold, and its entry is chosen
// to carry into the cell's bits exactly there. See encodeTimeCells in relative_bias.go.
constexpr int kCells = 256, kCellShift = 21, kFirstCell = 127 << 2;

// After the cells comes the least gap of each bucket that an int can reach.
constexpr int kIntBuckets = 72, kBucketWords = kCells + kIntBuckets;

// The buckets of a thread's values: a byte for each or, with `two`, each row's nearer bucket
// and then a bit for each value that lies in the next.
struct Buckets {
  static constexpr int kFarBits = 2;
  uint32_t words[kTileValues / 4];
  bool two;

  template <int Threads>
  DEVICE void park(uint4 (&room)[2][Threads]) const {
    UNROLL for (int i = 0; i < 2; i++) room[i][threadIdx.x] = make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
  }
  template <int Threads>
  DEVICE void unpark(const uint4 (&room)[2][Threads]) {
    UNROLL for (int i = 0; i < 2; i++) {
      uint4 four = room[i][threadIdx.x];
      words[4 * i] = four.x, words[4 * i + 1] = four.y, words[4 * i + 2] = four.z, words[4 * i + 3] = four.w;
    }
  }
};

// One member's view of a step's bias.
struct StepBias {
  const int64_t *own_times, *streamed_times;
  const float* positions;  // at row 0 and column 0
  const int* cells;
  const float* time;
  float factor;

  DEVICE uint32_t bucket_of(float gap) const {
    uint32_t bits = __float_as_uint(fmaxf(fabsf(gap), 1));
    return (bits + (cells - kFirstCell)[bits >> kCellShift]) >> kCellShift;
  }

  DEVICE void add(float (&values)[kTileValues], Buckets& buckets) const {
    Fragment at;
    const int64_t own[2] = {own_times[at.row(0)], own_times[at.row(2)]};
    UNROLL for (int group = 0; group < kTileValues; group += 4) {
      longlong2 streamed = *reinterpret_cast<const longlong2*>(streamed_times + at.col(group));
      buckets.words[group / 4] = 0;
      UNROLL for (int i = group; i < group + 4; i++) {
        uint32_t bucket = bucket_of(own[i / 2 % 2] - (i % 2 ? streamed.y : streamed.x));
        values[i] = fmaf(time[bucket] + positions[at.col(i) - at.row(i)], factor, values[i]);
        buckets.words[group / 4] += bucket << i % 4 * 8;
      }
    }
  }

  // Far from the diagonal a row mostly meets two buckets at most, and one comparison tells
  // them apart. False, with nothing added, if that is not so for every row of this warp.
  template <bool OwnsKeys>
  DEVICE bool add_if_two_buckets(float (&values)[kTileValues], Buckets& buckets) const {
    Fragment at;
    const int64_t base = streamed_times[0];
    bool suits = true;
    auto narrow = [&](int64_t time) {  // signed so that a gap is own less streamed
      int64_t relative = OwnsKeys ? base - time : time - base;
      suits &= uint64_t(relative + (1 << 30)) < 1u << 31;
      return int(relative);
    };
    longlong2 pair = reinterpret_cast<const longlong2*>(streamed_times)[at.lane];
    int even = narrow(pair.x), odd = narrow(pair.y);
    int earliest = __reduce_min_sync(kAllLanes, min(even, odd)), latest = __reduce_max_sync(kAllLanes, max(even, odd));
    int own[2];
    uint32_t near[2], far[2];
    UNROLL for (int half = 0; half < 2; half++) {
      own[half] = narrow(own_times[at.row(2 * half)]);
      near[half] = bucket_of(own[half] - latest), far[half] = bucket_of(own[half] - earliest);
      suits &= own[half] >= latest && far[half] - near[half] <= 1;
    }
    if (!__all_sync(kAllLanes, suits)) return false;

    int cut[2];
    float near_bias[2], far_bias[2];
    buckets.words[Buckets::kFarBits] = 0;
    UNROLL for (int half = 0; half < 2; half++) {
      buckets.words[half] = near[half];
      cut[half] = far[half] > near[half] ? own[half] - cells[kCells + far[half]] : INT_MIN;
      near_bias[half] = time[near[half]], far_bias[half] = time[far[half]];
    }
    UNROLL for (int group = 0; group < kTileValues; group += 4) {
      int streamed[2] = {__shfl_sync(kAllLanes, even, at.col(group) / 2), __shfl_sync(kAllLanes, odd, at.col(group) / 2)};
      UNROLL for (int i = group; i < group + 4; i++) {
        bool is_far = streamed[i % 2] <= cut[i / 2 % 2];
        values[i] = fmaf((is_far ? far_bias[i / 2 % 2] : near_bias[i / 2 % 2]) + positions[at.col(i) - at.row(i)], factor, values[i]);
        if (is_far) buckets.words[Buckets::kFarBits] |= 1u << i;
      }
    }
    return true;
  }
};

DEVICE int position_entry(const RelativeBias& bias, int distance) {
  int centre = bias.centre;
  return centre - max(min(distance, centre), -centre);
}

// One warp's share of the gradient. Shared memory adds only integers natively, so a step's
// 16×64 values are summed in fixed point, scaled to their largest, and then moved to floats.
struct alignas(16) WarpSums {
  static constexpr int kNearDistances = 256;  // others go straight to global memory
  static constexpr int kDiagonals = 16 + kTile - 1, kBucketLaps = (kTimeBuckets + 31) / 32, kDiagonalLaps = (kDiagonals + 31) / 32;

  int4 fixed_time[kTimeBuckets];  // four sums a bucket, so that fewer lanes collide
  int fixed_diagonals[32 * kDiagonalLaps];
  int ignored[32];  // adding here is cheaper than branching around the add
  float time[kTimeBuckets], position[kNearDistances];

  DEVICE void add_to_buckets(const int (&fixed)[kTileValues], const Buckets& buckets, int lane) {
    // Neighbours in a row mostly share a bucket, so only the end of each run is added.
    auto bucket = [&](int i) { return __byte_perm(buckets.words[i / 4], 0, 0x4440 + i % 4); };
    UNROLL for (int first = 0; first < 4; first += 2) {
      int run = 0;
      UNROLL for (int n = 0; n < kTileValues / 2; n++) {
        int i = first + n / 2 * 4 + n % 2, next = i + (n % 2 ? 3 : 1);
        bool ends = next >= kTileValues || bucket(next % kTileValues) != bucket(i);
        run += fixed[i];
        atomicAdd(ends ? &fixed_time[bucket(i)].x + lane % 4 : ignored + lane, run);
        run = ends ? 0 : run;
      }
    }
  }

  DEVICE void add_to_two_buckets(const int (&fixed)[kTileValues], const Buckets& buckets, int lane) {
    int all[2] = {}, far[2] = {};
    UNROLL for (int i = 0; i < kTileValues; i++) {
      all[i / 2 % 2] += fixed[i];
      if (buckets.words[Buckets::kFarBits] >> i & 1) far[i / 2 % 2] += fixed[i];
    }
    UNROLL for (int half = 0; half < 2; half++) {
      atomicAdd(&fixed_time[buckets.words[half]].x + lane % 4, all[half] - far[half]);
      atomicAdd(&fixed_time[buckets.words[half] + 1].x + lane % 4, far[half]);
    }
  }

  // Takes the gradients of a step that owns queries, still to be multiplied by `factor`.
  // `distance` is the query's position less the key's, at row 0 and column 0.
  template <bool InSharedMemory>
  DEVICE void add(const RelativeBias& bias, const float (&gradients)[kTileValues], const Buckets& buckets, int distance, float factor) {
    Fragment at;
    float largest = 0;
    UNROLL for (float gradient : gradients) largest = fmaxf(largest, fabsf(gradient));
    largest = __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(largest)));
    if (largest < 1e-30f) return;
    constexpr float kUnits = 1 << 20, kRounder = 3 << 22;  // 1024 values fit an int; adding kRounder leaves an integer in the mantissa
    float to_fixed = __fdividef(kUnits, largest);
    int fixed[kTileValues];
    UNROLL for (int i = 0; i < kTileValues; i++) {
      fixed[i] = __float_as_int(fmaf(gradients[i], to_fixed, kRounder)) - __float_as_int(kRounder);
    }

    buckets.two ? add_to_two_buckets(fixed, buckets, at.lane) : add_to_buckets(fixed, buckets, at.lane);
    // The value 8 rows down and 8 columns right lies on the same diagonal.
    int* diagonal = fixed_diagonals + 15 + at.col(0) - at.lane / 4;
    UNROLL for (int group = -1; group < kTile / 8; group++) {
      UNROLL for (int odd = 0; odd < 2; odd++) {
        int upper = 4 * group + odd, lower = upper + 6;
        atomicAdd(diagonal + 8 * group + odd, (upper >= 0 ? fixed[upper & 31] : 0) + (lower < kTileValues ? fixed[lower & 31] : 0));
      }
    }
    if (!InSharedMemory) __threadfence();
    __syncwarp();
    drain<InSharedMemory>(bias, distance + 16 * at.warp + 15, largest * (factor / kUnits));
    if (!InSharedMemory) __threadfence();
    __syncwarp();
  }

  template <bool InSharedMemory>
  DEVICE void drain(const RelativeBias& bias, int farthest, float unit) {
    int lane = Fragment().lane;
    float by_bucket[kBucketLaps], by_diagonal[kDiagonalLaps];
    UNROLL for (int lap = 0; lap < kBucketLaps; lap++) {
      int4* from = fixed_time + lane + 32 * lap;
      int4 parts = lane + 32 * lap >= kTimeBuckets ? int4{} : InSharedMemory ? *from : __ldcg(from);
      by_bucket[lap] = (parts.x + parts.y + parts.z + parts.w) * unit;
    }
    UNROLL for (int lap = 0; lap < kDiagonalLaps; lap++) {
      int* from = fixed_diagonals + lane + 32 * lap;
      by_diagonal[lap] = (InSharedMemory ? *from : __ldcg(from)) * unit;
    }
    UNROLL for (int lap = 0; lap < kBucketLaps; lap++) {
      if (lane + 32 * lap < kTimeBuckets) fixed_time[lane + 32 * lap] = int4{};
    }
    UNROLL for (int lap = 0; lap < kDiagonalLaps; lap++) fixed_diagonals[lane + 32 * lap] = 0;

    if (bias.exact_sums) {
      UNROLL for (int lap = 0; lap < kBucketLaps + kDiagonalLaps; lap++) {
        bool is_time = lap < kBucketLaps;
        int entry = is_time ? lane + 32 * lap : kTimeBuckets + position_entry(bias, farthest - lane - 32 * (lap - kBucketLaps));
        float sum = is_time ? by_bucket[lap % kBucketLaps] : by_diagonal[max(lap - kBucketLaps, 0)];
        if (sum != 0) add_exactly(bias.exact_sums + int64_t(entry) * kLimbs, sum);
      }
      return;
    }
    UNROLL for (int lap = 0; lap < kBucketLaps; lap++) {
      if (lane + 32 * lap < kTimeBuckets) time[lane + 32 * lap] += by_bucket[lap];
    }
    UNROLL for (int lap = 0; lap < kDiagonalLaps; lap++) {
      int distance = farthest - lane - 32 * lap;
      if (uint32_t(distance) < kNearDistances) {
        position[distance] += by_diagonal[lap];
      } else if (by_diagonal[lap] != 0) {
        atomicAdd(bias.d_position + position_entry(bias, distance), by_diagonal[lap]);
      }
    }
  }
};
static_assert(sizeof(WarpSums) == 4128, "warpSumsBytes in relative_bias.go");

// Called by all of a block's multiplying threads when their jobs have ended.
template <int Warps>
DEVICE void flush_bias_gradient(const RelativeBias& bias, const WarpSums* sums) {
  sync_threads(1, Warps * 32);
  for (int i = threadIdx.x; i < kTimeBuckets + WarpSums::kNearDistances; i += Warps * 32) {
    int distance = i - kTimeBuckets;
    float total = 0;
    UNROLL for (int warp = 0; warp < Warps; warp++) total += distance < 0 ? sums[warp].time[i] : sums[warp].position[distance];
    if (total != 0) atomicAdd(distance < 0 ? bias.d_time + i : bias.d_position + position_entry(bias, distance), total);
  }
}

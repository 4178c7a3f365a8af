// The gradient of HSTU's time and position bias: summed over a job's heads, and reduced into the two tables.
#pragma once

#include "exact_sum.cuh"
#include "relative_bias.cuh"

DEVICE int position_entry(const RelativeBias& bias, int distance) {
  int centre = bias.centre;
  return centre - max(min(distance, centre), -centre);
}

// One warp's share of the gradient, in shared memory or, for want of room, in global memory.
struct alignas(16) WarpSums {
  static constexpr int kNearDistances = 256;  // others go straight to global memory
  static constexpr int kFoldedRows = 8, kFoldedCols = kTile + 8;

  union {
    float folded[kFoldedRows][kFoldedCols];
    // Four sums a bucket, so that fewer lanes collide. Adding to a spare row is cheaper than branching around the add.
    int4 fixed[kTimeBuckets + 8];
  };
  float time[kTimeBuckets], position[kNearDistances];
};
static_assert(sizeof(WarpSums) == 3856, "warpSumsBytes in relative_bias.go");

// Adds a warp's 16×64 gradients of a step that owns queries, times `factor`, to its sums.
template <class S>
struct StepGradient {
  static constexpr int kDiagonalLaps = (16 + kTile + 30) / 32;

  const RelativeBias& bias;
  WarpSums& sums;
  const float (&gradients)[kTileValues];
  float factor;
  Fragment at = {};

  static DEVICE void hand_to_lanes() {
    if (S::kLean) __threadfence();
    __syncwarp();
  }
  template <class T>
  static DEVICE T read(const T* from) {
    return S::kLean ? __ldcg(from) : *from;
  }

  DEVICE void add_exactly_to(int entry, float sum) const {
    if (sum != 0) add_exactly(bias.exact_sums + int64_t(entry) * kLimbs, sum);
  }

  // Adds more[lap] to table[index(lap)], where the table has that entry. The loads all come first, so that they wait together.
  template <int Size, int Laps, class Index>
  static DEVICE void add_inside(float (&table)[Size], const float (&more)[Laps], Index index) {
    float before[Laps];
    UNROLL for (int lap = 0; lap < Laps; lap++) before[lap] = uint32_t(index(lap)) < Size ? table[index(lap)] : 0;
    UNROLL for (int lap = 0; lap < Laps; lap++) if (uint32_t(index(lap)) < Size) table[index(lap)] = before[lap] + more[lap];
  }

  template <int Laps, class Bucket>
  DEVICE void add_times(const float (&sums_by_lap)[Laps], Bucket bucket) const {
    if (!bias.exact_sums) return add_inside(sums.time, sums_by_lap, bucket);
    UNROLL for (int lap = 0; lap < Laps; lap++) if (bucket(lap) < kTimeBuckets) add_exactly_to(bucket(lap), sums_by_lap[lap]);
  }

  // Each lane has the sums of every 32nd diagonal. `farthest` is the distance of the warp's last row and first column.
  DEVICE void add_positions(const float (&by_diagonal)[kDiagonalLaps], int farthest) const {
    auto distance = [&](int lap) { return farthest - 32 * lap - at.lane; };
    if (bias.exact_sums) {
      UNROLL for (int lap = 0; lap < kDiagonalLaps; lap++) add_exactly_to(kTimeBuckets + position_entry(bias, distance(lap)), by_diagonal[lap]);
    } else if (farthest >= WarpSums::kNearDistances + 32 * kDiagonalLaps && farthest <= int(bias.centre)) {  // apart, since it needs no branch
      float* entry = bias.d_position + (int(bias.centre) - distance(0));
      UNROLL for (int lap = 0; lap < kDiagonalLaps; lap++) atomicAdd(entry + 32 * lap, by_diagonal[lap]);
    } else {
      add_inside(sums.position, by_diagonal, distance);
      UNROLL for (int lap = 0; lap < kDiagonalLaps; lap++) {
        if (uint32_t(distance(lap)) >= WarpSums::kNearDistances && by_diagonal[lap] != 0) {
          atomicAdd(bias.d_position + position_entry(bias, distance(lap)), by_diagonal[lap]);
        }
      }
    }
  }

  // The value 8 rows down and 8 columns right lies on the same diagonal, so the lower rows fold onto the upper.
  DEVICE void fold() const {
    auto value = [&](int i) { return i >= 0 && i < kTileValues ? gradients[i] : kNothing; };
    UNROLL for (int upper = -4; upper < kTileValues; upper += 4) {
      float* to = sums.folded[at.lane / 4] + at.col(upper + 4);
      *reinterpret_cast<float2*>(to) = make_float2(value(upper) + value(upper + 6), value(upper + 1) + value(upper + 7));
    }
  }

  DEVICE void sum_folded(float (&by_diagonal)[kDiagonalLaps]) const {
    constexpr int kRows = WarpSums::kFoldedRows, kCols = WarpSums::kFoldedCols;
    UNROLL for (int lap = 0; lap < kDiagonalLaps; lap++) {
      float sum = 0;
      UNROLL for (int row = 0; row < kRows; row++) {
        int first = 32 * lap + row - (kRows - 1);  // lane 0's column
        if (at.lane >= -first && (first + 32 <= kCols || at.lane < kCols - first)) sum += read(sums.folded[row] + first + at.lane);
      }
      by_diagonal[lap] = sum * factor;
    }
  }

  template <class Counts>
  DEVICE float sum_where(Counts counts) const {
    float parts[4] = {kNothing, kNothing, kNothing, kNothing};
    UNROLL for (int i = 0; i < kTileValues; i++) if (counts(i)) parts[i % 4] += gradients[i];
    return parts[0] + parts[1] + (parts[2] + parts[3]);
  }

  // A thread's sums in a few buckets, the last first.
  DEVICE void sum_few_buckets(float (&by_bucket)[Buckets::kFew], const Buckets& buckets, const int* cells) const {
    by_bucket[0] = sum_where([](int) { return true; });
    buckets.for_thresholds(cells, [&](int, auto reaches) {
      float beyond = sum_where(reaches);
      by_bucket[0] -= beyond;
      UNROLL for (int i = Buckets::kFew - 1; i > 0; i--) by_bucket[i] = by_bucket[i - 1];
      by_bucket[0] = beyond;
    });
  }

  // Lane i gets the warp's sum of values[i % 4].
  DEVICE float sum_over_lanes(const float (&values)[4]) const {
    auto trade = [&](int bit, float low, float high) {
      return (at.lane & bit ? high : low) + __shfl_xor_sync(kAllLanes, at.lane & bit ? low : high, bit);
    };
    float sum = trade(2, trade(1, values[0], values[1]), trade(1, values[2], values[3]));
    UNROLL for (int bit = 4; bit < 32; bit *= 2) sum += __shfl_xor_sync(kAllLanes, sum, bit);
    return sum;
  }

  // Shared memory adds only integers natively, so the values are summed in fixed point, scaled to their largest.
  DEVICE void add_any_buckets(const Buckets& buckets) const {
    constexpr int kLaps = (kTimeBuckets + 31) / 32;
    UNROLL for (int lap = 0; lap < kLaps; lap++) {
      if (at.lane + 32 * lap < kTimeBuckets) sums.fixed[at.lane + 32 * lap] = int4{};
    }
    float largest[4] = {};
    UNROLL for (int i = 0; i < kTileValues; i++) largest[i % 4] = fmaxf(largest[i % 4], fabsf(gradients[i]));
    float unit = __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(fmaxf(fmaxf(largest[0], largest[1]), fmaxf(largest[2], largest[3])))));
    if (unit < 1e-30f) return;
    unit /= 1 << 20;  // 1024 values fit an int
    const float to_fixed = __fdividef(1, unit);
    hand_to_lanes();

    // Neighbours in a row mostly share a bucket, so only the end of each run is added.
    constexpr float kRounder = 3 << 22;  // adding it leaves an integer in the mantissa
    int* my_parts = &sums.fixed->x + __shfl_sync(kAllLanes, at.lane % 4, at.lane);  // opaque, or each address would be rebuilt from its bits
    const uint32_t spare = kTimeBuckets + at.lane / 4;
    UNROLL for (int first = 0; first < 4; first += 2) {
      int run = 0;
      UNROLL for (int n = 0; n < kTileValues / 2; n++) {
        int i = first + n / 2 * 4 + n % 2, next = i + (n % 2 ? 3 : 1);
        bool ends = next >= kTileValues || buckets.of(next % kTileValues) != buckets.of(i);
        run += __float_as_int(fmaf(gradients[i], to_fixed, kRounder)) - __float_as_int(kRounder);
        atomicAdd(my_parts + 4 * (ends ? buckets.of(i) : spare), run);
        run = ends ? 0 : run;
      }
    }
    hand_to_lanes();
    float by_bucket[kLaps];
    UNROLL for (int lap = 0; lap < kLaps; lap++) {
      int4 parts = at.lane + 32 * lap < kTimeBuckets ? read(sums.fixed + at.lane + 32 * lap) : int4{};
      by_bucket[lap] = (parts.x + parts.y + parts.z + parts.w) * (unit * factor);
    }
    add_times(by_bucket, [&](int lap) { return 32 * lap + at.lane; });
  }

  // Adds to the sums of the times, and leaves those of the positions to the caller.
  DEVICE void add_all_but(float (&by_diagonal)[kDiagonalLaps], const Buckets& buckets, const int* cells) const {
    float by_bucket[Buckets::kFew] = {};
    if (buckets.few) {
      sum_few_buckets(by_bucket, buckets, cells);
    } else {
      add_any_buckets(buckets), hand_to_lanes();
    }
    fold();
    hand_to_lanes();
    sum_folded(by_diagonal);
    auto my_bucket = [&](int) { return at.lane < buckets.few ? buckets.first + buckets.few - 1 - at.lane : kTimeBuckets; };
    if (S::kTriesFewBuckets) add_times({sum_over_lanes(by_bucket) * factor}, my_bucket);  // without a branch, it runs beside those loads
  }

  // `distance` is the query's position less the key's, at the tile's row 0 and column 0.
  DEVICE void add(const Buckets& buckets, const int* cells, int distance) const {
    float by_diagonal[kDiagonalLaps];
    add_all_but(by_diagonal, buckets, cells);
    add_positions(by_diagonal, distance + 16 * at.warp + 15);
    hand_to_lanes();
  }
};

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

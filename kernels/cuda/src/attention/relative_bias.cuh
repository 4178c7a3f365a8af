// HSTU's time and position bias, built once a step for all of a job's heads.
#pragma once

#include "attention_layout.cuh"

constexpr int kTimeBuckets = 129;

// The start of a sum. Unlike +0, the compiler may leave it out.
constexpr float kNothing = -0.f;

// A cell is the floats from 1 to 2^64 that share an exponent and two leading mantissa bits.
// It is narrower than a bucket, so it holds at most one threshold, and its entry is chosen
// to carry into the cell's bits exactly there. See encodeTimeCells in relative_bias.go.
constexpr int kCells = 256, kCellShift = 21, kFirstCell = 127 << 2;

// After the cells comes the least gap of each bucket that an int can reach, and of one more.
constexpr int kIntBuckets = 73, kBucketWords = kCells + kIntBuckets;

// The buckets of a thread's values. Away from the diagonal a warp's gaps fill only a few, and
// comparing them with each threshold between those is cheaper than looking each up.
struct Buckets {
  static constexpr int kFew = 4;
  enum Word { kUpperRow, kLowerRow, kEvenCol, kOddCol };

  int first = 0, few = 0;  // `few` counts them, or is 0 if they may be any
  // If they are few, the times of the thread's rows and of two columns for each lane, such that a
  // gap is the row's less the column's. Otherwise a byte for each value.
  uint32_t words[kTileValues / 4] = {};

  DEVICE uint32_t of(int i) const { return __byte_perm(words[i / 4], 0, 0x4440 + i % 4); }

  // Sets `few`, if this warp's gaps have the expected sign and fill few buckets.
  DEVICE void find_few(const int64_t* own_times, const int64_t* streamed_times, bool own_is_earlier) {
    Fragment at;
    // Times are counted so that the first column's is 2^31. Any that then needs more than a word rules this out.
    const int64_t origin = streamed_times[0] + (own_is_earlier ? 1ll << 31 : -(1ll << 31));
    uint32_t excess = 0;
    auto narrow = [&](Word word, int64_t time) {
      uint64_t count = own_is_earlier ? origin - time : time - origin;
      excess |= count >> 32;
      return words[word] = count;
    };
    longlong2 pair = reinterpret_cast<const longlong2*>(streamed_times)[at.lane];
    uint32_t upper = narrow(kUpperRow, own_times[at.row(0)]), lower = narrow(kLowerRow, own_times[at.row(2)]);
    uint32_t even = narrow(kEvenCol, pair.x), odd = narrow(kOddCol, pair.y);
    uint32_t least_row = __reduce_min_sync(kAllLanes, excess ? 0 : min(upper, lower)), most_col = __reduce_max_sync(kAllLanes, max(even, odd));
    int longest = __reduce_max_sync(kAllLanes, max(upper, lower)) - __reduce_min_sync(kAllLanes, min(even, odd));
    constexpr float kSlack = 1e-3f;
    first = bucket_near(least_row - most_col, -kSlack);
    int count = bucket_near(longest, kSlack) - first + 1;
    if (least_row > most_col & longest > 0 & count <= kFew) few = count;
  }

  // The bucket of a gap, or perhaps its neighbour on the side of `slack`. It needs no table.
  static DEVICE int bucket_near(uint32_t gap, float slack) {
    constexpr float kBucketsPerOctave = 0.693147181f / 0.301f;
    float octaves = gap;
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(octaves));
    return __float2int_rz(fmaf(octaves, kBucketsPerOctave, slack));
  }

  // Calls visit(bucket, reaches) for each of the few after the first. reaches(i) tells whether a value lies in it or beyond.
  template <class Visit>
  DEVICE void for_thresholds(const int* cells, Visit visit) const {
    if (few == 1) return;
    Fragment at;
    int bucket = first + 1;
    uint32_t least = cells[kCells + bucket], cols[kTileValues / 2];
    UNROLL for (int i = 0; i < kTileValues / 2; i++) cols[i] = __shfl_sync(kAllLanes, words[kEvenCol + i % 2], at.col(i / 2 * 4) / 2);
    _Pragma("unroll 1") do {
      const uint32_t latest[2] = {words[kUpperRow] - least, words[kLowerRow] - least};
      least = cells[kCells + bucket + 1];
      visit(bucket, [&](int i) { return cols[i / 4 * 2 + i % 2] <= latest[i / 2 % 2]; });
    } while (++bucket < first + few);
  }

  template <int Threads>
  DEVICE void park(uint4 (&room)[2][Threads]) const {
    UNROLL for (int i = 0; i < 2; i++) {
      if (i == 0 || !few) room[i][threadIdx.x] = make_uint4(words[4 * i], words[4 * i + 1], words[4 * i + 2], words[4 * i + 3]);
    }
  }
  template <int Threads>
  DEVICE void unpark(const uint4 (&room)[2][Threads]) {
    UNROLL for (int i = 0; i < 2; i++) {
      uint4 four = room[i][threadIdx.x];
      words[4 * i] = four.x, words[4 * i + 1] = four.y, words[4 * i + 2] = four.z, words[4 * i + 3] = four.w;
    }
  }
};

// One member's view of a step's bias. It is added to values, unless they are Fresh.
template <bool Fresh>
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

  DEVICE void add_any(float (&values)[kTileValues], Buckets& buckets) const {
    Fragment at;
    const int64_t own[2] = {own_times[at.row(0)], own_times[at.row(2)]};
    UNROLL for (int group = 0; group < kTileValues; group += 4) {
      longlong2 streamed = *reinterpret_cast<const longlong2*>(streamed_times + at.col(group));
      buckets.words[group / 4] = 0;
      UNROLL for (int i = group; i < group + 4; i++) {
        uint32_t bucket = bucket_of(own[i / 2 % 2] - (i % 2 ? streamed.y : streamed.x));
        values[i] = fmaf(time[bucket] + positions[at.col(i) - at.row(i)], factor, Fresh ? kNothing : values[i]);
        buckets.words[group / 4] += bucket << i % 4 * 8;
      }
    }
  }

  DEVICE void add_few(float (&values)[kTileValues], const Buckets& buckets) const {
    Fragment at;
    float nearer = time[buckets.first] * factor, farther = time[buckets.first + 1];
    UNROLL for (int i = 0; i < kTileValues; i++) values[i] = fmaf(positions[at.col(i) - at.row(i)], factor, nearer) + (Fresh ? kNothing : values[i]);
    buckets.for_thresholds(cells, [&](int bucket, auto reaches) {
      float rise = farther * factor - nearer;
      nearer = farther * factor, farther = time[bucket + 1];
      UNROLL for (int i = 0; i < kTileValues; i++) if (reaches(i)) values[i] += rise;
    });
  }
};

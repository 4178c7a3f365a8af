// HSTU attention over a few short histories.
// A block takes one strip of queries, and each of its warps every 16th of the strips of keys that it meets.
#pragma once

#include "relay_rows.cuh"
#include "relative_bias.cuh"
#include "strips.cuh"

struct AttendingParams {
  Columns q, k, v;
  RelativeBias bias;
  const int* schedule;
  int fingerprint, heads, head_size, head_stride;
  float alpha, scale;
  int pairs;  // of slices
};

// Where a schedule lists its strips.
struct StripSchedule {
  const AttendingParams& p;

  DEVICE const ScheduleHeader& header() const { return *reinterpret_cast<const ScheduleHeader*>(p.schedule); }
  DEVICE const Strip* strips(int side) const { return reinterpret_cast<const Strip*>(p.schedule + reinterpret_cast<const StripLists*>(&header() + 1)->offset[side]); }
  DEVICE Strip queries(int index) const { return header().fingerprint == p.fingerprint ? strips(0)[index] : Strip{}; }
};

constexpr int kSliceCols = 32, kSlices = 2;

// A strip of a pair of slices: of two narrow heads, or of a wide one.
using PairTile = PaddedTile<kSlices * kSliceCols>;

struct AttentionMemory {
  PairTile q;
  union {
    PairTile keys_and_values[2];
    float2 sums[kRelayWarps][32];  // by the warp that adds them up
  } of_warp[kRelayWarps];
};

struct StripAttention {
  const AttendingParams& p;
  const ScheduleHeader& header;
  const Strip own;
  const Strip* met;
  const uint32_t warp = warp_uniform(threadIdx.x / 32), lane = Fragment().lane;
  const bool wide = p.head_stride > kSliceCols;
  Strip other;          // the strip of keys that the warp meets next
  StripScores offsets;  // and what is added to every head's halved scores

  // Where a column of a pair lies in a row.
  struct Place {
    uint32_t head, in_head;
  };
  DEVICE Place place(uint32_t pair, uint32_t col) const { return wide ? Place{pair, col} : Place{kSlices * pair + col / kSliceCols, col % kSliceCols}; }

  static DEVICE int row_of(const Strip& strip, int row) { return strip.row + min(row, int(strip.rows) - 1); }

  // It reads nothing that an earlier leg writes.
  DEVICE void meet(int index) {
    constexpr float kHidden = -1e20f;
    const StripPlace at{uint32_t(Fragment().lane)};
    other = met[index];
    const int before = header.mask.before, after = header.mask.after;
    auto distance = [&](int i) { return other.position + at.col(i) - own.position - at.row(i); };
    UNROLL for (float& offset : offsets) offset = 0;
    if (p.bias.position) {
      const StepBias<true> lookup{.cells = p.bias.cells};
      const int centre = p.bias.centre;
      UNROLL for (int i = 0; i < kStripValues; i++) {
        int64_t gap = __ldg(p.bias.query_times + row_of(own, at.row(i))) - __ldg(p.bias.key_times + row_of(other, at.col(i)));
        offsets[i] = (__ldg(p.bias.time + lookup.bucket_of(gap)) + __ldg(p.bias.position + max(min(centre + distance(i), 2 * centre), 0))) * (p.alpha / 2);
      }
    }
    UNROLL for (int i = 0; i < kStripValues; i++) {
      if (distance(i) < -before | distance(i) > after) offsets[i] = kHidden;
    }
  }

  // This lane's vector of a row of a pair. What lies past a strip's rows or a head's columns becomes zeros, and so adds nothing.
  struct Copy {
    uint32_t to;
    const bf16* from;
    int bytes;

    DEVICE void start() const { copy_vector_async(to, from, bytes); }
  };
  DEVICE Copy copy_of(PairTile& to, const Columns& from, const Strip& strip, int row, int pair) const {
    const uint32_t col = lane % kPanelUnits * kVector;
    const Place at = place(pair, col);
    const int count = at.head < p.heads && row < strip.rows ? min(max(p.head_size - int(at.in_head), 0), kVector) : 0;
    return {shared_address(&to.rows[row][col]), count > 0 ? from.at(strip.row + row, at.head * p.head_stride + at.in_head) : from.data, count * int(sizeof(bf16))};
  }

  static constexpr int kCopiedRows = 32 / kPanelUnits, kCopies = kStripRows / kCopiedRows;
  DEVICE void plan_copies(Copy (&copies)[2][kCopies], PairTile (&to)[2], int pair) const {
    UNROLL for (int i = 0; i < kCopies; i++) {
      const int row = lane / kPanelUnits + i * kCopiedRows;
      copies[0][i] = copy_of(to[0], p.k, other, row, pair), copies[1][i] = copy_of(to[1], p.v, other, row, pair);
    }
  }
  static DEVICE void start(const Copy (&copies)[2][kCopies]) {
    UNROLL for (int i = 0; i < 2 * kCopies; i++) copies[i / kCopies][i % kCopies].start();
  }

  DEVICE void add_met(float (&sums)[kSlices * kSliceCols / 2], const PairTile& q, const PairTile& k, const PairTile& v) const {
    uint32_t left[4], right[4];
    StripScores scores[kSlices] = {};
    await_all_copies();
    __syncwarp();
    UNROLL for (int step = 0; step < 2 * kSlices; step++) {
      q.load(left, step), k.load_right(right, step);
      mma<bf16>(scores[step / 2], left, right[0], right[1]), mma<bf16>(scores[step / 2] + 4, left, right[2], right[3]);
    }
    if (wide) {
      UNROLL for (int i = 0; i < kStripValues; i++) scores[0][i] = scores[1][i] += scores[0][i];
    }
    UNROLL for (int step = 0; step < 2 * kSlices; step++) {
      auto weight = [&](int i) { return Silu(fmaf(scores[step / 2][i], p.alpha / 2, offsets[i])).value(); };
      UNROLL for (int i = 0; i < 4; i++) if (step % 2 == 0) left[i] = pack_bf16(weight(2 * i), weight(2 * i + 1));
      v.load<true>(right, step);
      mma<bf16>(sums + 8 * step, left, right[0], right[1]), mma<bf16>(sums + 8 * step + 4, left, right[2], right[3]);
    }
    __syncwarp();
  }

  // Takes so many pairs, and calls put(row, col, bits) with each two values of the result.
  // It calls await() before it reads q, k or v, and then() once it has started to.
  template <class Await, class Then, class Put>
  DEVICE void run(int first_pair, int pairs, AttentionMemory& memory, Await await, Then then, Put put) {
    auto& room = memory.of_warp[warp];
    _Pragma("unroll 1") for (int i = 0; i < pairs; i++) {
      const int pair = warp_uniform(first_pair + i);
      const bool takes_part = warp < own.met, copies_q = warp >= kRelayWarps - kCopies;
      if (takes_part && (i == 0 || own.met > kRelayWarps)) meet(warp);
      const Copy q = copy_of(memory.q, p.q, own, threadIdx.x / kPanelUnits % kStripRows, pair);
      Copy copies[2][kCopies];
      plan_copies(copies, room.keys_and_values, pair);
      if (i == 0) await();
      if (copies_q) q.start();
      commit_copies();
      if (takes_part) start(copies);
      commit_copies();
      if (i == 0) then();
      await_copies<1>();
      __syncthreads();
      float sums[kSlices * kSliceCols / 2] = {};
      _Pragma("unroll 1") for (uint32_t index = warp; index < own.met; index += kRelayWarps) {
        if (RARELY(index > warp)) meet(index), plan_copies(copies, room.keys_and_values, pair), start(copies);
        add_met(sums, memory.q, room.keys_and_values[0], room.keys_and_values[1]);
      }
      UNROLL for (int to = 0; to < kRelayWarps; to++) room.sums[to][lane] = {sums[2 * to], sums[2 * to + 1]};
      // A warp adds up 8 columns of 8 rows.
      const Place at = place(pair, warp / 2 * kVector + lane % 4 * 2);
      const bool exists = at.head < p.heads && at.in_head < p.head_stride;
      const uint32_t col = at.head * p.head_stride + at.in_head;
      __syncthreads();
      float2 total = {};
      UNROLL for (const auto& from : memory.of_warp) total = {total.x + from.sums[warp][lane].x, total.y + from.sums[warp][lane].y};
      if (exists) put(lane / 4 + 8 * (warp % 2), col, pack_bf16(total.x * p.scale, total.y * p.scale));
      __syncthreads();
    }
  }
};

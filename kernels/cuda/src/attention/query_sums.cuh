// The f32 sums of dQ in a single backward pass. See query_gradient.go.
//
// They are all zero between operations. A tile is rounded into dQ, and zeroed again, once every tile of keys that meets it
// has added its share. Spare warps of the pass do most of that while the sums are still in the L2 cache.
#pragma once

#include "attention_products.cuh"

// Each 16 columns are in the order in which a row's four lanes hold them, and a tile's
// odd rows swap neighbouring sixteens, so that staging them meets no bank twice.
DEVICE int sum_offset(int row, int sixteen, int lane_in_row) { return 16 * (sixteen ^ row & 1) + 4 * lane_in_row; }

// The sums are [heads × panels, queries, kCols]. After them come [heads, queries] counts
// of the shares that have been added, by tile of keys and panel, one at each tile's first row.
template <int Width>
struct QuerySums {
  static constexpr int kCols = sum_cols(Width), kPanels = Width / kCols;

  float* values;
  const Destination& dq;
  int heads;

  DEVICE float* row(int head, int panel, int index) const { return values + (int64_t(head * kPanels + panel) * dq.row_count + index) * kCols; }
  DEVICE int* count(int head, int index) const { return reinterpret_cast<int*>(row(heads, 0, 0)) + (int64_t(head) * dq.row_count + index); }

  // So many warps call it, and take turns at the tile's rows.
  template <int Warps = 1>
  DEVICE void round(int first_row, int pad, int head, float factor, bool is_f16, int warp = 0) const {
    constexpr int kLoads = 4, kAcross = kCols / 4, kDown = 32 / kAcross, kRows = kLoads * kDown;
    const int lane = Fragment().lane, below = lane / kAcross, below_packed = below + lane / 2 % 2 * kDown;
    auto rounded = [&](float low, float high) { return is_f16 ? pack<__half>(low * factor, high * factor) : pack<bf16>(low * factor, high * factor); };
    if (lane == 0 && warp == 0) *count(head, first_row) = 0;
    _Pragma("unroll 1") for (int panel = 0; panel < kPanels; panel++) {
      const int col = panel * kCols + sum_offset(below, lane % kAcross / 4, lane % 2 * 2), start = (pad / kRows + warp) * kRows - pad;
      float4* from = reinterpret_cast<float4*>(row(head, panel, first_row + start)) + lane;
      uint16_t* to = dq.rows.row(first_row + start + below_packed) + (head * dq.head_stride + col);
      _Pragma("unroll 1") for (int top = start; top < kTile - pad; top += Warps * kRows, from += Warps * 32 * kLoads, to += (Warps - 1) * kRows * dq.rows.stride) {
        float4 fours[kLoads];
        UNROLL for (int i = 0; i < kLoads; i++) fours[i] = top + below + i * kDown >= 0 ? __ldcg(from + 32 * i) : float4{};
        UNROLL for (int i = 0; i < kLoads; i += 2, to += 2 * kDown * dq.rows.stride) {
          const float4 upper = fours[i], lower = fours[i + 1];
          uint32_t words[] = {rounded(upper.x, upper.y), rounded(upper.z, upper.w), rounded(lower.x, lower.y), rounded(lower.z, lower.w)};
          transpose_quad(words);
          if (top + below_packed + i * kDown >= 0 && col < dq.head_stride) __stcs(reinterpret_cast<uint4*>(to), make_uint4(words[0], words[1], words[2], words[3]));
        }
        UNROLL for (int i = 0; i < kLoads; i++) if (top + below + i * kDown >= 0) __stcs(from + 32 * i, float4{});
      }
    }
  }
};

// Whether the batch is one for the single pass, as the kernels around it ask.
template <class Params>
DEVICE bool takes_single_pass(const Params& p) {
  const auto& header = *reinterpret_cast<const ScheduleHeader*>(p.schedule);
  return header.fingerprint == p.fingerprint & header.keys_met >= p.long_keys & header.keys_met <= p.most_keys;
}

// One side's tiles, in the order of the jobs.
struct Entries {
  const Entry* first;
  int count;

  DEVICE Entries(const int* schedule, Teams kind, int side) {
    const JobList list = reinterpret_cast<const ScheduleHeader*>(schedule)->lists[kind][side];
    const int last_team = list.count > 0 ? schedule[list.teams + list.count - 1] : 0;
    first = reinterpret_cast<const Entry*>(schedule + list.entries), count = last_team / 4 + last_team % 4;
  }
};

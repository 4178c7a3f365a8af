// Hides what a query does not see, in the tiles that are partly hidden. The host has reduced
// every mask to a band around the diagonal or to spans of keys for each query.
#pragma once

#include "attention_layout.cuh"

struct Mask {
  const int* spans;
  int spans_per_query, before, after;

  DEVICE Mask(const int* schedule, const MaskRule& rule)
      : spans(schedule + rule.spans), spans_per_query(rule.spans_per_query), before(rule.before), after(rule.after) {}

  // Bit i is set if a query sees key first_key + i.
  DEVICE uint32_t seen(int query_row, int first_key) const {
    auto below = [&](int key) { return __funnelshift_lc(~0u, 0, max(key - first_key, 0)); };
    const int* span = spans + 2 * int64_t(query_row) * spans_per_query;
    uint32_t bits = 0;
#pragma unroll 1
    for (int s = 0; s < spans_per_query; s++, span += 2) bits |= below(span[1]) & ~below(span[0]);
    return bits;
  }

  template <bool OwnsKeys>
  DEVICE void apply_spans(float (&values)[kTileValues], float hidden, const Tile& own, const Tile& streamed) const {
    Fragment at;
    if constexpr (OwnsKeys) {  // each lane looks up two queries, for the warp's 16 keys
      int first_key = own.position + 16 * at.warp;
      uint32_t pair = __byte_perm(seen(streamed.row_at(2 * at.lane), first_key), seen(streamed.row_at(2 * at.lane + 1), first_key), 0x5410);
      UNROLL for (int group = 0; group < kTileValues; group += 4) {
        uint32_t bits = __shfl_sync(kAllLanes, pair, at.col(group) / 2) >> at.lane / 4;
        UNROLL for (int i = 0; i < 4; i++) if (!(bits >> (i / 2 * 8 + i % 2 * 16) & 1)) values[group + i] = hidden;
      }
    } else {  // each of a row's four lanes looks up 32 keys of one of its two rows
      uint32_t mine = seen(own.row_at(at.row(0) + at.lane % 2 * 8), streamed.position + (at.lane & 2) * 16);
      UNROLL for (int part = 0; part < 4; part++) {
        uint32_t bits = __shfl_sync(kAllLanes, mine, part, 4) >> at.col(0);
        UNROLL for (int n = 0; n < 8; n++) {
          if (!(bits >> (n / 2 * 8 + n % 2) & 1)) values[part / 2 * 16 + n / 2 * 4 + part % 2 * 2 + n % 2] = hidden;
        }
      }
    }
  }

  template <bool OwnsKeys>
  DEVICE void apply(float (&values)[kTileValues], float hidden, const Tile& own, const Tile& streamed) const {
    if (spans_per_query > 0) return apply_spans<OwnsKeys>(values, hidden, own, streamed);
    Fragment at;
    uint32_t width = uint32_t(before) + after;
    uint32_t into_band = streamed.position - own.position + at.col(0) - at.row(0) + uint32_t(OwnsKeys ? after : before);
    UNROLL for (int i = 0; i < kTileValues; i++) {
      if (into_band + (at.col(i) - at.col(0)) - (at.row(i) - at.row(0)) > width) values[i] = hidden;
    }
  }
};

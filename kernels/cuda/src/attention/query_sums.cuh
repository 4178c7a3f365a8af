// The f32 sums of dQ in a single backward pass. See query_gradient.go.
#pragma once

#include "attention_layout.cuh"

// The sums are [heads × panels, queries, sum_cols]. Each 16 columns are in the order in which a row's four
// lanes hold them, and odd rows swap neighbouring sixteens, so that staging them meets no bank twice.
DEVICE int sum_offset(int row, int sixteen, int lane_in_row) { return 16 * (sixteen ^ row & 1) + 4 * lane_in_row; }

// The sums, as the passes before and after see them.
struct QuerySums {
  float* values;
  int64_t count;
  const ScheduleHeader* schedule;
  int64_t long_keys;  // as in AttentionParams

  DEVICE bool are_used() const { return values && (!long_keys || schedule->keys_met >= long_keys); }

  // All threads of a grid call it.
  DEVICE void clear() const {
    if (!are_used()) return;
    for (int64_t i = global_thread(); i < count / 4; i += int64_t(gridDim.x) * blockDim.x) reinterpret_cast<float4*>(values)[i] = float4{};
  }
};

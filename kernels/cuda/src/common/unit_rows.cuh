// What the kernels share that gather rows of a table and scale them to unit length.
#pragma once

#include "row_team.cuh"

constexpr int kInFlight = 8;  // rows that a team loads at once
constexpr float kLeastSquaredNorm = 1e-12f;

// Takes a gradient by a unit vector back to the row that it was made from. The whole block must take part.
DEVICE void through_unit_norm(Vector& sum, const RowTeam& team, uint4 row_bits, int count) {
  UNROLL for (int i = 0; i < kVector; i++) sum[i] = i < count ? sum[i] : 0;
  Vector row = Vector::widen(row_bits, count);
  float sums[] = {row.dot(sum), row.dot(row)};
  team.sum_each(sums);
  float inverse = rsqrtf(fmaxf(sums[1], kLeastSquaredNorm)), along = sums[1] < kLeastSquaredNorm ? 0 : sums[0] * inverse * inverse;
  UNROLL for (int i = 0; i < kVector; i++) sum[i] = (sum[i] - row[i] * along) * inverse;
}

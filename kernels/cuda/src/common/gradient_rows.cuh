// What the kernels share that add to the rows of a table's gradient.
#pragma once

#include "factors.cuh"
#include "unit_rows.cuh"

// For a row that no other thread adds to.
DEVICE void add_alone(const Vector& sum, float* to, int count) {
  Vector total = Vector::load(to, count);
  UNROLL for (int i = 0; i < kVector; i++) total[i] += sum[i];
  total.store(to, count);
}

// As through_unit_norm, for one weighted query, from its dot product with the row and the squared norms of both.
DEVICE RowFactors factors_through_unit_norm(float weight, float dot, float row_squares, float query_squares) {
  float inverse = rsqrtf(fmaxf(row_squares, kLeastSquaredNorm)), along = row_squares < kLeastSquaredNorm ? 0 : dot * inverse * inverse;
  float of_query = weight * inverse, left = query_squares - along * dot;  // which is at right angles to the row
  return {of_query, -of_query * along, of_query * sqrtf(left < 0 ? 0 : left)};
}

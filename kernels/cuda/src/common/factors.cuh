// Rows of a table's gradient that are kept as a few numbers each. See kernels.Factors.
#pragma once

#include "common.cuh"

// The row is of_query × its token's query + of_row × the table's row in bf16. It is not factored if of_query is 0.
struct alignas(16) RowFactors {
  float of_query, of_row, norm, unused;
};

struct Factors {
  RowFactors* weights;  // null if there are none
  int* tokens;
  Matrix<bf16> queries;

  DEVICE RowFactors of(int64_t row) const { return weights ? weights[row] : RowFactors{}; }

  DEVICE static Vector expand(RowFactors f, Vector query, const Vector& row) {
    UNROLL for (int i = 0; i < kVector; i++) query[i] = fmaf(f.of_query, query[i], f.of_row * row[i]);
    return query;
  }
};

// A bias given in full. Threads read and add to it directly, so it may have any width.
#pragma once

#include "attention_products.cuh"

// Calls visit(i, element) for each of this thread's values that has one in the matrix.
template <bool OwnsKeys, class T, class Visit>
DEVICE void visit_dense(const DenseBias& dense, Matrix<T> matrix, const Step& step, const Tile& own, Visit visit) {
  Fragment at;
  const Tile& streamed = step.streamed;
  T* origin = matrix.row((int64_t(step.members[0].sequence) * dense.heads + (dense.heads > 1 ? step.head : 0)) * dense.longest);
  int64_t down = OwnsKeys ? 1 : matrix.stride, across = OwnsKeys ? matrix.stride : 1;
  int first_row = max(own.pad, -own.position), first_col = max(streamed.pad, -streamed.position);
  T* element = origin + (own.position + at.row(0)) * down + (streamed.position + at.col(0)) * across;
  UNROLL for (int first = 0; first < kTileValues; first += 4, element += 8 * across) {
    UNROLL for (int i = first; i < first + 4; i++) {
      if (at.row(i) >= first_row && at.col(i) >= first_col) visit(i, element + (i & 2 ? 8 * down : 0) + (i & 1 ? across : 0));
    }
  }
}

template <bool OwnsKeys, class T>
DEVICE void add_dense_bias(float (&values)[kTileValues], const DenseBias& dense, const Step& step, const Tile& own, float factor) {
  visit_dense<OwnsKeys>(dense, dense.values, step, own, [&](int i, const uint16_t* bias) { values[i] = fmaf(widen<T>(*bias), factor, values[i]); });
}

DEVICE void add_dense_gradient(const float (&gradients)[kTileValues], const DenseBias& dense, const Step& step, const Tile& own, float factor) {
  visit_dense<false>(dense, dense.gradient, step, own, [&](int i, float* sum) {
    if (gradients[i] != 0) atomicAdd(sum, gradients[i] * factor);
  });
}

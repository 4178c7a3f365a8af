// What the products that go on to a norm's gradients have in common.
#pragma once

#include "fold_rows.cuh"

struct FoldBackwardParams {
  FoldParams fold;     // its product's C is x's gradient, and `normed` the gate's
  uint4* waiting;      // with a gate, room for each block's rows
  float* column_sums;  // and for each warp's sums, by slice, as sum_columns leaves them
  Matrix<float> d_weight, d_bias;
  int split_rows;  // see splitSum in split_sum.go

  // Adds a lane's result of sum_columns, for the slice that starts at this column.
  DEVICE void add_column_sum(int split, int first, float sum) const {
    int lane = threadIdx.x % 32;
    Matrix<float> to = lane < 16 ? d_weight : d_bias;
    if (to) atomicAdd(to.row(split * split_rows) + first + Panel<>::col(0, lane / 4 & 2) + lane / 4 % 2, sum);
  }
};

// Puts value j of a slice's pair i among the terms of its column's gradients. The upper row's comes first.
DEVICE void add_terms(float (&terms)[8], int i, int j, float d_y, float unit) {
  float &d_weight = terms[i / 2 * 2 + j], &d_bias = terms[4 + i / 2 * 2 + j];
  d_weight = i % 2 ? fmaf(d_y, unit, d_weight) : d_y * unit, d_bias = i % 2 ? d_bias + d_y : d_y;
}

// Sums a slice's terms over the warp's rows. They are those of the thread's four columns, for the weight and then the bias. Lane l gets the sum of terms[l / 4].
template <int N>
DEVICE float sum_columns(const float (&terms)[N]) {
  if constexpr (N == 1) {
    return terms[0];
  } else {
    bool upper = threadIdx.x & 2 * N;
    float kept[N / 2];
    UNROLL for (int i = 0; i < N / 2; i++) {
      float low = terms[i], high = terms[i + N / 2];
      kept[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, 2 * N);
    }
    return sum_columns(kept);
  }
}

template <class T>
DEVICE bool has_dead_rows(const Epilogue<T>& epilogue) {
  return epilogue.row + kChunkRows > epilogue.live_rows;
}

template <class T>
DEVICE bool is_live(const Epilogue<T>& epilogue, int half) {
  return epilogue.row + epilogue.lane() / 4 + 8 * half < epilogue.live_rows;
}

// Dead rows may hold anything, and must add nothing to the columns' sums.
template <class T>
DEVICE void load_live(Panel<>& panel, const uint8_t* from, const Epilogue<T>& epilogue) {
  panel.load(from);
  if (has_dead_rows(epilogue)) UNROLL for (int i = 0; i < 16; i++) panel.pairs[i / 4][i % 4] &= is_live(epilogue, i % 2) ? ~0u : 0;
  panel.pin();
}

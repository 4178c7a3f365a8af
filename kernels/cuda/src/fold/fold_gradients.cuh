// What the products that go on to a norm's gradients have in common.
#pragma once

#include "ampere.cuh"
#include "fold_moments.cuh"

struct FoldBackwardParams {
  FoldParams fold;      // its product's C is x's gradient, and `normed` the gate's
  uint4* waiting;       // with a gate, room for each block's rows
  float4* column_sums;  // and for each warp's ColumnSums, by panel
  Matrix<float> d_weight, d_bias;
  int split_rows;  // see splitSum in split_sum.go
};

// Puts value j of a slice's pair i among the terms of its column's gradients. The upper row's comes first.
DEVICE void add_terms(float (&terms)[8], int i, int j, float d_y, float unit) {
  float &d_weight = terms[i / 2 * 2 + j], &d_bias = terms[4 + i / 2 * 2 + j];
  d_weight = i % 2 ? fmaf(d_y, unit, d_weight) : d_y * unit, d_bias = i % 2 ? d_bias + d_y : d_y;
}

// The gradients of a panel's learned terms, over a warp's rows.
struct ColumnSums {
  float of[4] = {};

  // The terms are those of the thread's four columns of a slice, for the weight and then the bias. Transposed, they are the A of a product
  // whose B has two columns of ones for each slice. So lane l sums columns l / 4 and 8 more of slice l % 4.
  DEVICE void add(const float (&terms)[8], int slice) {
    uint32_t pairs[4];
    UNROLL for (int i = 0; i < 4; i++) {
      const float* pair = terms + i % 2 * 4 + i / 2 * 2;
      asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(pairs[i]) : "r"(pack_bf16(pair[0], pair[1])));
    }
    int col = threadIdx.x % 32 / 4;
    mma<bf16>(of, pairs, col == 2 * slice ? kOnes : 0, col == 2 * slice + 1 ? kOnes : 0);
  }

  DEVICE void add_to(const FoldBackwardParams& params, int split, int first) const {
    int lane = threadIdx.x % 32;
    UNROLL for (int i = 0; i < 4; i++) {
      Matrix<float> to = i < 2 ? params.d_weight : params.d_bias;
      if (to) atomicAdd(to.row(split * params.split_rows) + first + lane % 4 * 16 + lane / 4 + i % 2 * 8, of[i]);
    }
  }
};

template <class T>
DEVICE bool has_dead_rows(const Epilogue<T>& epilogue) {
  return epilogue.row + kChunkRows > epilogue.live_rows;
}

template <class T>
DEVICE bool is_live(const Epilogue<T>& epilogue, int half) {
  return epilogue.row + epilogue.lane() / 4 + 8 * half < epilogue.live_rows;
}

// Loads a slice of the warp's chunk of a panel. Its places are those of the epilogue's buffer, which saves registers.
template <class T>
DEVICE void load_slice(uint32_t (&pairs)[4], const uint8_t* chunk, int slice, const Epilogue<T>& epilogue) {
  load_matrices(pairs, chunk + (epilogue.matrix_row ^ 32 * slice));
}

// Dead rows may hold anything, and must add nothing to the columns' sums.
template <class T>
DEVICE void clear_dead_rows(uint8_t* chunk, const Epilogue<T>& epilogue) {
  if (!has_dead_rows(epilogue)) return;
  if (epilogue.row + epilogue.lane() / 2 >= epilogue.live_rows) {
    uint4* half_row = reinterpret_cast<uint4*>(chunk) + epilogue.lane() * 4;
    UNROLL for (int i = 0; i < 4; i++) half_row[i] = {};
  }
  __syncwarp();
}

// The threads that share a row, one vector each. See rowGrid in rows.go.
#pragma once

#include "common.cuh"

constexpr int kMaxTeam = 512;

struct RowTeam {
  int size;  // a power of two
  int member, col;
  int64_t row, block_row;

  DEVICE explicit RowTeam(int cols) {
    int bits = 32 - __clz(max(cols - 1, 0) / kVector);
    size = 1 << bits;
    member = threadIdx.x & size - 1;
    col = member * kVector;
    block_row = int64_t(blockIdx.x) * (blockDim.x >> bits);
    row = block_row + (threadIdx.x >> bits);
  }

  // Combines each value over aligned groups of `members`. The whole block must take part.
  template <int N, class Combine>
  static DEVICE void reduce(float (&values)[N], int members, Combine combine) {
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      if (distance >= members) return;
      UNROLL for (float& value : values) value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    if (members == 32) return;
    __shared__ float by_warp[kMaxTeam / 32][N];
    int warp = threadIdx.x / 32, warps = members / 32, first = warp & -warps;
    __syncthreads();
    if (threadIdx.x % 32 == 0) {
      UNROLL for (int i = 0; i < N; i++) by_warp[warp][i] = values[i];
    }
    __syncthreads();
    UNROLL for (int i = 0; i < N; i++) values[i] = by_warp[first][i];
#pragma unroll 1
    for (int other = first + 1; other < first + warps; other++) {
      UNROLL for (int i = 0; i < N; i++) values[i] = combine(values[i], by_warp[other][i]);
    }
  }

  template <int N>
  DEVICE void sum_each(float (&values)[N]) const {
    reduce(values, size, [](float a, float b) { return a + b; });
  }

  DEVICE float sum(float value) const {
    float values[] = {value};
    sum_each(values);
    return values[0];
  }
};

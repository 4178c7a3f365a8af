// The small passes around attention.
#include "attention_products.cuh"
#include "e4m3.cuh"
#include "exact_sum.cuh"
#include "place.cuh"
#include "query_gradient.cuh"

struct DequantizeParams {
  Matrix<uint8_t> codes;
  Matrix<float> scales;
  Matrix<bf16> out;
  Extent extent;  // of out
  int code_stride, out_stride;  // of a head
};

DEVICE float2 widen_pair(uint32_t codes) {
#if HOPPER
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(uint16_t(codes)));
  return __half22float2(reinterpret_cast<__half2&>(halves));
#else
  return make_float2(from_e4m3(codes), from_e4m3(codes >> 8));
#endif
}

KERNEL(kThreads) dequantize_heads(const DequantizeParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  uint32_t head = uint32_t(at.col) / p.out_stride;
  uint2 codes = *reinterpret_cast<const uint2*>(p.codes.row(at.row) + (at.col + head * (p.code_stride - p.out_stride)));
  float scale = p.scales.row(at.row)[head];
  Vector v;
  UNROLL for (int i = 0; i < kVector; i += 2) {
    float2 pair = widen_pair((i < 4 ? codes.x : codes.y) >> i % 4 * 8);
    v[i] = pair.x * scale, v[i + 1] = pair.y * scale;
  }
  at.store(p.out, v);
}

struct JoinParams {
  Matrix<float> partial;
  Matrix<uint16_t> out;
  Extent extent;
  int splits, is_f16;
  float scale;
};

// HSTU's weights need no normalising, so the splits of the keys just add.
KERNEL(kThreads) join_key_splits(const JoinParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  Vector sum{};
#pragma unroll 4
  for (int64_t split = 0; split < p.splits; split++) {
    Vector part = Vector::load(p.partial.row(split * p.extent.rows + at.row) + at.col, kVector);
    UNROLL for (int i = 0; i < kVector; i++) sum[i] += part[i];
  }
  store_scaled(p.out.row(at.row) + at.col, sum, p.scale, p.is_f16);
}

struct QuerySumsParams {
  const float* sums;
  Matrix<uint16_t> dq;
  Extent extent;
  int head_stride, is_f16;
  float scale;
};

KERNEL(kThreads) round_query_sums(const QuerySumsParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  uint32_t head = uint32_t(at.col) / p.head_stride, col = at.col - head * p.head_stride;
  int64_t row = (2 * head + col / kSumCols) * p.extent.rows + at.row;
  Vector v;
  UNROLL for (int lane = 0; lane < 4; lane++) {
    float2 pair = *reinterpret_cast<const float2*>(p.sums + row * kSumCols + sum_offset(row, col % kSumCols / 16, lane) + col % 16 / 4);
    v[2 * lane] = pair.x, v[2 * lane + 1] = pair.y;
  }
  store_scaled(p.dq.row(at.row) + at.col, v, p.scale, p.is_f16);
}

struct ExactParams {
  const int64_t* sums;  // of the time table, then of the position table
  float *d_time, *d_position;
  int buckets, entries;
};

KERNEL(kThreads) add_exact_bias_gradient(const ExactParams p) {
  await_previous_kernel();
  int64_t i = global_thread();
  if (i < p.entries) (i < p.buckets ? p.d_time[i] : p.d_position[i - p.buckets]) += exact_total(p.sums + i * kLimbs);
}

// The small passes around attention.
#include "attention_products.cuh"
#include "e4m3.cuh"
#include "exact_sum.cuh"
#include "place.cuh"
#include "query_sums.cuh"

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

// The f32 parts of a result whose jobs were split.
struct Parts {
  Destination of;
  int cols;
  float scale;

  DEVICE void join(int64_t row, int col, int splits, bool is_f16) const {
    Vector sum{};
#pragma unroll 4
    for (int64_t split = 0; split < splits; split++) {
      Vector part = Vector::load(of.parts.row(split * of.row_count + row) + col, kVector);
      UNROLL for (int i = 0; i < kVector; i++) sum[i] += part[i];
    }
    store_scaled(of.rows.row(row) + col, sum, scale, is_f16);
  }

  // Calls visit(row, col) for this thread's vectors, in a grid of any size.
  template <class Visit>
  DEVICE void for_each_vector(Visit visit) const {
    uint32_t vectors = cols / kVector, first = global_thread(), threads = gridDim.x * blockDim.x;
    uint32_t down = threads / vectors, across = threads % vectors, vector = first % vectors;
    for (int64_t row = first / vectors; row < of.row_count; row += down) {
      visit(row, vector * kVector);
      if ((vector += across) >= vectors) vector -= vectors, row++;
    }
  }
};

struct JoinParams {
  Parts out;
  int splits, is_f16;
};

// HSTU's weights need no normalising, so the splits of the keys just add.
KERNEL(kThreads) join_key_splits(const JoinParams p) {
  await_previous_kernel();
  p.out.for_each_vector([&](int64_t row, int col) { p.out.join(row, col, p.splits, p.is_f16); });
}

KERNEL(kThreads) clear_query_sums(const QuerySums p) {
  await_previous_kernel();
  p.clear();
}

struct SinglePassParams {
  QuerySums sums;
  Parts dq, dk, dv;
  int width, splits, is_f16;
};

// Rounds dQ's sums, and joins the parts of dK and dV if there are any.
KERNEL(kThreads) finish_single_pass(const SinglePassParams p) {
  await_previous_kernel();
  if (!p.sums.are_used()) return;
  uint32_t cols = sum_cols(p.width), panels = p.width / cols;
  p.dq.for_each_vector([&](int64_t query, uint32_t dq_col) {
    uint32_t head = dq_col / p.dq.of.head_stride, col = dq_col - head * p.dq.of.head_stride;
    int64_t row = int64_t(head * panels + col / kTile) * p.dq.of.row_count + query;
    Vector v;
    UNROLL for (int lane = 0; lane < 4; lane++) {
      float2 pair = *reinterpret_cast<const float2*>(p.sums.values + row * cols + sum_offset(row, col % kTile / 16, lane) + col % 16 / 4);
      v[2 * lane] = pair.x, v[2 * lane + 1] = pair.y;
    }
    store_scaled(p.dq.of.rows.row(query) + dq_col, v, p.dq.scale, p.is_f16);
  });
  if (p.splits == 1) return;
  p.dk.for_each_vector([&](int64_t row, int col) { p.dk.join(row, col, p.splits, p.is_f16); });
  p.dv.for_each_vector([&](int64_t row, int col) { p.dv.join(row, col, p.splits, p.is_f16); });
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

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

struct SinglePassParams {
  float* sums;
  const int* schedule;
  Parts dq, dk, dv;
  int fingerprint, long_keys, most_keys;  // as in AttentionParams
  int heads, width, members, splits, is_f16;
};

// Each lane looks at a tile of one head, alike in all warps, and the block rounds those that still have sums, or that met no keys.
template <int Width>
DEVICE void round_remaining_sums(const SinglePassParams& p) {
  const QuerySums<Width> sums{p.sums, p.dq.of, p.heads};
  const Entries tiles(p.schedule, Teams(p.members - 1), 0);
  const uint32_t turns = tiles.count * p.heads;
  for (uint32_t first = blockIdx.x; first < turns; first += 32 * gridDim.x) {
    const uint32_t turn = first + threadIdx.x % 32 * gridDim.x, head = turn % p.heads;
    const Entry& e = tiles.first[min(turn, turns - 1) / p.heads];
    const Tile tile = e.tile;
    uint32_t left = __ballot_sync(kAllLanes, turn < turns && (*sums.count(head, tile.row) != 0) | (e.meetings == 0));
    __syncthreads();  // before the counts are zeroed
    for (; left; left &= left - 1) {
      auto chosen = [&](int value) { return __shfl_sync(kAllLanes, value, __ffs(left) - 1); };
      sums.template round<kThreads / 32>(chosen(tile.row), chosen(tile.pad), chosen(head), p.dq.scale, p.is_f16, threadIdx.x / 32);
    }
  }
}

// Rounds what the pass has left of dQ's sums, and joins the parts of dK and dV if there are any.
KERNEL(kThreads, 4) finish_single_pass(const __grid_constant__ SinglePassParams p) {
  await_previous_kernel();
  if (!takes_single_pass(p)) return;
  p.width == 32 ? round_remaining_sums<32>(p) : p.width == 64 ? round_remaining_sums<64>(p) : round_remaining_sums<128>(p);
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

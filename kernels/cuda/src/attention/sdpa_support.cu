// The small passes around softmax attention.
#include "exact_sum.cuh"
#include "place.cuh"
#include "softmax_scores.cuh"

struct FactsParams {
  Matrix<uint16_t> out, d_out;
  Matrix<float> log_sums, facts;
  Dropout dropout;
  int queries, heads, head_size, head_stride, lanes, is_f16;
};

template <class T>
DEVICE float dot(uint4 a, uint4 b) {
  uint32_t left[] = {a.x, a.y, a.z, a.w}, right[] = {b.x, b.y, b.z, b.w};
  float total = 0;
  UNROLL for (int i = 0; i < kVector; i++) total = fmaf(widen<T>(left[i / 2] >> i % 2 * 16), widen<T>(right[i / 2] >> i % 2 * 16), total);
  return total;
}

// `lanes` neighbouring threads, a power of two, take one head of one query.
KERNEL(kThreads) gather_query_facts(const FactsParams p) {
  await_previous_kernel();
  int64_t team = global_thread() >> __ffs(p.lanes) - 1, row = team >> 32 ? team / p.heads : uint32_t(team) / p.heads;
  int head = team - row * p.heads, col = (threadIdx.x & p.lanes - 1) * kVector, count = row < p.queries ? p.head_size - col : 0;
  auto fetch = [&](Matrix<uint16_t> from) {
    return Vector::trim(Vector::fetch(reinterpret_cast<const bf16*>(from.row(row) + head * p.head_stride + col), count), count);
  };
  bool leads = col == 0 && count > 0;
  uint4 out = fetch(p.out), d_out = fetch(p.d_out);
  float log_sum = leads ? p.log_sums.row(head)[row] : 0;
  float total = p.is_f16 ? dot<__half>(out, d_out) : dot<bf16>(out, d_out);
  for (int bit = 1; bit < p.lanes; bit *= 2) total += __shfl_xor_sync(kAllLanes, total, bit);
  if (!leads) return;
  // Where nothing is seen, +∞ makes every weight 0.
  p.facts.row(kLogSum * p.heads + head)[row] = log_sum == -INFINITY ? INFINITY : fmaxf(log_sum * kLog2E, -FLT_MAX);
  p.facts.row(kOutDotGradient * p.heads + head)[row] = p.dropout.random.keys ? __fdividef(total, p.dropout.survivor_scale) : total;
  if (p.dropout.random.keys) p.facts.row(kDropoutSeed * p.heads + head)[row] = __uint_as_float(dropout_seed(p.dropout, row, head));
}

struct JoinParams {
  Matrix<float> partial_out, partial_log_sums, log_sums;
  Matrix<uint16_t> out;
  Extent extent;
  int splits, heads, is_f16;
};

// Each split of the keys counts by its share of the softmax's denominator.
KERNEL(kThreads) join_softmax_splits(const JoinParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  int head_stride = p.extent.cols / p.heads, head = at.col / head_stride;
  auto log_sum = [&](int split) { return p.partial_log_sums.row(split * p.heads + head)[at.row]; };
  float largest = -FLT_MAX, total = 0;
#pragma unroll 4
  for (int split = 0; split < p.splits; split++) largest = fmaxf(largest, log_sum(split));
  Vector sum{};
#pragma unroll 4
  for (int64_t split = 0; split < p.splits; split++) {
    float share = __expf(log_sum(split) - largest);
    Vector part = Vector::load(p.partial_out.row(split * p.extent.rows + at.row) + at.col, kVector);
    UNROLL for (int i = 0; i < kVector; i++) sum[i] = fmaf(part[i], share, sum[i]);
    total += share;
  }
  float factor = total == 0 ? 0 : __fdividef(1, total);
  store_scaled(p.out.row(at.row) + at.col, sum, factor, p.is_f16);
  if (p.log_sums && at.col == head * head_stride) p.log_sums.row(head)[at.row] = largest + __logf(total);
}

struct ExactParams {
  const int64_t* sums;
  float* gradient;  // at the first sum's element
  int64_t count;
};

// The gaps between the gradient's rows have sums of 0, and so are not written.
KERNEL(kThreads) add_exact_sums(const ExactParams p) {
  await_previous_kernel();
  int64_t i = global_thread();
  if (i >= p.count) return;
  if (float total = exact_total(p.sums + i * kLimbs)) p.gradient[i] += total;
}

// Sampled softmax. The forward kernel reads each candidate's row once, with a running
// softmax, and keeps only a number for it. The backward kernels sort those numbers by item,
// so that a row of the table's gradient is summed in registers and written once.
#include "keyed.cuh"
#include "row_team.cuh"

constexpr int kThreads = 256;
constexpr int kInFlight = 8;  // rows that a team loads at once
constexpr float kLeastSquaredNorm = 1e-12f;

struct SampleParams {
  Random random;
  Matrix<int> out;
  Extent extent;
  int first, count;
};

KERNEL(kThreads) sample_negatives(const SampleParams p) {
  await_previous_kernel();
  int64_t row = global_thread() / 32;
  if (row >= p.extent.live_rows()) return;
  uint32_t random = p.random.row(row);
  for (int col = threadIdx.x % 32; col < p.extent.cols; col += 32) p.out.row(row)[col] = p.first + __umulhi(draw(random, col), p.count);
}

struct SoftmaxParams {
  Matrix<bf16> queries, table, d_queries;
  Matrix<float> d_scores, d_table;
  const int* positives;
  Matrix<int> negatives;
  float *row_losses, *loss;
  int *counts, *starts, *ranks;  // by item, by item, and by pair of token and candidate
  int2* sorted;                  // a token, and the bits of its d_score
  Extent extent;
  int items, candidates, splits;
  float inverse_temperature;

  DEVICE bool in_table(int id) const { return uint32_t(id) < items; }
  DEVICE int candidate(int64_t token, int j) const { return j == 0 ? positives[token] : negatives.row(token)[j - 1]; }
};

KERNEL(kMaxTeam) softmax_forward(const SoftmaxParams p) {
  await_previous_kernel();
  RowTeam team(p.extent.cols);
  int live = p.extent.live_rows();
  if (team.block_row >= live) return;
  bool is_live = team.row < live;
  int count = is_live ? p.extent.cols - team.col : 0, positive = is_live ? p.positives[team.row] : -1;
  bool counted = p.in_table(positive);
  auto fetch_row = [&](int id) { return Vector::fetch(p.table.row(id) + team.col, id >= 0 ? count : 0); };
  auto negative = [&](int j) {
    int id = counted && j < p.candidates ? p.negatives.row(team.row)[j - 1] : -1;
    return p.in_table(id) && id != positive ? id : -1;
  };
  int ids[kInFlight];
  UNROLL for (int n = 0; n < kInFlight; n++) ids[n] = negative(1 + n);
  Vector query = Vector::load(p.queries.row(team.row) + team.col, count);
  Vector target = Vector::widen(fetch_row(counted ? positive : -1), count);

  // Logits are kept in base 2. The member that writes one reads it back at the end.
  const float logit_scale = p.inverse_temperature * 1.44269504f;
  float* logits = p.d_scores.row(team.row);
  auto is_mine = [&](int j) { return is_live && (j & team.size - 1) == team.member; };
  float target_sums[] = {query.dot(target), target.dot(target)};
  team.sum_each(target_sums);
  float target_inverse = rsqrtf(fmaxf(target_sums[1], kLeastSquaredNorm));
  float target_logit = target_sums[0] * target_inverse * logit_scale;
  float peak = target_logit, mass = 0;  // of the negatives
  Vector expected{};                    // their unit vectors, weighted

  for (int first = 1; first < p.candidates; first += kInFlight) {
    uint4 rows[kInFlight];
    bool present[kInFlight];
    UNROLL for (int n = 0; n < kInFlight; n++) rows[n] = fetch_row(ids[n]), present[n] = ids[n] >= 0;
    UNROLL for (int n = 0; n < kInFlight; n++) ids[n] = negative(first + kInFlight + n);
    float sums[2 * kInFlight];
    UNROLL for (int n = 0; n < kInFlight; n++) {
      Vector row = Vector::widen(rows[n] = Vector::trim(rows[n], count), kVector);
      sums[2 * n] = query.dot(row), sums[2 * n + 1] = row.dot(row);
    }
    team.sum_each(sums);
    float logit[kInFlight], inverse[kInFlight], new_peak = peak;
    UNROLL for (int n = 0; n < kInFlight; n++) {
      inverse[n] = rsqrtf(fmaxf(sums[2 * n + 1], kLeastSquaredNorm));
      logit[n] = present[n] ? sums[2 * n] * inverse[n] * logit_scale : -INFINITY;
      new_peak = fmaxf(new_peak, logit[n]);
      if (first + n < p.candidates && is_mine(first + n)) logits[first + n] = logit[n];
    }
    float decay = exp2f(peak - new_peak);
    peak = new_peak;
    mass *= decay;
    UNROLL for (float& value : expected.values) value *= decay;
    UNROLL for (int n = 0; n < kInFlight; n++) {
      float weight = exp2f(logit[n] - peak);
      mass += weight;
      Vector row = Vector::widen(rows[n], kVector);
      UNROLL for (int i = 0; i < kVector; i++) expected[i] = fmaf(weight * inverse[n], row[i], expected[i]);
    }
  }
  if (!is_live) return;

  float total = mass + exp2f(target_logit - peak);
  float factor = counted ? p.inverse_temperature / (total * live) : 0;
  UNROLL for (int i = 0; i < kVector; i++) expected[i] = (expected[i] - mass * target_inverse * target[i]) * factor;
  expected.store(p.d_queries.row(team.row) + team.col, count);
  for (int j = team.member; j < p.candidates; j += team.size) logits[j] = (j == 0 ? -mass : exp2f(logits[j] - peak)) * factor;
  if (team.member == 0) p.row_losses[team.row] = counted ? (peak - target_logit) * 0.693147181f + logf(total) : 0;
}

// One block, so that the sum has a fixed order.
KERNEL(kMaxTeam) softmax_mean_loss(const SoftmaxParams p) {
  await_previous_kernel();
  int live = p.extent.live_rows();
  float sum = 0;
#pragma unroll 8
  for (int64_t row = threadIdx.x; row < live; row += kMaxTeam) sum += p.row_losses[row];
  sum = RowTeam(kMaxTeam * kVector).sum(sum);
  if (threadIdx.x == 0) *p.loss = live ? sum / live : 0;
}

// Calls visit(pair, token, item, d_score) for this thread's pair, if it has a gradient.
template <class Visit>
DEVICE void visit_pair(const SoftmaxParams& p, Visit visit) {
  await_previous_kernel();
  uint32_t pair = global_thread(), token = pair / p.candidates, j = pair % p.candidates;
  if (token >= p.extent.live_rows()) return;
  int item = p.candidate(token, j);
  float d_score = p.d_scores.row(token)[j];
  if (p.in_table(item) && d_score != 0) visit(pair, token, item, d_score);
}

KERNEL(kThreads) softmax_count(const SoftmaxParams p) {
  visit_pair(p, [&](uint32_t pair, int, int item, float) { p.ranks[pair] = atomicAdd(p.counts + item, 1); });
}

// Gives each item its stretch of `sorted`. Their order is free, so warps claim room from a
// running total, kept after the counts, and no scan over the table is needed.
KERNEL(kThreads) softmax_claim(const SoftmaxParams p) {
  await_previous_kernel();
  int64_t item = global_thread();
  int lane = threadIdx.x % 32, count = item < p.items ? p.counts[item] : 0, end = count, base = 0;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    int before = __shfl_up_sync(kAllLanes, end, distance);
    if (lane >= distance) end += before;
  }
  if (lane == 31 && end > 0) base = atomicAdd(p.counts + p.items, end);
  base = __shfl_sync(kAllLanes, base, 31);
  if (item < p.items) p.starts[item] = base + end - count;
}

KERNEL(kThreads) softmax_sort(const SoftmaxParams p) {
  visit_pair(p, [&](uint32_t pair, int token, int item, float d_score) {
    p.sorted[p.starts[item] + p.ranks[pair]] = make_int2(token, __float_as_int(d_score));
  });
}

// A team sums one of `splits` shares of an item's pairs, and takes the sum back through the unit norm.
KERNEL(kMaxTeam) softmax_table_gradient(const SoftmaxParams p) {
  await_previous_kernel();
  RowTeam team(p.extent.cols);
  int64_t item = team.row / p.splits;
  int first = team.row % p.splits * kInFlight, pairs = 0;
  const int2* sorted = p.sorted;
  if (item < p.items) pairs = p.counts[item], sorted += p.starts[item];
  int count = first < pairs ? p.extent.cols - team.col : 0;
  uint4 row_bits = Vector::fetch(p.table.row(item) + team.col, count);
  Vector sum{};
  for (; first < pairs; first += p.splits * kInFlight) {
    int2 pair[kInFlight];
    uint4 queries[kInFlight];
    UNROLL for (int n = 0; n < kInFlight; n++) pair[n] = first + n < pairs ? sorted[first + n] : make_int2(-1, 0);
    UNROLL for (int n = 0; n < kInFlight; n++) queries[n] = Vector::fetch(p.queries.row(pair[n].x) + team.col, pair[n].x >= 0 ? count : 0);
    UNROLL for (int n = 0; n < kInFlight; n++) {
      Vector query = Vector::widen(queries[n], kVector);
      UNROLL for (int i = 0; i < kVector; i++) sum[i] = fmaf(__int_as_float(pair[n].y), query[i], sum[i]);
    }
  }
  UNROLL for (int i = 0; i < kVector; i++) sum[i] = i < count ? sum[i] : 0;
  Vector row = Vector::widen(row_bits, count);
  float sums[] = {row.dot(sum), row.dot(row)};
  team.sum_each(sums);
  float inverse = rsqrtf(fmaxf(sums[1], kLeastSquaredNorm)), along = sums[1] < kLeastSquaredNorm ? 0 : sums[0] * inverse * inverse;
  UNROLL for (int i = 0; i < kVector; i++) sum[i] = (sum[i] - row[i] * along) * inverse;
  sum.atomic_add_to(p.d_table.row(item) + team.col, count);
}

// Sampled softmax. The forward kernel reads each candidate's row once, with a running
// softmax, and keeps only a number for it. scatter.cu makes the table's gradient of those.
#include "keyed.cuh"
#include "unit_rows.cuh"

constexpr int kThreads = 256;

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
  Matrix<float> d_scores;
  const int* positives;
  Matrix<int> negatives;
  float *row_losses, *loss;
  Extent extent;
  int items, candidates;
  float inverse_temperature;

  DEVICE bool in_table(int id) const { return uint32_t(id) < items; }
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

// Cross-entropy over whole rows of scores, a block to a row.
#include "row_team.cuh"

struct CrossEntropyParams {
  Matrix<float> scores;
  Matrix<bf16> d_scores;
  const float* offsets;
  const int *targets, *total;
  float *row_losses, *loss;
  Extent extent;
  float inverse_temperature;

  DEVICE float weight() const { return 1.0f / max(*total, 1); }
};

DEVICE float block_sum(float value) { return RowTeam(kMaxTeam * kVector).sum(value); }

KERNEL(kMaxTeam) cross_entropy(const CrossEntropyParams p) {
  await_previous_kernel();
  int row = blockIdx.x;
  if (row >= p.extent.live_rows()) return;
  uint32_t cols = p.extent.cols, target = p.targets[row];
  const float* scores = p.scores.row(row);
  bf16* d_scores = p.d_scores.row(row);
  if (target >= cols) {
    for (uint32_t col = threadIdx.x; col < cols; col += kMaxTeam) d_scores[col] = __float2bfloat16(0);
    if (threadIdx.x == 0) p.row_losses[row] = 0;
    return;
  }
  auto logit = [&](uint32_t col) { return fmaf(scores[col], p.inverse_temperature, p.offsets[col]); };

  float peak[] = {-INFINITY}, others = 0;
#pragma unroll 8
  for (uint32_t col = threadIdx.x; col < cols; col += kMaxTeam) peak[0] = fmaxf(peak[0], logit(col));
  RowTeam::reduce(peak, kMaxTeam, [](float a, float b) { return fmaxf(a, b); });
  auto mass = [&](uint32_t col) { return __expf(logit(col) - peak[0]); };
#pragma unroll 8
  for (uint32_t col = threadIdx.x; col < cols; col += kMaxTeam) others += col == target ? 0 : mass(col);
  others = block_sum(others);

  // The target's gradient is −others, which unlike p − 1 does not cancel when p is near 1.
  float total = others + mass(target), factor = p.weight() * p.inverse_temperature / total;
#pragma unroll 8
  for (uint32_t col = threadIdx.x; col < cols; col += kMaxTeam) d_scores[col] = __float2bfloat16((col == target ? -others : mass(col)) * factor);
  if (threadIdx.x == 0) p.row_losses[row] = peak[0] - logit(target) + logf(total);
}

// One block, so that the sum has a fixed order.
KERNEL(kMaxTeam) cross_entropy_total(const CrossEntropyParams p) {
  await_previous_kernel();
  float sum = 0;
  for (int64_t row = threadIdx.x, live = p.extent.live_rows(); row < live; row += kMaxTeam) sum += p.row_losses[row];
  sum = block_sum(sum);
  if (threadIdx.x == 0) *p.loss += sum * p.weight();
}

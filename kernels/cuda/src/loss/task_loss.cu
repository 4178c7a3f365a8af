// A ranker's loss and its gradient. One block does it all, so the sum is the same in every run.
#include "row_team.cuh"

struct TaskLossParams {
  Matrix<float> outputs;
  Matrix<bf16> d_outputs;
  const float *offsets, *labels;
  float* loss;
  uint64_t regressions, row_offsets;
  Extent extent;
};

KERNEL(kMaxTeam) task_loss(const TaskLossParams p) {
  await_previous_kernel();
  uint32_t rows = p.extent.live_rows(), tasks = p.extent.cols;
  float sum[] = {0}, share = 1.0f / max(rows, 1u);
#pragma unroll 4
  for (uint32_t index = threadIdx.x; index < rows * tasks; index += kMaxTeam) {
    uint32_t row = index / tasks, task = index % tasks;
    float z = p.outputs.row(row)[task] + p.offsets[p.row_offsets ? index : task], y = p.labels[index];
    float loss = 0.5f * (z - y) * (z - y), slope = z - y;
    if (!(p.regressions >> task & 1)) {
      float tail = expf(-fabsf(z));
      loss = fmaxf(z, 0) + log1pf(tail) - y * z, slope = __fdividef(z < 0 ? tail : 1, 1 + tail) - y;
    }
    sum[0] += y == y ? loss : 0;
    p.d_outputs.row(row)[task] = __float2bfloat16(y == y ? slope * share : 0);
  }
  RowTeam::reduce(sum, kMaxTeam, [](float a, float b) { return a + b; });
  if (threadIdx.x == 0) *p.loss = sum[0] * share;
}

// Sampled softmax. The forward kernel reads each candidate's row once, with a running
// softmax, and keeps only a number for it. sampled_gradient.cu makes the table's gradient of those.
// The kernel here is for teams of several warps. sampled_narrow.cu has those of narrower rows.
#include "keyed.cuh"
#include "softmax_params.cuh"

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

// A team takes kInFlight negatives at a time, and its members take turns to look after one each.
constexpr int kTurns = kInFlight;

// Returns the sum over each kTurns lanes of the value whose turn is this lane's. Each exchange halves the values.
DEVICE float sum_for_turn(float (&values)[kTurns]) {
  UNROLL for (int half = kTurns / 2; half > 0; half /= 2) {
    bool upper = threadIdx.x & half;
    UNROLL for (int i = 0; i < half; i++) {
      float low = values[i], high = values[half + i];
      values[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, half);
    }
  }
  return values[0];
}

// Sums over the members of a team that have the same turn. The whole block must take part.
DEVICE float2 sum_same_turns(float2 sums, const RowTeam& team) {
  UNROLL for (int distance = kTurns; distance < 32; distance *= 2) {
    sums.x += __shfl_xor_sync(kAllLanes, sums.x, distance), sums.y += __shfl_xor_sync(kAllLanes, sums.y, distance);
  }
  __shared__ float2 by_warp[kMaxTeam / 32][kTurns];
  int warp = threadIdx.x / 32, warps = team.size / 32, first = warp & -warps;
  __syncthreads();
  if (threadIdx.x % 32 < kTurns) by_warp[warp][threadIdx.x % kTurns] = sums;
  __syncthreads();
  sums = {};
#pragma unroll 1
  for (int other = first; other < first + warps; other++) sums.x += by_warp[other][threadIdx.x % kTurns].x, sums.y += by_warp[other][threadIdx.x % kTurns].y;
  return sums;
}

// So few registers let a fifth block of 128 threads in.
extern "C" __global__ void __maxnreg__(96) softmax_forward(const SoftmaxParams p) {
  await_previous_kernel();
  RowTeam team(p.extent.cols);
  int live = p.extent.live_rows(), turn = threadIdx.x % kTurns;
  if (team.block_row >= live) return;
  bool is_live = team.row < live;
  int count = is_live ? p.extent.cols - team.col : 0, positive = is_live ? p.positives[team.row] : -1;
  bool counted = p.in_table(positive);
  const int* negatives = p.negatives.row(team.row) - 1;
  auto read_id = [&](int j) { return counted && j < p.candidates ? negatives[j] : -1; };
  int next_id = read_id(1 + turn);
  Vector query = Vector::load(p.queries.row(team.row) + team.col, count);
  auto load_target = [&] { return Vector::load(p.table.row(positive) + team.col, counted ? count : 0); };

  // The member that writes a logit reads it back at the end.
  const float logit_scale = p.logit_scale();
  float* logits = p.d_scores.row(team.row);
  Vector target = load_target();
  float target_sums[] = {query.dot(target), target.dot(target)};
  team.sum_each(target_sums);
  float target_inverse = rsqrtf(fmaxf(target_sums[1], kLeastSquaredNorm));
  float target_logit = target_sums[0] * target_inverse * logit_scale;
  float peak = target_logit, mass = 0;  // of the negatives of this member's turn
  Vector expected{};                    // the unit vectors of all, weighted
  const uint4 kept = Vector::trim({~0u, ~0u, ~0u, ~0u}, count);
  const bf16* column = p.table.data + team.col;

  for (int first = 1; first < p.candidates; first += kTurns) {
    int id = p.in_table(next_id) && next_id != positive ? next_id : -1;
    uint4 rows[kTurns];
    UNROLL for (int n = 0; n < kTurns; n++) {
      int row = __shfl_sync(kAllLanes, id, n, kTurns);
      rows[n] = Vector::fetch(column + uint64_t(uint32_t(row)) * uint32_t(p.table.stride), row >= 0 ? count : 0);
    }
    next_id = read_id(first + kTurns + turn);
    if (p.extent.cols % kVector) {
      UNROLL for (uint4& row : rows) row = {row.x & kept.x, row.y & kept.y, row.z & kept.z, row.w & kept.w};
    }
    float dots[kTurns], squares[kTurns];
    UNROLL for (int n = 0; n < kTurns; n++) {
      Vector row = Vector::widen(rows[n], kVector);
      dots[n] = query.dot(row), squares[n] = row.dot(row);
    }
    float2 sums = sum_same_turns({sum_for_turn(dots), sum_for_turn(squares)}, team);
    float inverse = rsqrtf(fmaxf(sums.y, kLeastSquaredNorm)), logit = id >= 0 ? sums.x * inverse * logit_scale : -INFINITY;
    if (is_live && first + turn < p.candidates && (first - 1 + turn & team.size - 1) == team.member) logits[first + turn] = logit;
    float new_peak[] = {fmaxf(peak, logit)};
    RowTeam::reduce(new_peak, kTurns, [](float a, float b) { return fmaxf(a, b); });
    float decay = exp2f(peak - new_peak[0]), weight = exp2f(logit - new_peak[0]);
    peak = new_peak[0];
    mass = fmaf(mass, decay, weight);
    UNROLL for (float& value : expected.values) value *= decay;
    UNROLL for (int n = 0; n < kTurns; n++) {
      float factor = __shfl_sync(kAllLanes, weight * inverse, n, kTurns);
      Vector row = Vector::widen(rows[n], kVector);
      UNROLL for (int i = 0; i < kVector; i++) expected[i] = fmaf(factor, row[i], expected[i]);
    }
  }
  float masses[] = {mass};
  RowTeam::reduce(masses, kTurns, [](float a, float b) { return a + b; });
  if (!is_live) return;

  const TokenSoftmax softmax(p, counted, live, target_logit, peak, masses[0]);
  target = load_target();
  UNROLL for (int i = 0; i < kVector; i++) expected[i] = softmax.d_query(expected[i], target_inverse * target[i]);
  expected.store(p.d_queries.row(team.row) + team.col, count);
  softmax.store(p, team.row, team.member, team.size);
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

// What HSTU adds to a tile of scores, and the shared memory that this takes.
#pragma once

#include "attention_mask.cuh"
#include "attention_worker.cuh"
#include "dense_bias.cuh"
#include "relative_bias_gradient.cuh"

// This makes tanh exactly −1, so that the weight and its gradient are exactly 0.
constexpr float kHiddenScore = -1e20f;

template <class S, bool Lean = S::kLean>
struct Block {
  Worker<S> workers[S::kWorkers];
  WarpSums warp_sums[S::kIsBackward ? S::kMultiplying / 32 : 1];
  uint4 parked_buckets[2][S::kIsBackward && S::kQueryHeads > 1 ? S::kMultiplying : 1];
  int cell_table[kBucketWords];
  float time_table[kTimeBuckets];

  DEVICE WarpSums* sums(const RelativeBias&) { return warp_sums; }
  DEVICE const int* cells(const RelativeBias&) const { return cell_table; }
  DEVICE const float* time(const RelativeBias&) const { return time_table; }
  DEVICE void load_tables(const RelativeBias& bias) {
    for (int i = threadIdx.x; i < kBucketWords; i += S::kMultiplying) cell_table[i] = bias.cells[i];
    for (int i = threadIdx.x; i < kTimeBuckets; i += S::kMultiplying) time_table[i] = bias.time[i];
  }
};

template <class S>
struct Block<S, true> {
  Worker<S> workers[S::kWorkers];

  DEVICE WarpSums* sums(const RelativeBias& bias) { return static_cast<WarpSums*>(bias.block_sums) + blockIdx.x * (S::kMultiplying / 32); }
  DEVICE const int* cells(const RelativeBias& bias) const { return bias.cells; }
  DEVICE const float* time(const RelativeBias& bias) const { return bias.time; }
  DEVICE void load_tables(const RelativeBias&) {}
};

// Adds the biases, times `factor`, to the values that are seen, and makes the others `hidden`.
// Fresh values count as zeros. The step's BiasStep, if it has one, has been awaited.
template <bool OwnsKeys, bool Fresh = false, class S>
DEVICE void add_bias_and_mask(Scores& values, Buckets& buckets, const AttentionParams& p, Block<S>& block, const Member<S>& me, const Ahead& now,
                              float factor, float hidden, int tile = 0) {
  const Step& step = now.step[tile];
  const Tile& own = step.members[me.member].own;
  if constexpr (!S::kTakesTimes) {
    static_assert(!Fresh);
  } else if (p.bias.position) {
    const auto& shared = me.w.biases[me.taken.biases % S::kBiasStages][tile];
    int offset = step.streamed.position - own.position;
    // A lone member is always kTile − 1 past first_offset, and so need not wait for the step's fields.
    StepBias<Fresh> bias{shared.own_times[me.member], shared.streamed_times, shared.positions + (S::kMembers == 1 ? kTile - 1 : offset - step.first_offset),
                         block.cells(p.bias), block.time(p.bias), factor};
    if (buckets.few) return bias.add_few(values, buckets);  // only at kFar, so nothing below applies
    bias.add_any(values, buckets);
  } else if (Fresh) {
    UNROLL for (float& value : values) asm volatile("mov.f32 %0, 0f00000000;" : "=f"(value));  // or it would be done ahead of the branch
  }
  if (!S::kIsPlain && p.dense.values) add_dense_bias<OwnsKeys, typename S::Float>(values, p.dense, step, own, factor);
  if ((S::kSpan == 1 ? now.visibility : step.tile_visibility[me.member]) < kFull) Mask(p.schedule, me.w.mask).apply<OwnsKeys>(values, hidden, own, step.streamed);
}

// The frame of the kernels that take whole sequences, and how their workers sum dQ.
#pragma once

#include "query_gradient.cuh"
#include "whole_feed.cuh"

// A step's d_scores are turned around in shared memory, and multiplied by the job's keys.
template <Whole S>
struct QueryGradient<S, true> {
  using P = Panels<2 * kTile>;
  using Sum = QuerySum<S::kWidth>;

  // Calls visit(sum) in a branch for each memory, so that its accesses need not be generic.
  template <class Visit>
  static DEVICE void at_place(const AttentionParams& p, const Member<S>& me, int place, Visit visit) {
    if constexpr (S::kNearSums > 0) {
      if (place < S::kNearSums) return visit(me.w.near_sums[place]);
    }
    uint32_t worker = blockIdx.x * S::kWorkers + threadIdx.x / kWarpgroup - S::kHelpers;
    visit(reinterpret_cast<Sum*>(p.dq_sums)[worker * kMostWholeTiles + place]);
  }

  template <class Start>
  DEVICE void beside(const AttentionParams& p, const Member<S>& me, const Step& step, const Weights& d_scores, Start start_others) {
    Fragment at;
    const int thread = thread_in_group();
    const SumUse use{warp_uniform(step.split)};
    const uint32_t item = me.taken.streamed / 2;
    const int stage = me.w.shared_ring.await_empty(item);
    uint8_t* tile = me.w.d_scores[stage];
    UNROLL for (int k = 0; k < kSlices; k++) {
      store_matrices(tile + P::offset(16 * at.warp + at.lane % 16, 2 * k + at.lane / 16), d_scores[k][0], d_scores[k][1], d_scores[k][2], d_scores[k][3]);
    }
    fence_async_proxy();
    me.w.shared_ring.full[stage].arrive();

    float sum[1][S::kWidth / 2] = {};
    auto fours = reinterpret_cast<float4*>(*sum);
    if (!use.begins()) at_place(p, me, use.place(), [&](const Sum& from) { UNROLL for (int i = 0; i < S::kWidth / 8; i++) fours[i] = from[i][thread]; });
    begin_products();
    start_others();
    me.w.shared_ring.await_full(item);
    pin(*sum);
    begin_products();
    auto a = Descriptor<P::kRowBytes>::of(tile);
    auto b = Descriptor<S::kKeyBytes>::of(me.own(0, 0));
    UNROLL for (int k = 0; k < kSlices; k++) wgmma<kMajorMN, kMajorMN>(*sum, a.template step<kMajorMN>(k), b.template step<kMajorMN>(k), true);
    commit_products();
    await_products();
    pin(*sum);
    me.w.shared_ring.release(item);
    if (step.last) me.w.own_ring.release(me.taken.own);
    if (use.ends()) return store_heads<S>(p.dq, step.streamed.row, step.streamed.pad, step.head, sum, (S::kSoftmax ? 1 : 0.5f) * p.alpha * p.scale);
    at_place(p, me, use.place(), [&](Sum& to) { UNROLL for (int i = 0; i < S::kWidth / 8; i++) to[i][thread] = fours[i]; });
  }

  DEVICE void pass_over(const Member<S>&) {}
  DEVICE void finish(const Member<S>&) {}
};

template <class S>
DEVICE void init_whole(Worker<S>& w) {
  w.own_ring.init(1, kWarps), w.streamed_ring.init(1, kWarps), w.bias_ring.init(32, kWarps), w.step_ring.init(1, kWarps);
  w.shared_ring.init(kWarpgroup, kWarps + (S::kBiased ? kWarpgroup : 0));  // the helper that sums the bias's gradient reads it too
}

// As attend. The helpers' warpgroups come first, and the last of the loading warps is theirs.
template <class S, class Block, class Multiply>
DEVICE void attend_whole(const typename S::Params& p, Multiply multiply) {
  static_assert(sizeof(Block) <= kMaxSharedBytes);
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  Block& block = *reinterpret_cast<Block*>(shared_memory);
  const int warp = warp_uniform(threadIdx.x / 32), group = warp / kWarps - S::kHelpers;
  if (warp < S::kWorkers && threadIdx.x % 32 == 0) init_whole(block.workers[warp]);
  if constexpr (S::kBiased) {
    if (threadIdx.x == 32 * S::kWorkers) block.helpers.init();
  }
  fence_barrier_init();
  __syncthreads();

  constexpr int kRegisters = 65536 / S::kThreads / 8 * 8 * (S::kThreads / kWarpgroup);  // of one thread of each warpgroup
  constexpr int kLoading = S::kBiased ? 48 : 56, kHelping = S::kWidth == 32 ? 64 : 56;
  if (group == S::kWorkers) {
    await_previous_kernel();
    give_up_registers<kLoading>();
    const int worker = warp % kWarps;
    if (worker < S::kWorkers + S::kBiased) WholeFeeder<S, Block>{{{p, block.workers[worker % S::kWorkers]}}, block, worker}.run();
  } else if (group >= 0) {
    prefetch_first_job(p, warp - S::kHelpers * kWarps);
    await_previous_kernel();
    take_registers<(kRegisters - kLoading - S::kHelpers * kHelping) / S::kWorkers / 8 * 8>();
    multiply(block, group);
  } else if constexpr (S::kBiased) {
    await_previous_kernel();
    give_up_registers<kHelping>();
    warp < kWarps ? block.helpers.sum_gradient(p, block.workers) : block.helpers.build(p);
  }
}

// The last argument is the WholeShape.
#define WHOLE_KERNEL(name, Block, ...)                                                                                  \
  KERNEL((__VA_ARGS__::kThreads), 1) name(const __grid_constant__ __VA_ARGS__::Params p) {                              \
    using S = __VA_ARGS__;                                                                                              \
    attend_whole<S, Block<S>>(p, [&](Block<S>& block, uint32_t warpgroup) { multiply_jobs<S>(p, block, warpgroup); }); \
  }

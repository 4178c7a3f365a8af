// The frame of every attention kernel: the roles of a block's warps, and how a member takes its jobs and tiles.
#pragma once

#include "attention_feed.cuh"
#include "sums_helpers.cuh"

// A step, and what a member must know of it before it starts.
struct Ahead {
  const Step* step;
  int visibility, last;
};

// A member's end of its worker's rings. Each head has two streamed tiles, of which the
// second is still needed after the scores.
template <class S>
struct Member {
  Worker<S>& w;
  Counts& taken;
  const int member;

  DEVICE const uint8_t* own(int head, int tensor) const { return w.own[(taken.own + head) % S::kOwnStages][member][tensor]; }

  DEVICE uint32_t item(int head, int second) const { return taken.streamed + 2 * head + second; }
  DEVICE const uint8_t* streamed(int head, int second) const { return w.streamed[item(head, second) % S::kStreamedStages]; }
  DEVICE void await_streamed(int head, int second) { w.streamed_ring.await_full(item(head, second)); }
  DEVICE void release_streamed(int head, int second) { w.streamed_ring.release(item(head, second)); }

  // On Hopper a step is sent before its tiles, so whoever has awaited one of those need not wait for it.
  DEVICE Ahead next_step(bool has_tile) const {
    if (!has_tile) w.step_ring.await_full(taken.steps + 1);
    const Step* step = w.steps[(taken.steps + 1) % S::kStepStages];
    return {step, step->visibility[member], step->last};
  }

  DEVICE Result leave(const Step* last) {
    Result result{last->members[member].own.row, last->members[member].own.pad, last->head, last->split};
    w.step_ring.release(taken.steps++);
    return result;
  }
};

#define USING_MEMBER(S)                                                                            \
  using Member<S>::w, Member<S>::taken, Member<S>::member, Member<S>::own, Member<S>::streamed, \
      Member<S>::await_streamed, Member<S>::release_streamed, Member<S>::next_step

// Calls run<Pass>(member, first step) for each job that this warpgroup is given.
template <class S, class Run>
DEVICE void for_each_job(Worker<S> (&workers)[S::kWorkers], uint32_t warpgroup, Run run) {
  Worker<S>& w = workers[S::kWorkers > 1 ? warpgroup : 0];
  for (Counts taken;;) {
    const Step* step = w.steps[w.step_ring.await_full(taken.steps)];
    int pass = step->pass;
    if (pass == kFinished) break;
    auto run_as = [&]<Pass P>() { run.template operator()<P>(Member<S>{w, taken, int(warpgroup % S::kMembers)}, step); };
    if constexpr (!S::kIsBackward) {
      run_as.template operator()<kForward>();
    } else if constexpr (S::kIsSinglePass) {
      run_as.template operator()<kGradKV>();
    } else if (pass == kGradQ) {
      run_as.template operator()<kGradQ>();
    } else if constexpr (!S::kSeparateKV) {
      run_as.template operator()<kGradKV>();
    } else if (pass == kGradK) {
      run_as.template operator()<kGradK>();
    } else {
      run_as.template operator()<kGradV>();
    }
  }
  if constexpr (S::kIsPlain) await_store_reads<0>();  // of the outbox
}

// A worker's first tiles take several loads, each waiting on the one before. This leaves one trip to memory for all
// of them, which also overlaps the kernel before. Each warp takes one thing, since even its parameter is a cache miss.
DEVICE void prefetch_first_job(const AttentionParams& p, uint32_t warp) {
  constexpr int kLineWords = 32;
  if (warp < kSources) {
    if (p.sources[warp].map[0] && elect_one()) prefetch_map(reinterpret_cast<const TensorMap&>(p.sources[warp]));
  } else if (warp == kSources) {
    int word = (threadIdx.x % 32 * gridDim.x + blockIdx.x) * kLineWords;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(word < p.schedule_words ? static_cast<const void*>(p.schedule + word) : p.job_counter));
  }
}

// Block is all of shared memory, with the workers in it. Members call multiply(block, warpgroup).
template <class S, class Block, class Multiply>
DEVICE void attend(const typename S::Params& p, Multiply multiply) {
  static_assert(sizeof(Block) <= kMaxSharedBytes);
  static_assert(HOPPER || S::kIsBackward || S::kWidth > 64 || sizeof(Block) <= 76 << 10, "narrowForwardBytes in attention_variant.go");
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  Block& block = *reinterpret_cast<Block*>(shared_memory);
  uint32_t warp = warp_uniform(threadIdx.x / 32);
  if (warp < S::kWorkers && threadIdx.x % 32 == 0) block.workers[warp].init();
  if constexpr (HOPPER) fence_barrier_init();
  __syncthreads();

  constexpr int kGroups = S::kMultiplying / kWarpgroup;
  constexpr bool kFillsRegisters = S::kWidth * S::kQueryHeads >= 128 || S::kSpan > 1 || S::kIsSinglePass && S::kWidth == 64;
  constexpr int kLoadingRegisters = kGroups == 2 ? 40 : kFillsRegisters ? 32 : 56;
  if (warp >= S::kMultiplying / 32) {
    await_previous_kernel();
    if constexpr (HOPPER) give_up_registers<kLoadingRegisters>();
    int worker = warp % kWarps;
    if (worker < S::kWorkers) Feeder<S>{{p, block.workers[worker]}}.run(worker);
    if constexpr (S::kIsSinglePass) {
      if (worker > 0) SumsHelper<S>{p, *block.workers}.run(worker - 1);
    }
  } else {
    if constexpr (HOPPER) prefetch_first_job(p, warp);
    await_previous_kernel();
    if constexpr (HOPPER) take_registers<(512 - kLoadingRegisters) / kGroups / 8 * 8>();
    multiply(block, warp / kWarps);
  }
}

// The last argument is the Shape. On Ampere a block is one worker, and two blocks should fit a
// multiprocessor where registers allow.
#define ATTENTION_KERNEL(name, Block, multiply, ...)                                                       \
  KERNEL((__VA_ARGS__::kThreads), (HOPPER || __VA_ARGS__::kWidth > 128 ? 1 : 2))                           \
  name(const __grid_constant__ __VA_ARGS__::Params p) {                                                    \
    using S = __VA_ARGS__;                                                                                 \
    attend<S, Block<S>>(p, [&](Block<S>& block, uint32_t warpgroup) { multiply(p, block, warpgroup); }); \
  }

// Softmax attention's kernels, on the workers that HSTU uses.
#pragma once

#include "softmax_backward.cuh"
#include "softmax_forward.cuh"

template <class S>
struct Block {
  Worker<S> workers[S::kWorkers];
};

template <class S>
DEVICE void multiply_jobs(const SoftmaxParams& p, Block<S>& block, uint32_t warpgroup) {
  for_each_job(block.workers, warpgroup, [&]<Pass P>(Member<S> member, const Step* step) {
    if constexpr (P == kForward) {
      ForwardJob<S>{{member}, p}.run(step);
    } else {
      BackwardJob<P, S>{member, p}.run(step);
    }
  });
}

#define SDPA_KERNEL(name, T, Way, Width) \
  ATTENTION_KERNEL(sdpa_##name##_##Width, Block, multiply_jobs, Shape<T, Way, Width, 1, SoftmaxParams>)

#define SDPA_KERNELS(Width)                             \
  SDPA_KERNEL(forward_bf16, bf16, kForwardOnly, Width)  \
  SDPA_KERNEL(backward_bf16, bf16, kBackward, Width)    \
  SDPA_KERNEL(forward_f16, __half, kForwardOnly, Width) \
  SDPA_KERNEL(backward_f16, __half, kBackward, Width)

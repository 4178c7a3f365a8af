// Causal HSTU attention, forward and backward. In a step, for each head:
//
//   scores = own₀·streamed₀ᵀ      weights = silu(α·(scores + bias))
//   d_weights = own₁·streamed₁ᵀ   d_scores = d_weights ∘ silu′
//   weighted += weights·streamed₁     (Out, or dV)
//   gradient += d_scores·streamed₀    (dQ or dK)
#include "relative_bias.cuh"

constexpr int kMaxSharedBytes = 227 * 1024;

// As a bias this makes tanh exactly −1, so that the weight and its gradient are exactly 0.
constexpr float kHidden = -1e30f;

template <class S>
struct Block {
  Worker<S> workers[S::kWorkers];
  BiasTables tables;
  BiasGradient<S::kBackward ? S::kWorkers * kWarps : 1> bias_gradient;
};

// Hides later keys on the diagonal, and the rows before the sequence in its first tile.
// A job that owns keys never stores such rows, and meets such queries only above the diagonal.
template <Pass P>
DEVICE void mask(float (&bias)[kTileValues], const Job& job, int step) {
  Fragment at;
  int first_col = P == kKeyGradient ? 0 : job.start - job.streamed_row(step);
  if (step == 0) {
    UNROLL for (int i = 0; i < kTileValues; i++) {
      int past_diagonal = at.col(i) - at.col(0) - (at.row(i) - at.row(0)), lead = at.row(0) - at.col(0);
      if (P == kKeyGradient ? past_diagonal < lead : past_diagonal > lead) bias[i] = kHidden;
    }
  }
  if (first_col > 0) {
    UNROLL for (int i = 0; i < kTileValues; i++) if (at.col(i) - at.col(0) < first_col - at.col(0)) bias[i] = kHidden;
  }
}

template <Pass P, class S>
DEVICE void work(const AttentionParams& p, Block<S>& block, Worker<S>& w, Counts& taken, const Job& job) {
  constexpr int kHeads = P == kKeyGradient ? S::kKeyHeads : S::kHeads;
  constexpr bool kWeights = P != kQueryGradient, kGradients = P != kForward;
  using Operand = Descriptor<S::kD * sizeof(bf16)>;
  auto own = [&](int head, int tensor) { return Operand::of(w.own[(taken.own + head) % S::kOwnStages][tensor]); };
  auto streamed = [&](int head, int tensor) { return Operand::of(w.streamed[(taken.streamed + head) % S::kStreamedStages][tensor]); };
  uint4* staging = w.staging[Fragment().warp];
  const float half_alpha = 0.5f * p.alpha, gradient_factor = half_alpha * p.scale;
  float weighted[kHeads][S::kD / 2] = {}, gradient[kHeads][S::kD / 2] = {};

  for (int step = 0; step < job.steps; step++, taken.streamed += kHeads) {
    float scores[kTileValues], d_weights[kTileValues], bias[kTileValues], d_bias[kTileValues];
    auto await_head = [&](int head) {
      if (step == 0) w.own_ring.await_full(taken.own + head);
      w.streamed_ring.await_full(taken.streamed + head);
    };
    auto multiply = [&](float (&product)[kTileValues], int head, int tensor) {
      Operand a = own(head, tensor), b = streamed(head, tensor);
      UNROLL for (int k = 0; k < S::kD / 16; k++) {
        wgmma<kMajorK, kMajorK>(product, a.template step<kMajorK>(k), b.template step<kMajorK>(k), k > 0);
      }
    };
    auto start_head = [&](int head) {
      multiply(scores, head, 0);
      if constexpr (kGradients) multiply(d_weights, head, 1);
    };
    auto accumulate = [&](float (&sum)[S::kD / 2], const uint32_t (&a)[kTile / 16][4], Operand b) {
      UNROLL for (int k = 0; k < kTile / 16; k++) wgmma<kMajorMN>(sum, a[k], b.template step<kMajorMN>(k), true);
    };

    // The bias comes first: its times arrive before the tiles do.
    const Step& shared = w.steps[w.step_ring.await_full(taken.steps)];
    if (p.bias.position) {
      build_bias<P == kQueryGradient>(bias, block.tables, shared, half_alpha, staging);
    } else {
      UNROLL for (float& value : bias) value = 0;
    }
    __syncwarp();
    w.step_ring.release(taken.steps++);
    await_head(0);
    wgmma_begin();
    start_head(0);
    wgmma_commit();
    mask<P>(bias, job, step);

    UNROLL for (int head = 0; head < kHeads; head++) {
      wgmma_wait();
      pin(scores);
      if constexpr (kGradients) pin(d_weights);
      if (head > 0) w.streamed_ring.release(taken.streamed + head - 1);
      if (step == job.steps - 1) w.own_ring.release(taken.own + head);

      uint32_t weights[kTile / 16][4], d_scores[kTile / 16][4];
      UNROLL for (int i = 0; i < kTileValues; i += 2) {
        Silu even(fmaf(scores[i], half_alpha, bias[i])), odd(fmaf(scores[i + 1], half_alpha, bias[i + 1]));
        if constexpr (kWeights) weights[i / 8][i / 2 % 4] = pack_bf16(even.value(), odd.value());
        if constexpr (kGradients) {
          float d_even = even.twice_gradient(d_weights[i]), d_odd = odd.twice_gradient(d_weights[i + 1]);
          d_scores[i / 8][i / 2 % 4] = pack_bf16(d_even, d_odd);
          d_bias[i] = head ? d_bias[i] + d_even : d_even;
          d_bias[i + 1] = head ? d_bias[i + 1] + d_odd : d_odd;
        }
      }

      if (head + 1 < kHeads) await_head(head + 1);
      wgmma_begin();
      if constexpr (kWeights) accumulate(weighted[head], weights, streamed(head, 1));
      if constexpr (kGradients) accumulate(gradient[head], d_scores, streamed(head, 0));
      if (head + 1 < kHeads) start_head(head + 1);
      wgmma_commit();
    }
    wgmma_wait();
    UNROLL for (int head = 0; head < kHeads; head++) {
      if constexpr (kWeights) pin(weighted[head]);
      if constexpr (kGradients) pin(gradient[head]);
    }
    w.streamed_ring.release(taken.streamed + kHeads - 1);
    if constexpr (P == kQueryGradient) {
      if (p.bias.position) block.bias_gradient.add(p.bias, d_bias, step, gradient_factor, staging);
    }
  }
  taken.own += kHeads;

  UNROLL for (int head = 0; head < kHeads; head++) {
    if constexpr (kWeights) store_head(p, P == kForward ? p.out : p.dv, job, job.head + head, weighted[head], p.scale, staging);
    if constexpr (kGradients) store_head(p, P == kKeyGradient ? p.dk : p.dq, job, job.head + head, gradient[head], gradient_factor, staging);
  }
  __syncwarp();
}

template <class S>
DEVICE void attend(const AttentionParams& p) {
  static_assert(sizeof(Block<S>) <= kMaxSharedBytes);
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  Block<S>& block = *reinterpret_cast<Block<S>*>(shared_memory);
  if (threadIdx.x < S::kWorkers) {
    block.workers[threadIdx.x].init();
    fence_barrier_init();
    prefetch_map(threadIdx.x == 0 ? p.q : p.k);
    prefetch_map(threadIdx.x == 0 || !S::kBackward ? p.v : p.d_out);
  }
  if (S::kBackward && p.bias.position) block.bias_gradient.clear();
  __syncthreads();
  await_previous_kernel();

  constexpr int kMultiplying = S::kWorkers * kWarpgroup;
  int warp = warp_uniform(threadIdx.x / 32);
  if (warp >= S::kWorkers * kWarps) {
    give_up_registers<S::kBackward ? 40 : 32>();
    int worker = warp % kWarps;
    if (worker < S::kWorkers) feed(p, block.workers[worker], worker);
  } else {
    take_registers<S::kBackward ? 232 : 160>();
    if (p.bias.position) {
      block.tables.load(p.bias, kMultiplying);
      sync_threads(1, kMultiplying);
    }
    Worker<S>& w = block.workers[warp / kWarps];
    for (Counts taken;;) {
      const Job& next = w.steps[w.step_ring.await_full(taken.steps)].job;
      int pass = warp_uniform(next.pass);
      if (pass == kFinished) break;
      auto job = [&](Pass known) { return Job{known, next.head, next.row, next.start, warp_uniform(next.steps)}; };
      if constexpr (!S::kBackward) {
        work<kForward>(p, block, w, taken, job(kForward));
      } else if (pass == kQueryGradient) {
        work<kQueryGradient>(p, block, w, taken, job(kQueryGradient));
      } else {
        work<kKeyGradient>(p, block, w, taken, job(kKeyGradient));
      }
    }
    if (S::kBackward && p.bias.position) block.bias_gradient.flush(p.bias);
  }
}

#define HSTU(D, Heads)                                                                                     \
  KERNEL(4 * kWarpgroup, 1) hstu_forward_##D##x##Heads(const __grid_constant__ AttentionParams p) {        \
    attend<Shape<false, D, Heads>>(p);                                                                     \
  }                                                                                                        \
  KERNEL(3 * kWarpgroup, 1) hstu_backward_##D##x##Heads(const __grid_constant__ AttentionParams p) {       \
    attend<Shape<true, D, Heads>>(p);                                                                      \
  }

HSTU(32, 1)
HSTU(32, 2)
HSTU(32, 4)
HSTU(64, 1)
HSTU(64, 2)

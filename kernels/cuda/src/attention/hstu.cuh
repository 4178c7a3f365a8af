// HSTU attention, forward and backward. With own and streamed each (Q, dOut) or (K, V),
// a step computes for each head:
//
//   scores = own₀·streamed₀ᵀ      weights = silu(α·(scores + bias))
//   d_weights = own₁·streamed₁ᵀ   d_scores = d_weights ∘ silu′
//   weighted += weights·streamed₁     (Out, or dV)
//   gradient += d_scores·streamed₀    (dQ or dK)
//
// Padding rows are zeros on both sides, so they add nothing and need no mask.
#pragma once

#include "bias_tiles.cuh"
#include "hstu_forward.cuh"
#include "query_gradient.cuh"

// The steps of an own tile that a pass has registers to hold. Hopper's jobs that own keys have
// them at width 64 too, but there ptxas 12.9 packs the weights over what is held.
template <class S>
constexpr __host__ __device__ int held_steps(Pass pass, int tensor) {
  constexpr int all = S::kKeyBytes / 32;
  if (!HOPPER) return pass == kForward && S::kWidth <= 64 ? all : 0;
  if (S::kWidth == 128) return pass == kGradQ && tensor == 0 ? all : 0;
  return S::kWidth == 256 && !sums_score_gradients(pass) && tensor == 0 ? all / 2 : 0;
}

// One member's part of one job.
template <Pass P, class S>
struct Job : Member<S> {
  USING_MEMBER(S);
  using T = typename S::Float;
  static constexpr int kHeads = S::heads(P);
  static constexpr bool kOwnsKeys = owns_keys(P), kWeights = sums_weights(P), kGradients = sums_score_gradients(P);
  static constexpr bool kHoldsAny = held_steps<S>(P, 0) > 0, kHoldsAll = !kGradients && held_steps<S>(P, 0) == S::kKeyBytes / 32;

  const AttentionParams& p;
  Block<S>& block;
  QueryGradient<S> dq;
  OwnTile<S, held_steps<S>(P, 0)> own_first;
  OwnTile<S, held_steps<S>(P, 1)> own_second;
  Ahead now, next;
  bool first_step;
  float half_alpha = 0.5f * p.alpha;
  float weighted[kHeads][S::kWidth / 2], gradient[kHeads][S::kWidth / 2];

  static constexpr bool kKeepsFirst = kWeights && kGradients;
  // With registers of its own, the bias serves all heads, and is built while the first one's products run.
  static constexpr bool kBiasApart = S::kQueryHeads > 1;

  // Issuing a product holds a warp up, so the first half of one goes between the activation's instructions.
  static constexpr int kEarlySlices = HOPPER && kGradients && !S::kIsSinglePass && S::kUnrolledHeads >= kHeads ? kSlices / 2 : 0;
  // The bias's gradient is summed while the last product runs, where registers allow.
  static constexpr bool kSumsBiasEarly = P == kGradQ && kHeads == 2;

  static constexpr bool kLooksAhead = S::kLooksAhead;
  static constexpr int kLookingHead = P == kGradQ && kHeads > 1 ? kHeads - 2 : kHeads - 1;  // whose products take longest
  DEVICE bool was_awaited(int head) const { return kLooksAhead && head == 0 && !first_step; }

  DEVICE void look_ahead() {
    if (now.last) return;
    if constexpr (kLooksAhead) {
      if (has_bias_steps<S>(p)) w.bias_ring.await_full(taken.biases);
      await_streamed(kHeads, 0), await_streamed(kHeads, 1);
    }
    next = next_step(kLooksAhead);
  }

  DEVICE void await_bias(Buckets& buckets) {
    if (!has_bias_steps<S>(p)) return;
    if (!was_awaited(0)) w.bias_ring.await_full(taken.biases);
    const auto& times = *w.biases[taken.biases % S::kBiasStages];
    if (S::kTriesFewBuckets && now.visibility == kFar) buckets.find_few(times.own_times[member], times.streamed_times, kOwnsKeys);
  }

  DEVICE void await_operands(int head) {
    if (was_awaited(head)) return;
    if (!kHoldsAny && first_step) w.own_ring.await_full(taken.own + head);
    await_streamed(head, 0);
    if (HOPPER && kGradients) await_streamed(head, 1);
  }

  DEVICE void start_scores(int head, float (&scores)[kTileValues], float (&d_weights)[kTileValues]) {
    if constexpr (kGradients) {
      own_second.multiply(d_weights, own(head, 1), streamed(head, 0));
    } else {
      own_first.multiply(scores, own(head, 0), streamed(head, 0));
    }
    // Ampere's products have ended by now, and its ring may have a single stage.
    if (!HOPPER && !kKeepsFirst) release_streamed(head, 0);
    if constexpr (kGradients) {
      if (!HOPPER) await_streamed(head, 1);
      own_first.multiply(scores, own(head, 0), streamed(head, 1));
    }
  }

  DEVICE void add_products(int head, const Weights& weights, const Weights& d_scores, int first_slice, int end_slice) {
    if constexpr (kWeights) accumulate<S>(weighted[head], weights, streamed(head, !kGradients), 0, first_slice, end_slice);
    if constexpr (kGradients) accumulate<S>(gradient[head], d_scores, streamed(head, 1), 0, first_slice, end_slice);
  }

  template <bool Fresh = false>
  DEVICE void bias_and_mask(Scores& values, Buckets& buckets, float factor, float hidden) {
    add_bias_and_mask<kOwnsKeys, Fresh>(values, buckets, p, block, *this, now, factor, hidden);
    if (has_bias_steps<S>(p)) w.bias_ring.release(taken.biases++);
  }

  DEVICE void sum_bias_gradients(const Scores& d_bias, Buckets& buckets) {
    const Step& step = *now.step;
    const Tile& mine = step.members[member].own;
    if (p.bias.position) {
      if constexpr (kHeads > 1) buckets.unpark(block.parked_buckets);
      WarpSums& sums = block.sums(p.bias)[(S::kWorkers > 1 ? &w - block.workers : member) * kWarps + Fragment().warp];
      StepGradient<S> share{p.bias, sums, d_bias, half_alpha * p.scale};
      share.add(buckets, block.cells(p.bias), mine.position - step.streamed.position);
    }
    if (p.dense.gradient) add_dense_gradient(d_bias, p.dense, step, mine, half_alpha * p.scale);
  }

  DEVICE void compute() {
    const Step& step = *now.step;
    float scores[kTileValues], d_weights[kTileValues], bias[kTileValues], d_bias[kTileValues];
    UNROLL for (float& value : d_bias) value = kNothing;
    Buckets buckets;
    await_bias(buckets);  // before the products, which would hold up its loads
    if constexpr (!HOPPER) {  // as the start of the sum, while registers are still free
      UNROLL for (float& value : d_weights) value = 0;
      bias_and_mask<true>(scores, buckets, 1, half_alpha == 0 ? 0 : __fdividef(kHiddenScore, half_alpha));
    }
    await_operands(0);
    begin_products();
    start_scores(0, scores, d_weights);
    commit_products();
    if constexpr (kBiasApart) {
      bias_and_mask<true>(bias, buckets, half_alpha, kHiddenScore);
      if constexpr (P == kGradQ && kHeads > 1) {  // the heads need every register
        if (p.bias.position) buckets.park(block.parked_buckets);
      }
    }
    if constexpr (S::kTiledBias) dq.await_room(*this);
    await_products();

    constexpr int kUnrolled = S::kUnrolledHeads;
#pragma unroll kUnrolled
    for (int head = 0; head < kHeads; head++) {
      pin(scores);
      if constexpr (kGradients) pin(d_weights);
      if (HOPPER && !kKeepsFirst) release_streamed(head, 0);
      if (!kHoldsAll && !S::kIsSinglePass && now.last) w.own_ring.release(taken.own + head);

      if constexpr (S::kTiledBias) {
        add_bias_tile(scores, *this, half_alpha);
      } else {
        UNROLL for (int i = 0; i < kTileValues; i++) scores[i] = kBiasApart ? fmaf(scores[i], half_alpha, bias[i]) : scores[i] * half_alpha;
        if constexpr (HOPPER && !kBiasApart) bias_and_mask(scores, buckets, half_alpha, kHiddenScore);
      }
      Weights weights, d_scores;
      UNROLL for (int i = 0; i < kTileValues; i += 2) {
        Silu even(scores[i]), odd(scores[i + 1]);
        if constexpr (kWeights) weights[i / 8][i / 2 % 4] = pack<T>(even.value(), odd.value());
        if constexpr (kGradients) {
          float d_even = even.twice_gradient(d_weights[i]), d_odd = odd.twice_gradient(d_weights[i + 1]);
          d_scores[i / 8][i / 2 % 4] = pack<T>(d_even, d_odd);
          d_bias[i] += d_even, d_bias[i + 1] += d_odd;
        }
        if (i + 2 == kEarlySlices * kTileValues / kSlices) begin_products(), add_products(head, weights, d_scores, 0, kEarlySlices);
      }

      if (!kGradients && !was_awaited(head)) await_streamed(head, 1);
      if (head + 1 < kHeads) await_operands(head + 1);
      UNROLL for (int h = 0; h < kHeads; h++) {
        if (h != head) continue;
        dq.beside(p, *this, step, d_scores, [&] {
          add_products(h, weights, d_scores, kEarlySlices, kSlices);
          if (h + 1 < kHeads) start_scores(head + 1, scores, d_weights);
          commit_products();
        });
        if (kLooksAhead && h == kLookingHead) look_ahead();
        if (kSumsBiasEarly && h + 1 == kHeads) sum_bias_gradients(d_bias, buckets);
        await_products();
        if constexpr (kWeights) pin(weighted[h]);
        if constexpr (kGradients) pin(gradient[h]);
      }
      if (kKeepsFirst) release_streamed(head, 0);
      release_streamed(head, 1);
    }

    if constexpr (P == kGradQ && !kSumsBiasEarly) sum_bias_gradients(d_bias, buckets);
    if (!kLooksAhead) look_ahead();
  }

  // Passes over a step that only other members meet. Waiting for what it then releases
  // keeps this member from getting a lap ahead.
  DEVICE void skip() {
    if (has_bias_steps<S>(p)) w.bias_ring.await_full(taken.biases), w.bias_ring.release(taken.biases++);
    if (!kHoldsAny && first_step) w.own_ring.await_full(taken.own);
    UNROLL for (int second = 0; second < 2; second++) await_streamed(0, second), release_streamed(0, second);
    if (!kHoldsAll && !S::kIsSinglePass && now.last) w.own_ring.release(taken.own);
    dq.pass_over(*this);
    look_ahead();
  }

  DEVICE void run(const Step* step) {
    UNROLL for (int h = 0; h < kHeads; h++) {
      UNROLL for (int i = 0; i < S::kWidth / 2; i++) weighted[h][i] = gradient[h][i] = 0;
    }
    if (step->streams) {
      if constexpr (kHoldsAny) {
        w.own_ring.await_full(taken.own);
        own_first.hold(own(0, 0));
        if constexpr (kGradients) own_second.hold(own(0, 1));
        if (kHoldsAll) w.own_ring.release(taken.own);
      }
      now = {step, step->visibility[member], step->last};
      if (kBiasApart) asm volatile("" : "+f"(half_alpha));  // or each step would load it again
      for (first_step = true;; first_step = false, now = next) {
        S::kSkips && now.visibility == kHidden ? skip() : compute();
        taken.streamed += 2 * kHeads;
        if (now.last) break;
        w.step_ring.release(taken.steps++);
      }
      dq.finish(*this);
      step = now.step;
      taken.own += kHeads;
    }
    const Result to = this->leave(step);
    if constexpr (kWeights) store_result<S>(p, kOwnsKeys ? p.dv : p.out, to, weighted, p.scale);
    if constexpr (kGradients) store_result<S>(p, kOwnsKeys ? p.dk : p.dq, to, gradient, 0.5f * p.alpha * p.scale);
  }
};

template <class S>
DEVICE void multiply_jobs(const AttentionParams& p, Block<S>& block, uint32_t warpgroup) {
  if (S::kTakesTimes && p.bias.position) {
    block.load_tables(p.bias);
    if constexpr (S::kIsBackward) {
      int4* sums = reinterpret_cast<int4*>(block.sums(p.bias));
      for (int i = threadIdx.x; i < S::kMultiplying / 32 * sizeof(WarpSums) / sizeof(int4); i += S::kMultiplying) sums[i] = int4{};
    }
    sync_threads(1, S::kMultiplying);
  }
  for_each_job(block.workers, warpgroup, [&]<Pass P>(Member<S> member, const Step* step) {
    if constexpr (P == kForward && kOverlapsForward<S>) {
      ForwardJob<S>{{member}, p, block}.run(step);
    } else {
      Job<P, S>{member, p, block}.run(step);
    }
  });
  if (S::kIsBackward && S::kTakesTimes && p.bias.position) flush_bias_gradient<S::kMultiplying / 32>(p.bias, block.sums(p.bias));
}

#define HSTU_KERNEL(name, T, Way, Width, Heads) \
  ATTENTION_KERNEL(hstu_##name##_##Width##x##Heads, Block, multiply_jobs, Shape<T, Way, Width, Heads>)

#define HSTU_KERNELS(Width, Heads)                                 \
  HSTU_KERNEL(forward_bf16, bf16, kForwardOnly, Width, Heads)      \
  HSTU_KERNEL(backward_bf16, bf16, kBackward, Width, Heads)        \
  HSTU_KERNEL(forward_f16, __half, kForwardOnly, Width, Heads)     \
  HSTU_KERNEL(backward_f16, __half, kBackward, Width, Heads)

// HSTU attention over short sequences.
#include "hstu_scores.cuh"
#include "strip_bias.cuh"

// What both directions do before the activation, which takes half of Alpha × (score + bias).
template <class S, bool OwnsKeys>
struct Job : StripJob<S, StripTimes, OwnsKeys> {
  using Base = StripJob<S, StripTimes, OwnsKeys>;
  using Base::p, Base::own;

  StripBias<OwnsKeys> bias;
  const float half_alpha = p.alpha / 2;

  DEVICE Job(const AttentionParams& p, StripStage<S, StripTimes> (&stages)[2], BiasTables& tables) : Base{p, stages}, bias{p.bias, tables} {
    if (p.bias.position) tables.copy(p.bias);
  }

  // visit(offsets, first, second, other) gets what is added to every head's scaled scores.
  template <int Tensors, class Visit>
  DEVICE void walk(OwnStrip<S> (&owned)[Tensors], BiasTables& tables, bool split, Visit visit) {
    if (p.bias.position) tables.own[this->warp].copy(OwnsKeys ? p.bias.key_times : p.bias.query_times, own);
    auto copy_times = [&](StripTimes& to, const Strip& strip) {
      if (p.bias.position) to.copy(OwnsKeys ? p.bias.query_times : p.bias.key_times, strip);
    };
    Base::walk(owned, split, copy_times, [&](const Strip& other, SharedStrip<S> first, SharedStrip<S> second, const StripTimes& times) {
      StripScores offsets = {};
      if (p.bias.position) bias.build(offsets, tables.own[this->warp], times, this->distance(other), half_alpha);
      this->hide(offsets, other, kHiddenScore, false);  // padding is zeros, and so adds nothing
      visit(offsets, first, second, other);
    });
  }
};

template <class S>
DEVICE void forward(const AttentionParams& p) {
  __shared__ StripStage<S, StripTimes> stages[2];
  __shared__ BiasTables tables;
  await_previous_kernel();
  const bool split = p.splits > 1;
  Job<S, false> job(p, stages, tables);
  job.for_each(blockIdx.x, gridDim.x, split, [&] {
    OwnStrip<S> q[1];
    StripSums<S> out;
    job.walk(q, tables, split, [&](const StripScores& offsets, SharedStrip<S> k, SharedStrip<S> v, const Strip&) {
      UNROLL for (int head = 0; head < S::kHeads; head++) {
        StripScores scores;
        q[0].multiply(scores, k, head);
        UNROLL for (int i = 0; i < kStripValues; i++) scores[i] = Silu(fmaf(scores[i], job.half_alpha, offsets[i])).value();
        out.add(scores, v, head);
      }
    });
    if (split) {  // the first warp adds up the parts, which each warp leaves in its own room
      auto part = [&](int warp) { return reinterpret_cast<float*>(stages[1].strips[warp]) + threadIdx.x % 32; };
      UNROLL for (int i = 0; i < S::kCols / 2; i++) if (job.warp > 0) part(job.warp)[32 * i] = out.values[i];
      __syncthreads();
      if (job.warp == 0) {
        UNROLL for (int i = 0; i < S::kCols / 2; i++) out.values[i] += part(1)[32 * i] + (part(2)[32 * i] + part(3)[32 * i]);
      }
      __syncthreads();
      if (job.warp > 0) return;
    }
    out.store(p.out, job.own, job.head, p.scale, job.room(0, 0));
  });
  await_all_copies();  // of the tables, if there was no job
}

// With own and streamed each (Q, dOut) or (K, V), the scores are own₀·streamed₀ᵀ and the weights' gradients own₁·streamed₁ᵀ.
template <class S, bool OwnsKeys>
DEVICE void differentiate(const AttentionParams& p, StripStage<S, StripTimes> (&stages)[2], BiasTables& tables) {
  extern __shared__ __align__(16) uint8_t shared_memory[];
  auto& bias_sums = *reinterpret_cast<StripBiasSums(*)[kStripWarps]>(shared_memory);
  Job<S, OwnsKeys> job(p, stages, tables);
  const bool sums_bias = !OwnsKeys && p.bias.position;
  const float factor = job.half_alpha * p.scale;
  if (sums_bias) bias_sums[job.warp].clear();
  job.for_each(blockIdx.x / 2, gridDim.x / 2, false, [&] {
    OwnStrip<S> own[2];
    StripSums<S> gradient, weighted;
    job.walk(own, tables, false, [&](const StripScores& offsets, SharedStrip<S> first, SharedStrip<S> second, const Strip& other) {
      StripScores d_bias;
      UNROLL for (int head = 0; head < S::kHeads; head++) {
        StripScores scores, d_scores;
        own[0].multiply(scores, first, head);
        own[1].multiply(d_scores, second, head);
        if (OwnsKeys && S::kHeads > 1) __syncwarp();  // there are no registers to load further ahead
        UNROLL for (int i = 0; i < kStripValues; i++) {
          Silu silu(fmaf(scores[i], job.half_alpha, offsets[i]));
          scores[i] = silu.value(), d_scores[i] = silu.twice_gradient(d_scores[i]);
          d_bias[i] = head == 0 ? d_scores[i] : d_bias[i] + d_scores[i];
        }
        if (OwnsKeys) weighted.add(scores, second, head);
        gradient.add(d_scores, first, head);
      }
      if (sums_bias) bias_sums[job.warp].add(p.bias, d_bias, job.bias.buckets, job.distance(other), factor);
    });
    gradient.store(OwnsKeys ? p.dk : p.dq, job.own, job.head, factor, job.room(0, 0));
    if (OwnsKeys) weighted.store(p.dv, job.own, job.head, p.scale, job.room(0, 1));
  });
  await_all_copies();
  if (sums_bias) StripBiasSums::flush(bias_sums, p.bias, factor);
}

template <class S>
DEVICE void backward(const AttentionParams& p) {
  __shared__ StripStage<S, StripTimes> stages[2];
  __shared__ BiasTables tables;
  await_previous_kernel();
  blockIdx.x % 2 ? differentiate<S, false>(p, stages, tables) : differentiate<S, true>(p, stages, tables);
}

STRIP_KERNELS(hstu, AttentionParams, 5, 4, 32, 1)
STRIP_KERNELS(hstu, AttentionParams, 4, 3, 32, 2)
STRIP_KERNELS(hstu, AttentionParams, 5, 3, 64, 1)

// HSTU's forward pass where a job has one head, and registers for two tiles of scores.
#pragma once

#include "attention_forward.cuh"
#include "hstu_scores.cuh"

template <class S>
constexpr bool kOverlapsForward = HOPPER && (S::kFP8 || S::kWidth == 128);

template <class S>
struct ForwardJob : ForwardSteps<ForwardJob<S>, S> {
  using Steps = ForwardSteps<ForwardJob, S>;
  using Steps::w, Steps::taken, Steps::member, Steps::now, Steps::weights;

  const AttentionParams& p;
  Block<S>& block;
  float query_scales[2];

  // Whether the step's scores need more than their scales.
  DEVICE bool prepare() {
    if (has_bias_steps<S>(p)) w.bias_ring.await_full(taken.biases);
    return has_bias_steps<S>(p) || p.dense.values || now.visibility != kFull;
  }

  DEVICE void pass_over() {
    if (has_bias_steps<S>(p)) w.bias_ring.await_full(taken.biases), w.bias_ring.release(taken.biases++);
  }

  DEVICE void weigh(Scores& scores, bool finishes) {
    const float half_alpha = 0.5f * p.alpha;
    Buckets buckets = {};
    UNROLL for (int i = 0; i < kTileValues; i++) scores[i] *= S::kFP8 ? query_scales[i / 2 % 2] : half_alpha;
    if (finishes) add_bias_and_mask<false>(scores, buckets, p, block, *this, now, half_alpha, kHiddenScore);
    UNROLL for (float& score : scores) score = Silu(score).value();
  }

  DEVICE void hand_over(const Scores& scores) { pack_weights<typename S::Float>(weights, scores); }

  DEVICE void run(const Step* step) {
    if (S::kFP8 && step->streams) {
      UNROLL for (int r = 0; r < 2; r++) {
        query_scales[r] = 0.5f * p.alpha * p.q_scales.row(step->members[member].own.row_at(Fragment().row(2 * r)))[step->head];
      }
    }
    this->store(p, this->walk(step), p.scale);
  }
};

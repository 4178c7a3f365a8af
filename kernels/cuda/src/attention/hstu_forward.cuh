// HSTU's forward pass where a job has one head, and registers for two tiles of scores.
#pragma once

#include "attention_forward.cuh"
#include "hstu_scores.cuh"
#include "staged_output.cuh"

template <class S>
constexpr bool kOverlapsForward = HOPPER && (S::kFP8 || S::kWidth == 128 || S::kIsPlain);

template <class S>
struct ForwardJob : ForwardSteps<ForwardJob<S>, S> {
  using Steps = ForwardSteps<ForwardJob, S>;
  using Steps::w, Steps::taken, Steps::member, Steps::now, Steps::weights, Steps::kStepValues, Steps::tile_of;
  using StepScores = typename Steps::StepScores;

  const AttentionParams& p;
  Block<S>& block;
  float query_scales[2];

  // Whether the step's scores need more than their scales.
  DEVICE bool prepare() {
    if (has_bias_steps<S>(p)) w.bias_ring.await_full(taken.biases);
    return !S::kIsPlain && (p.bias.position || p.dense.values) || now.visibility != kFull;
  }

  DEVICE void pass_over() {
    if (has_bias_steps<S>(p)) w.bias_ring.await_full(taken.biases), w.bias_ring.release(taken.biases++);
  }

  DEVICE void weigh(StepScores& scores, bool finishes, bool) {
    const float half_alpha = 0.5f * p.alpha;
    auto scaled = [&](int i) {
      if constexpr (S::kFP8) {
        const float* keys = w.biases[taken.biases % S::kBiasStages][i / kTileValues].key_scales + 2 * (threadIdx.x % 4);
        float2 pair = *reinterpret_cast<const float2*>(keys + i % kTileValues / 4 * 8);
        return scores[i] * (i % 2 ? pair.y : pair.x) * (half_alpha * query_scales[i / 2 % 2]);
      } else {
        return scores[i] * half_alpha;
      }
    };
    if (finishes) {
      Buckets buckets;
      pin(scores);  // or the compiler would scale ahead of both branches
      UNROLL for (int i = 0; i < kStepValues; i++) scores[i] = scaled(i);
      UNROLL for (int t = 0; t < S::kSpan; t++) add_bias_and_mask<false>(tile_of(scores, t), buckets, p, block, *this, now, half_alpha, kHiddenScore, t);
      UNROLL for (float& score : scores) score = Silu(score).value();
    } else {  // the scaling hides between the tanh instructions, which take 8 cycles each
      UNROLL for (int i = 0; i < kStepValues; i++) scores[i] = Silu(scaled(i)).value();
    }
    pin(scores);
  }

  DEVICE void hand_over(StepScores& scores) {
    UNROLL for (int t = 0; t < S::kSpan; t++) pack_weights<typename S::Float>(weights[t], tile_of(scores, t));
    if (has_bias_steps<S>(p)) w.bias_ring.release(taken.biases++);
  }

  DEVICE void run(const Step* step) {
    if (S::kFP8 && step->streams) {
      UNROLL for (int r = 0; r < 2; r++) {
        query_scales[r] = p.q_scales.row(step->members[member].own.row_at(Fragment().row(2 * r)))[step->head];
      }
    }
    store_output<S>(p, *this, this->walk(step), this->out, p.scale);
  }
};

// Softmax attention's backward pass. With own and streamed each (Q, dOut) or (K, V), a step computes:
//
//   weights = exp(own₀·streamed₀ᵀ − the query's log sum)
//   d_scores = weights ∘ (own₁·streamed₁ᵀ − the query's Out·dOut)
//   weighted += weights·streamed₁     (dV)
//   gradient += d_scores·streamed₀    (dQ or dK)
#pragma once

#include "attention_worker.cuh"
#include "exact_sum.cuh"
#include "query_gradient.cuh"
#include "softmax_scores.cuh"

template <Pass P, class S>
struct BackwardJob : Member<S> {
  USING_MEMBER(S);
  using T = typename S::Float;
  static constexpr bool kOwnsKeys = owns_keys(P), kWeights = sums_weights(P), kGradients = sums_score_gradients(P);
  static constexpr bool kKeepsFirst = kWeights && kGradients;
  static constexpr bool kLooksAhead = S::kLooksAhead;
  // At width 64, ptxas 12.9 packs d_scores into the registers that would hold dOut.
  static constexpr bool kHoldsBoth = HOPPER && S::kWidth == 32, kHoldsFirst = kHoldsBoth || HOPPER && S::kWidth == 128 && P == kGradQ;

  static constexpr bool kReadsOwn = !kHoldsBoth && !S::kIsSinglePass;  // until the last step's scores, and no longer

  const SoftmaxParams& p;
  QueryGradient<S> dq;
  OwnTile<S, kHoldsFirst ? S::kKeyBytes / 32 : 0> own_first;
  OwnTile<S, kHoldsBoth ? S::kKeyBytes / 32 : 0> own_second;
  Ahead now, next;
  float own_facts[kFacts][2];  // where the job owns queries
  float weighted[1][S::kWidth / 2], gradient[1][S::kWidth / 2];

  // Of the queries of values i and i + 1, for an even i.
  DEVICE float2 facts(QueryFact fact, int i, const Fragment& at) const {
    if constexpr (!kOwnsKeys) return make_float2(own_facts[fact][i / 2 % 2], own_facts[fact][i / 2 % 2]);
    return *reinterpret_cast<const float2*>(w.biases[taken.biases % S::kBiasStages]->facts[fact] + at.col(i));
  }

  DEVICE void await_operands(int steps_ahead) {
    if (kOwnsKeys) w.bias_ring.await_full(taken.biases);
    await_streamed(steps_ahead, 0);
    if (HOPPER) await_streamed(steps_ahead, 1);
  }

  DEVICE void look_ahead() {
    if (now.last) return;
    await_operands(1);
    next = next_step(HOPPER);
  }

  DEVICE void start_products(float (&scores)[kTileValues], float (&d_weights)[kTileValues]) {
    if constexpr (HOPPER) {
      begin_products();
      own_first.multiply(scores, own(0, 0), streamed(0, kGradients));
      commit_products();
      if constexpr (kGradients) own_second.multiply(d_weights, own(0, 1), streamed(0, 0)), commit_products();
    } else {  // the ring may have a single stage
      UNROLL for (int i = 0; i < kTileValues; i++) scores[i] = d_weights[i] = 0;
      kGradients ? own_second.multiply(d_weights, own(0, 1), streamed(0, 0)) : own_first.multiply(scores, own(0, 0), streamed(0, 0));
      if (!kKeepsFirst) release_streamed(0, 0);
      await_streamed(0, 1);
      if (kGradients) own_first.multiply(scores, own(0, 0), streamed(0, 1));
    }
  }

  // Turns the scores into weights, in place.
  DEVICE void weigh(float (&scores)[kTileValues]) {
    await_products<kGradients>();
    pin(scores);
    if (now.visibility != kFull) {
      finish_scores<kOwnsKeys, S>(scores, p, *this, *now.step);
      if constexpr (S::kIsSinglePass) {  // a key that is padding could have an infinite weight, which dQ would multiply by 0
        int pad = now.step->members[member].own.pad - Fragment().row(0);
        replace_marked(scores, (pad > 0 ? 0x33333333 : 0) | (pad > 8 ? 0xCCCCCCCC : 0), -INFINITY);
      }
      if (p.scales_early) {  // beside a huge bias, the log sum's rounding could make a weight infinite
        Fragment at;
        UNROLL for (int i = 0; i < kTileValues; i += 2) {
          float2 log_sums = facts(kLogSum, i, at);
          scores[i] = fminf(scores[i], log_sums.x), scores[i + 1] = fminf(scores[i + 1], log_sums.y);
        }
      }
    }
    Fragment at;
    UNROLL for (int i = 0; i < kTileValues; i += 2) {
      float2 log_sums = facts(kLogSum, i, at);
      scores[i] = fast_exp2(fmaf(scores[i], p.factor, -log_sums.x)), scores[i + 1] = fast_exp2(fmaf(scores[i + 1], p.factor, -log_sums.y));
    }
  }

  DEVICE uint32_t dropped() const {
    Fragment at;
    int key = kOwnsKeys ? now.step->members[member].own.position + at.row(0) : now.step->streamed.position + at.col(0);
    return mark_dropped(p.dropout, [&](int first, int i) {
      float2 seeds = facts(kDropoutSeed, kOwnsKeys ? first : i, at);
      return draw(__float_as_uint(i % 2 ? seeds.y : seeds.x), key + (kOwnsKeys ? i / 2 * 8 : 2 * first + i % 2));
    });
  }

  // Turns d_weights into d_scores, in place. Both still lack dropout's scale, by which the dots were divided.
  DEVICE void differentiate(const float (&weights)[kTileValues], float (&d_weights)[kTileValues]) {
    Fragment at;
    UNROLL for (int i = 0; i < kTileValues; i += 2) {
      float2 dots = facts(kOutDotGradient, i, at);
      d_weights[i] = weights[i] * (d_weights[i] - dots.x), d_weights[i + 1] = weights[i + 1] * (d_weights[i + 1] - dots.y);
    }
  }

  DEVICE void add_bias_gradient(float (&d_scores)[kTileValues]) {
    BroadcastWalk<false> walk(p, p.d_bias, *now.step, now.step->members[member].own);
    for_each_part<4>(d_scores, [&](float (&part)[4]) {
      UNROLL for (int i = 0; i < 4; i++) {
        if (!walk.has(i) || part[i] == 0) continue;
        if (!p.exact_sums) {
          atomicAdd(static_cast<float*>(p.d_bias.data) + walk.index(i), part[i] * p.scale);
        } else if (uint64_t index = walk.index(i) - p.exact_first; index < p.exact_count) {
          add_exactly(p.exact_sums + index * kLimbs, part[i] * p.scale);
        }
      }
      walk.advance();
    });
  }

  DEVICE void compute() {
    float scores[kTileValues], d_weights[kTileValues];
    start_products(scores, d_weights);
    weigh(scores);
    pin(scores);
    uint32_t marks = p.dropout.random.keys ? dropped() : 0;  // the branch also keeps the exponentials ahead of the wait
    await_products();
    if constexpr (kGradients) pin(d_weights);
    if (HOPPER && !kKeepsFirst) release_streamed(0, 0);
    if (kReadsOwn && now.last) w.own_ring.release(taken.own);

    if (kGradients && p.dropout.random.keys) replace_marked(d_weights, marks, 0);
    if constexpr (kGradients) differentiate(scores, d_weights);
    if (P == kGradQ && p.d_bias.data) add_bias_gradient(d_weights);
    Weights weights, d_scores;
    if constexpr (kWeights) pack_weights<T>(weights, scores);
    if constexpr (kGradients) pack_weights<T>(d_scores, d_weights);
    if (kOwnsKeys) w.bias_ring.release(taken.biases++);
    if (kWeights && p.dropout.random.keys) zero_marked(weights, marks);

    dq.beside(p, *this, *now.step, d_scores, [&] {
      if constexpr (kWeights) accumulate<S>(weighted[0], weights, streamed(0, !kGradients));
      if constexpr (kGradients) accumulate<S>(gradient[0], d_scores, streamed(0, 1));
      commit_products();
    });
    if (kLooksAhead) look_ahead();
    await_products();
    if constexpr (kWeights) pin(weighted[0]);
    if constexpr (kGradients) pin(gradient[0]);
    if (kKeepsFirst) release_streamed(0, 0);
    release_streamed(0, 1);
    if (!kLooksAhead) look_ahead();
  }

  // Passes over a step that only other members meet.
  DEVICE void skip() {
    if (kOwnsKeys) w.bias_ring.release(taken.biases++);
    release_streamed(0, 0), release_streamed(0, 1);
    if (kReadsOwn && now.last) w.own_ring.release(taken.own);
    dq.pass_over(*this);
    look_ahead();
  }

  DEVICE void run(const Step* step) {
    UNROLL for (int i = 0; i < S::kWidth / 2; i++) weighted[0][i] = gradient[0][i] = 0;
    now = {step, step->visibility[member], step->last};
    if (step->streams) {
      if constexpr (!kOwnsKeys) {
        UNROLL for (int i = 0; i < 2 * kFacts; i++) {
          own_facts[i / 2][i % 2] = p.query_facts.row(i / 2 * p.heads + step->head)[step->members[member].own.row_at(Fragment().row(i % 2 * 2))];
        }
      }
      w.own_ring.await_full(taken.own);
      own_first.hold(own(0, 0));
      own_second.hold(own(0, 1));
      if (kHoldsBoth && !S::kIsSinglePass) w.own_ring.release(taken.own);
      for (await_operands(0);; now = next) {
        S::kSkips && now.visibility == kHidden ? skip() : compute();
        taken.streamed += 2;
        if (now.last) break;
        w.step_ring.release(taken.steps++);
      }
      dq.finish(*this);
      taken.own++;
    }
    Result to = this->leave(now.step);
    if (kOwnsKeys) to.head = uint32_t(to.head) / p.group;
    if constexpr (kWeights) store_result<S>(p, p.dv, to, weighted, p.scale);
    if constexpr (kGradients) store_result<S>(p, kOwnsKeys ? p.dk : p.dq, to, gradient, p.alpha * p.scale);
  }
};

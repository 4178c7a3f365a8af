// Softmax attention over short sequences. Nothing is shared among heads, so a job has one.
#include "softmax_scores.cuh"
#include "strips.cuh"

struct alignas(8) StripFacts {
  float facts[kFacts][kStripRows];
};

template <class S>
DEVICE void forward(const SoftmaxParams& p) {
  __shared__ StripStage<S, StripFacts> stages[2];
  await_previous_kernel();
  StripJob<S, StripFacts, false> job{p, stages};
  job.for_each(blockIdx.x, gridDim.x, false, [&] {
    StripPlace at;
    const bool drops = p.dropout.random.keys;
    uint32_t seeds[2] = {};
    UNROLL for (int r = 0; r < 2; r++) if (drops && at.row(2 * r) < job.own.rows) seeds[r] = dropout_seed(p.dropout, job.own.row + at.row(2 * r), job.head);
    OwnStrip<S> q[1];
    StripSums<S> out;
    float largest[2] = {-FLT_MAX, -FLT_MAX}, sums[2] = {};  // exponents of 2, and each lane's share of a row's sum
    job.walk(q, false, [](StripFacts&, const Strip&) {}, [&](const Strip& keys, SharedStrip<S> k, SharedStrip<S> v, const StripFacts&) {
      StripScores scores;
      q[0].multiply(scores, k, 0);
      job.hide(scores, keys, -INFINITY, true);
      float shrink[2];
      UNROLL for (int r = 0; r < 2; r++) {
        float most = fmaxf(fmaxf(scores[2 * r], scores[2 * r + 1]), fmaxf(scores[2 * r + 4], scores[2 * r + 5]));
        UNROLL for (int bit = 1; bit < 4; bit *= 2) most = fmaxf(most, __shfl_xor_sync(kAllLanes, most, bit));
        most = fmaxf(most * p.factor, largest[r]);
        shrink[r] = fast_exp2(largest[r] - most), largest[r] = most, sums[r] *= shrink[r];
      }
      UNROLL for (int i = 0; i < kStripValues; i++) {
        scores[i] = fast_exp2(fmaf(scores[i], p.factor, -largest[i / 2 % 2]));
        sums[i / 2 % 2] += scores[i];
      }
      if (drops) {
        UNROLL for (int i = 0; i < kStripValues; i++) if (draw(seeds[i / 2 % 2], keys.position + at.col(i)) < p.dropout.threshold) scores[i] = 0;
      }
      UNROLL for (int i = 0; i < S::kCols / 2; i++) out.values[i] *= shrink[i / 2 % 2];
      out.add(scores, v, 0);
    });
    float inverses[2];
    UNROLL for (int r = 0; r < 2; r++) {
      UNROLL for (int bit = 1; bit < 4; bit *= 2) sums[r] += __shfl_xor_sync(kAllLanes, sums[r], bit);
      inverses[r] = sums[r] == 0 ? 0 : __fdividef(1, sums[r]);
      if (p.log_sums && at.lane % 4 == 0 && at.row(2 * r) < job.own.rows) {
        p.log_sums.row(job.head)[job.own.row + at.row(2 * r)] = fmaf(largest[r], kLn2, __logf(sums[r]));
      }
    }
    UNROLL for (int i = 0; i < S::kCols / 2; i++) out.values[i] *= inverses[i / 2 % 2];
    out.store(p.out, job.own, job.head, p.scale, job.room(0, 0));
  });
}

// The equations are those of softmax_backward.cuh.
template <class S, bool OwnsKeys>
DEVICE void differentiate(const SoftmaxParams& p, StripStage<S, StripFacts> (&stages)[2]) {
  StripJob<S, StripFacts, OwnsKeys> job{p, stages};
  job.for_each(blockIdx.x / 2, gridDim.x / 2, false, [&] {
    StripPlace at;
    const bool drops = p.dropout.random.keys;
    auto facts_of = [&](int fact, const Strip& queries) { return p.query_facts.row(fact * p.heads + job.head) + queries.row; };
    float own_facts[kFacts][2] = {};
    UNROLL for (int i = 0; i < 2 * kFacts; i++) {
      int fact = i / 2, row = at.row(i % 2 * 2);
      if (!OwnsKeys && row < job.own.rows && (drops || fact != kDropoutSeed)) own_facts[fact][i % 2] = facts_of(fact, job.own)[row];
    }
    auto copy_facts = [&](StripFacts& to, const Strip& queries) {
      UNROLL for (int fact = 0; fact < kFacts; fact++) {
        if (OwnsKeys && at.lane < kStripRows && (drops || fact != kDropoutSeed)) {
          copy_async(to.facts[fact] + at.lane, facts_of(fact, queries) + min(int(at.lane), int(queries.rows) - 1));
        }
      }
    };
    OwnStrip<S> own[2];
    StripSums<S> gradient, weighted;
    job.walk(own, false, copy_facts, [&](const Strip& other, SharedStrip<S> first, SharedStrip<S> second, const StripFacts& streamed) {
      auto fact = [&](QueryFact which, int i) { return OwnsKeys ? streamed.facts[which][at.col(i)] : own_facts[which][i / 2 % 2]; };
      StripScores weights, d_scores;
      own[0].multiply(weights, first, 0);
      own[1].multiply(d_scores, second, 0);
      job.hide(weights, other, -INFINITY, true);
      uint32_t dropped = 0;
      if (drops) {
        UNROLL for (int i = 0; i < kStripValues; i++) {
          int key = OwnsKeys ? job.own.position + at.row(i) : other.position + at.col(i);
          if (draw(__float_as_uint(fact(kDropoutSeed, i)), key) < p.dropout.threshold) dropped |= 1 << i, d_scores[i] = 0;
        }
      }
      UNROLL for (int i = 0; i < kStripValues; i++) {
        weights[i] = fast_exp2(fmaf(weights[i], p.factor, -fact(kLogSum, i)));
        d_scores[i] = weights[i] * (d_scores[i] - fact(kOutDotGradient, i));
      }
      if (OwnsKeys && drops) {
        UNROLL for (int i = 0; i < kStripValues; i++) if (dropped >> i & 1) weights[i] = 0;
      }
      if (OwnsKeys) weighted.add(weights, second, 0);
      gradient.add(d_scores, first, 0);
    });
    gradient.store(OwnsKeys ? p.dk : p.dq, job.own, job.head, p.alpha * p.scale, job.room(0, 0));
    if (OwnsKeys) weighted.store(p.dv, job.own, job.head, p.scale, job.room(0, 1));
  });
}

template <class S>
DEVICE void backward(const SoftmaxParams& p) {
  __shared__ StripStage<S, StripFacts> stages[2];
  await_previous_kernel();
  blockIdx.x % 2 ? differentiate<S, false>(p, stages) : differentiate<S, true>(p, stages);
}

STRIP_KERNELS(sdpa, SoftmaxParams, 6, 4, 32, 1)
STRIP_KERNELS(sdpa, SoftmaxParams, 4, 3, 64, 1)

// Softmax attention's forward pass. Each row keeps a reference near its largest exponent so far,
// the sum of its weights 2^(exponent − reference), and the sum of the values so weighted.
#pragma once

#include "attention_forward.cuh"
#include "softmax_scores.cuh"
#include "staged_output.cuh"

// A reference stays until an exponent passes it by this much, so most steps rescale nothing
// and exchange nothing between lanes. Weights up to 2¹² fit f16.
constexpr float kReferenceSlack = 8, kLargestGain = 256 * kTileValues / 2;

template <class S>
struct ForwardJob : ForwardSteps<ForwardJob<S>, S> {
  using Steps = ForwardSteps<ForwardJob, S>;
  using Steps::member, Steps::now, Steps::out, Steps::weights, Steps::kStepValues, Steps::tile_of;
  using StepScores = typename Steps::StepScores;
  using T = typename S::Float;

  const SoftmaxParams& p;
  uint32_t seed;                 // of this thread's upper row in an even lane, and else of its lower
  float references[2], sums[2];  // of this thread's two rows; a sum covers only its own columns
  float corrections[2];          // that `out` still needs, if `corrects`
  bool corrects;

  static DEVICE int row_of(int i) { return i / 2 % 2; }

  DEVICE bool drops() const { return !S::kIsPlain && p.dropout.random.keys; }

  DEVICE void raise_references(StepScores& scores) {
    float largest[2];
    UNROLL for (int r = 0; r < 2; r++) {
      float even = scores[2 * r], odd = scores[2 * r + 1];
      UNROLL for (int i = 4 + 2 * r; i < kStepValues; i += 4) even = fmaxf(even, scores[i]), odd = fmaxf(odd, scores[i + 1]);
      largest[r] = fmaxf(even, odd) * p.factor;
    }
    corrects = __any_sync(kAllLanes, largest[0] > references[0] + kReferenceSlack || largest[1] > references[1] + kReferenceSlack);
    if (!corrects) return;
    UNROLL for (int r = 0; r < 2; r++) {
      float raised = fmaxf(largest[r], references[r]);
      UNROLL for (int bit = 1; bit < 4; bit *= 2) raised = fmaxf(raised, __shfl_xor_sync(kAllLanes, raised, bit));
      corrections[r] = fast_exp2(references[r] - raised);
      references[r] = raised, sums[r] *= corrections[r];
    }
  }

  DEVICE bool prepare() const { return now.visibility != kFull; }
  DEVICE void pass_over() const {}

  DEVICE void exponentiate(StepScores& scores, StepScores& powers, float (&totals)[2]) const {
    totals[0] = sums[0], totals[1] = sums[1];
    UNROLL for (int i = 0; i < kStepValues; i++) {
      powers[i] = fast_exp2(fmaf(scores[i], p.factor, -references[row_of(i)]));
      totals[row_of(i)] += powers[i];
    }
  }

  DEVICE void weigh(StepScores& scores, bool finishes, bool first) {
    StepScores powers;
    float totals[2];
    // The references nearly always hold. Where there are registers to try that first, the sums tell, and no maximum is taken.
    corrects = first || finishes || S::kWidth > 64 || S::kSpan > 1;
    if (!corrects) {
      exponentiate(scores, powers, totals);
      corrects = __any_sync(kAllLanes, fmaxf(totals[0] - sums[0], totals[1] - sums[1]) > kLargestGain);
    }
    if (corrects) {
      if (finishes) {
        UNROLL for (int t = 0; t < S::kSpan; t++) {
          if (this->visibility_of(t) != kFull) finish_scores<false, S>(tile_of(scores, t), p, *this, now.step[t]);
        }
      }
      raise_references(scores);
      exponentiate(scores, powers, totals);
    }
    UNROLL for (int i = 0; i < kStepValues; i++) scores[i] = powers[i];
    sums[0] = totals[0], sums[1] = totals[1];
    pin(sums);
  }

  DEVICE void hand_over(StepScores& scores) {
    if (corrects) {
      UNROLL for (int i = 0; i < S::kWidth / 2; i++) out[0][i] *= corrections[row_of(i)];
    }
    UNROLL for (int t = 0; t < S::kSpan; t++) pack_weights<T>(weights[t], tile_of(scores, t));
    if (drops()) {
      uint32_t seeds[] = {__shfl_sync(kAllLanes, seed, 0, 2), __shfl_sync(kAllLanes, seed, 1, 2)};
      UNROLL for (int t = 0; t < S::kSpan; t++) {
        int key = now.step[t].streamed.position + Fragment().col(0);
        zero_marked(weights[t], mark_dropped(p.dropout, [&](int first, int i) { return draw(seeds[i / 2], key + 2 * first + i % 2); }));
      }
    }
  }

  DEVICE void run(const Step* step) {
    UNROLL for (int r = 0; r < 2; r++) references[r] = -FLT_MAX, sums[r] = 0;
    if (drops() && step->streams) {
      seed = dropout_seed(p.dropout, step->members[member].own.row_at(Fragment().row(threadIdx.x % 2 * 2)), step->head);
    }
    Result to = this->walk(step);

    Fragment at;
    float factors[2];
    UNROLL for (int r = 0; r < 2; r++) {
      UNROLL for (int bit = 1; bit < 4; bit *= 2) sums[r] += __shfl_xor_sync(kAllLanes, sums[r], bit);
      factors[r] = sums[r] == 0 ? 0 : __fdividef(p.scale, sums[r]);
      if (p.log_sums && at.lane % 4 == 0 && at.row(2 * r) >= to.pad) {
        p.log_sums.row(to.split * p.heads + to.head)[to.row - to.pad + at.row(2 * r)] = (references[r] + __log2f(sums[r])) * kLn2;
      }
    }
    UNROLL for (int i = 0; i < S::kWidth / 2; i++) out[0][i] *= factors[row_of(i)];
    store_output<S>(p, *this, to, out, 1);
  }
};

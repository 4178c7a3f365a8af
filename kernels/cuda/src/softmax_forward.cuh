// Softmax attention's forward pass. Each row keeps a reference near its largest exponent so far,
// the sum of its weights 2^(exponent − reference), and the sum of the values so weighted.
//
// On Hopper one tile's weights are computed while the tile before is multiplied by its values.
#pragma once

#include "attention_worker.cuh"
#include "softmax_scores.cuh"

// A reference stays until an exponent passes it by this much, so most steps rescale nothing
// and exchange nothing between lanes. Weights up to 2⁸ fit f16.
constexpr float kReferenceSlack = 8;

template <class S>
struct ForwardJob : Member<S> {
  USING_MEMBER(S);
  using T = typename S::Float;
  using Scores = float[kTileValues];
  static constexpr bool kHolds = S::kWidth <= (HOPPER ? 128 : 64);
  static constexpr bool kLooksAhead = S::kLooksAhead;
  static constexpr int kKeys = 0, kValues = 1, kStepBefore = -1;

  const SoftmaxParams& p;
  OwnTile<S, kHolds ? S::kKeyBytes / 32 : 0> queries;
  Ahead now, next;
  uint32_t seeds[2];
  float references[2], sums[2];  // of this thread's two rows; a sum covers only its own columns
  float corrections[2];          // that `out` still needs, if `corrects`
  bool corrects;
  float out[S::kWidth / 2];
  Weights weights;

  static DEVICE int row_of(int i) { return i / 2 % 2; }

  // Passes the barriers that the next products need.
  DEVICE void look_ahead() {
    await_streamed(0, kValues);
    if (now.last) return;
    next = await_step(taken.steps + 1);
    if (kLooksAhead) await_streamed(1, kKeys);
  }

  // Leaves the step's tiles behind, though its values may not be released yet. False after the last step.
  DEVICE bool advance() {
    taken.streamed += 2;
    if (now.last) return false;
    w.step_ring.release(taken.steps++);
    now = next;
    return true;
  }

  DEVICE void start_scores(Scores& scores) {
    if (!HOPPER) {
      UNROLL for (float& score : scores) score = 0;
    }
    queries.multiply(scores, own(0, 0), streamed(0, kKeys));
    commit_products();
  }

  DEVICE void release_keys() {
    release_streamed(0, kKeys);
    if (!kHolds && now.last) w.own_ring.release(taken.own);
  }

  DEVICE void raise_references(const Scores& scores) {
    float largest[2];
    UNROLL for (int r = 0; r < 2; r++) {
      float even = scores[2 * r], odd = scores[2 * r + 1];
      UNROLL for (int i = 4 + 2 * r; i < kTileValues; i += 4) even = fmaxf(even, scores[i]), odd = fmaxf(odd, scores[i + 1]);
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

  // Turns the scores into weights, in place.
  template <int Pending>
  DEVICE void weigh(Scores& scores) {
    bool finishes = needs_finishing(p, now);
    await_products<Pending>();
    pin(scores);
    release_keys();
    if (finishes) finish_scores<false, T>(scores, p, *now.step, now.step->members[member].own, now.visibility);
    raise_references(scores);
    UNROLL for (int i = 0; i < kTileValues; i++) {
      scores[i] = fast_exp2(fmaf(scores[i], p.factor, -references[row_of(i)]));
      sums[row_of(i)] += scores[i];
    }
    pin(scores), pin(sums);
    look_ahead();  // whose branches also keep the exponentials ahead of the wait for the values' product
  }

  DEVICE void hand_over(const Scores& scores) {
    if (corrects) {
      UNROLL for (int i = 0; i < S::kWidth / 2; i++) out[i] *= corrections[row_of(i)];
    }
    pack_weights<T>(weights, scores);
    if (p.dropout.random.keys) {
      int key = now.step->streamed.position + Fragment().col(0);
      zero_marked(weights, mark_dropped(p.dropout, [&](int first, int i) { return draw(seeds[i / 2], key + 2 * first + i % 2); }));
    }
  }

  DEVICE void start_values() {
    accumulate<S>(out, weights, streamed(kStepBefore, kValues));
    commit_products();
  }

  DEVICE void end_values() {
    await_products();
    pin(out);
    release_streamed(kStepBefore, kValues);
  }

  // Computes steps until one is hidden from this member. False if the job has ended.
  DEVICE bool compute_stretch() {
    Scores scores;
    await_streamed(0, kKeys);
    begin_products();
    start_scores(scores);
    weigh<0>(scores);
    hand_over(scores);
    bool more;
    while ((more = advance()) && HOPPER && (S::kMembers == 1 || now.visibility != kHidden)) {
      Scores scores;
      if (!kLooksAhead) await_streamed(0, kKeys);
      begin_products();
      start_scores(scores);
      start_values();
      weigh<1>(scores);
      end_values();
      hand_over(scores);
    }
    begin_products();
    start_values();
    end_values();
    return more;
  }

  // Passes over a step that only the other member meets.
  DEVICE bool skip() {
    await_streamed(0, kKeys), release_keys();
    look_ahead(), release_streamed(0, kValues);
    return advance();
  }

  DEVICE void run(const Step* step) {
    UNROLL for (float& value : out) value = 0;
    UNROLL for (int r = 0; r < 2; r++) references[r] = -FLT_MAX, sums[r] = 0;
    now = {step, step->members[member].visibility, step->last};
    if (step->streams) {
      if (p.dropout.random.keys) {
        UNROLL for (int r = 0; r < 2; r++) seeds[r] = dropout_seed(p.dropout, step->members[member].own.row_at(Fragment().row(2 * r)), step->head);
      }
      w.own_ring.await_full(taken.own);
      queries.hold(own(0, 0));
      if (kHolds) w.own_ring.release(taken.own);
      while (S::kMembers > 1 && now.visibility == kHidden ? skip() : compute_stretch()) {}
      taken.own++;
    }
    const int row = now.step->members[member].own.row, pad = now.step->members[member].own.pad, head = now.step->head, split = now.step->split;
    w.step_ring.release(taken.steps++);
    store(row, pad, head, split);
  }

  DEVICE void store(int row, int pad, int head, int split) {
    Fragment at;
    float normalised[1][S::kWidth / 2], factors[2];
    UNROLL for (int r = 0; r < 2; r++) {
      UNROLL for (int bit = 1; bit < 4; bit *= 2) sums[r] += __shfl_xor_sync(kAllLanes, sums[r], bit);
      factors[r] = sums[r] == 0 ? 0 : __fdividef(p.scale, sums[r]);
      if (p.log_sums && at.lane % 4 == 0 && at.row(2 * r) >= pad) {
        p.log_sums.row(split * p.heads + head)[row - pad + at.row(2 * r)] = (references[r] + __log2f(sums[r])) * kLn2;
      }
    }
    UNROLL for (int i = 0; i < S::kWidth / 2; i++) normalised[0][i] = out[i] * factors[row_of(i)];
    if (p.splits > 1) return store_partial_head(p, row, pad, head, split, normalised[0]);
    store_heads<S>(p.out, row, pad, head, normalised, 1);
  }
};

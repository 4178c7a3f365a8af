// The forward pass of one head. On Hopper a step's scores become weights while the step before is
// multiplied by its values, so the tensor cores never wait for this warpgroup's arithmetic.
//
// Policy, the derived class, has:
//   prepare()                    what it wants to know of the step, fetched while the scores are multiplied
//   weigh(scores, that, first)   turns them into weights in place, and pins that work; `out` is not to be touched
//   hand_over(scores)            fills `weights`, and may change `out`
//   pass_over()                  releases whatever else came with a step that is hidden from this member
#pragma once

#include "attention_products.cuh"
#include "attention_worker.cuh"

template <class Policy, class S>
struct ForwardSteps : Member<S> {
  USING_MEMBER(S);
  static constexpr bool kHolds = S::kWidth <= (HOPPER ? 128 : 64) && !(S::kWidth == 64 && S::kMembers == 3);  // where there are registers
  static constexpr int kKeys = 0, kValues = 1, kStepBefore = -1;

  static constexpr int kStepValues = S::kSpan * kTileValues;
  using StepScores = float[kStepValues];

  static DEVICE Scores& tile_of(StepScores& scores, int tile) { return reinterpret_cast<Scores*>(scores)[tile]; }

  OwnTile<S, kHolds ? S::kKeyBytes / 32 : 0> queries;
  Ahead now, next;
  float out[1][S::kWidth / 2];
  Weights weights[S::kSpan];

  // Of one tile of a step that is not wholly visible.
  DEVICE int visibility_of(int tile) const { return S::kSpan == 1 ? kPartial : now.step[tile].tile_visibility[member]; }

  DEVICE Policy& policy() { return static_cast<Policy&>(*this); }

  // Passes the barriers that the next products need.
  DEVICE void look_ahead() {
    await_streamed(0, kValues);
    if (now.last) return;
    if (S::kLooksAhead) await_streamed(1, kKeys);
    next = next_step(S::kLooksAhead);
  }

  // Leaves the step's tiles behind, though its values may not be released yet. False after the last step.
  DEVICE bool advance() {
    taken.streamed += 2;
    if (now.last) return false;
    w.step_ring.release(taken.steps++);
    now = next;
    return true;
  }

  DEVICE void start_scores(StepScores& scores) {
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

  template <int Pending>
  DEVICE void end_scores(StepScores& scores) {
    auto prepared = policy().prepare();
    await_products<Pending>();
    pin(scores);
    release_keys();
    policy().weigh(scores, prepared, Pending == 0);
    look_ahead();  // whose branches also keep the weighing ahead of the wait for the values' product
  }

  DEVICE void start_values() {
    UNROLL for (int t = 0; t < S::kSpan; t++) accumulate<S>(out[0], weights[t], streamed(kStepBefore, kValues), t);
    commit_products();
  }

  DEVICE void end_values() {
    await_products();
    pin(out[0]);
    release_streamed(kStepBefore, kValues);
  }

  // Computes steps until one is hidden from this member. False if the job has ended.
  DEVICE bool compute_stretch() {
    StepScores first;
    await_streamed(0, kKeys);
    begin_products();
    start_scores(first);
    end_scores<0>(first);
    policy().hand_over(first);
    bool more;
    while ((more = advance()) && HOPPER && (S::kMembers == 1 || now.visibility != kHidden)) {
      StepScores scores;
      if (!S::kLooksAhead) await_streamed(0, kKeys);
      begin_products();
      start_scores(scores);
      start_values();
      end_scores<1>(scores);
      end_values();
      policy().hand_over(scores);
    }
    begin_products();
    start_values();
    end_values();
    return more;
  }

  DEVICE bool skip() {
    policy().pass_over();
    await_streamed(0, kKeys), release_keys();
    look_ahead(), release_streamed(0, kValues);
    return advance();
  }

  // Sums `out` over a job's steps.
  DEVICE Result walk(const Step* step) {
    UNROLL for (float& value : out[0]) value = 0;
    now = {step, step->visibility[member], step->last};
    if (step->streams) {
      w.own_ring.await_full(taken.own);
      queries.hold(own(0, 0));
      if (kHolds) w.own_ring.release(taken.own);
      while (S::kMembers > 1 && now.visibility == kHidden ? skip() : compute_stretch()) {}
      taken.own++;
    }
    return this->leave(now.step);
  }
};

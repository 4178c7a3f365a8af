// dQ in a single backward pass. The members of a job exchange each step's d_scores through shared
// memory. One of them multiplies them all by a panel of the job's keys, and stages that for the f32 sums in global
// memory: heads of 128 have a panel for each member, and with narrower ones the members take turns.
// This happens a step late, so that none waits for the others.
#pragma once

#include "attention_products.cuh"
#include "attention_worker.cuh"
#include "query_sums.cuh"

// Where other jobs compute dQ.
template <class S, bool = S::kIsSinglePass>
struct QueryGradient {
  template <class Start>
  DEVICE void beside(const AttentionParams&, const Member<S>&, const Step&, const Weights&, Start start_others) {
    begin_products();
    start_others();
  }
  DEVICE void pass_over(const Member<S>&) {}
  DEVICE void finish(const Member<S>&) {}
};

template <class S>
struct QueryGradient<S, true> {
  static constexpr int kCols = sum_cols(S::kWidth), kPanels = S::kWidth / kCols;
  static constexpr bool kTakesTurns = kPanels == 1;
  static_assert(kTakesTurns || kPanels == S::kMembers);
  using P = Panels<2 * kTile>;
  using Keys = Panels<S::kKeyBytes>;
  using Product = float[kCols / 2];

  bool owes = false;  // the product of the step before

  static DEVICE uint32_t steps_before(const Member<S>& me) { return me.taken.streamed / 2; }
  static DEVICE int panel(const Member<S>& me) { return kTakesTurns ? 0 : me.member; }

  // For the step's d_scores. A tiled bias comes in that room.
  static DEVICE void await_room(const Member<S>& me) {
    const uint32_t item = steps_before(me);
    if constexpr (S::kTiledBias) return me.w.spare.bias_landed[item % S::kSharedStages].wait(item / S::kSharedStages & 1);
    me.w.shared_ring.await_empty(item);
  }

  DEVICE void share(const Member<S>& me, const Weights& d_scores) {
    Fragment at;
    int stage = steps_before(me) % S::kSharedStages;
    uint8_t* tile = me.w.d_scores[stage][me.member];
    UNROLL for (int k = 0; k < kTile / 16; k++) {
      store_matrices(tile + P::offset(16 * at.warp + at.lane % 16, 2 * k + at.lane / 16), d_scores[k][0], d_scores[k][1], d_scores[k][2], d_scores[k][3]);
    }
    fence_async_proxy();
    me.w.shared_ring.full[stage].arrive();
  }

  // Multiplies the step before, and stages it while start_others()'s products run.
  template <int Others, bool Ends = false, class Start>
  DEVICE void settle(const Member<S>& me, Start start_others) {
    uint32_t item = steps_before(me) - 1;
    int stage = me.w.shared_ring.await_full(item);
    Product product;
    begin_products();
    UNROLL for (int m = 0; m < S::kMembers; m++) {
      auto a = Descriptor<P::kRowBytes>::of(me.w.d_scores[stage][m]);
      auto b = Descriptor<Keys::kRowBytes>::of(me.w.own[me.taken.own % S::kOwnStages][m][0] + panel(me) * Keys::kBytes);
      UNROLL for (int k = 0; k < kTile / 16; k++) {
        wgmma<kMajorMN, kMajorMN, typename S::Float>(product, a.template step<kMajorMN>(k), b.template step<kMajorMN>(k), m + k > 0);
      }
    }
    commit_products();
    start_others();
    me.w.spare.staged_ring.await_empty(item * kPanels + panel(me));
    await_products<Others>();
    pin(product);
    me.w.shared_ring.release(item);
    if (Ends) me.w.own_ring.release(me.taken.own);
    stage_product(me, product);
  }

  // The ring's stages are the members' turns.
  DEVICE void stage_product(const Member<S>& me, const Product& product) {
    Fragment at;
    UNROLL for (int i = 0; i < kCols / 2; i += 8) {
      UNROLL for (int lower = i; lower < i + 4; lower += 2) {
        float* to = me.w.staged[me.member][at.row(lower)] + sum_offset(at.row(0), i / 8, at.lane % 4);
        *reinterpret_cast<float4*>(to) = make_float4(product[lower], product[lower + 1], product[lower + 4], product[lower + 5]);
      }
    }
    fence_async_proxy();
    me.w.spare.staged_ring.full[me.member].arrive();
  }

  DEVICE void owe(const Member<S>& me) { owes = !kTakesTurns || steps_before(me) % S::kMembers == me.member; }

  // Takes a step's d_scores, and starts the step's other products, which must be one commit.
  template <class Start>
  DEVICE void beside(const AttentionParams&, const Member<S>& me, const Step&, const Weights& d_scores, Start start_others) {
    S::kTiledBias ? __syncwarp() : await_room(me);  // a tiled bias was awaited, and all lanes must have read it
    share(me, d_scores);
    if (owes) {
      settle<1>(me, start_others);
    } else {
      begin_products();
      start_others();
    }
    owe(me);
  }

  // A member has its part in dQ even in a step that is hidden from it.
  DEVICE void pass_over(const Member<S>& me) {
    await_room(me);
    share(me, {});
    if (owes) settle<0>(me, [] {});
    owe(me);
  }

  // Ends a job that had steps. Its own tiles are needed until then.
  DEVICE void finish(const Member<S>& me) {
    if (kTakesTurns && !owes) return me.w.own_ring.release(me.taken.own);
    settle<0, true>(me, [] {});
  }
};

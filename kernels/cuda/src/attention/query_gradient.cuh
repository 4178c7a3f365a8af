// dQ in a single backward pass. The two members of a job own 128 keys. They exchange each step's
// d_scores through shared memory, and each multiplies both by its half of the keys' columns and adds
// that to f32 sums in global memory. This happens a step late, so that neither waits for the other.
#pragma once

#include "attention_products.cuh"
#include "attention_worker.cuh"
#include "bulk.cuh"

// The sums are [heads × 2, queries, kSumCols]. Each 16 columns are in the order in which a row's four
// lanes hold them, and odd rows swap neighbouring sixteens, so that staging them meets no bank twice.
constexpr int kSumCols = kTile;

DEVICE int sum_offset(int row, int sixteen, int lane_in_row) { return 16 * (sixteen ^ row & 1) + 4 * lane_in_row; }

// Where other jobs compute dQ.
template <class S, bool = S::kIsSinglePass>
struct QueryGradient {
  template <class Start>
  DEVICE void beside(const AttentionParams&, const Member<S>&, const Step&, const Weights&, Start start_others) {
    begin_products();
    start_others();
  }
  DEVICE void finish(const AttentionParams&, const Member<S>&) {}
};

template <class S>
struct QueryGradient<S, true> {
  static_assert(S::kMembers == 2 && S::kWidth == 2 * kSumCols);
  using P = Panels<2 * kTile>;

  int sum_row, pad = -1;  // of the step that still lacks its product, if any

  static DEVICE uint32_t steps_before(const Member<S>& me) { return me.taken.streamed / 2; }

  DEVICE void share(const Member<S>& me, const Weights& d_scores) {
    Fragment at;
    uint8_t* tile = me.w.d_scores[me.w.shared_ring.await_empty(steps_before(me))][me.member];
    UNROLL for (int k = 0; k < kTile / 16; k++) {
      store_matrices(tile + P::offset(16 * at.warp + at.lane % 16, 2 * k + at.lane / 16), d_scores[k][0], d_scores[k][1], d_scores[k][2], d_scores[k][3]);
    }
    fence_async_proxy();
    me.w.shared_ring.full[steps_before(me) % kSharedStages].arrive();
  }

  // Multiplies the step before, and adds it to the sums while start_others()'s products run.
  template <int Others, class Start>
  DEVICE void settle(const AttentionParams& p, const Member<S>& me, Start start_others) {
    uint32_t item = steps_before(me) - 1;
    int stage = me.w.shared_ring.await_full(item);
    float product[kTileValues];
    begin_products();
    UNROLL for (int m = 0; m < S::kMembers; m++) {
      auto a = Descriptor<P::kRowBytes>::of(me.w.d_scores[stage][m]);
      auto b = Descriptor<P::kRowBytes>::of(me.w.own[me.taken.own % S::kOwnStages][m][0] + me.member * P::kBytes);
      UNROLL for (int k = 0; k < kTile / 16; k++) {
        wgmma<kMajorMN, kMajorMN, typename S::Float>(product, a.template step<kMajorMN>(k), b.template step<kMajorMN>(k), m + k > 0);
      }
    }
    commit_products();
    start_others();
    await_store_reads<0>();
    __syncwarp();
    await_products<Others>();
    pin(product);
    me.w.shared_ring.release(item);
    if (Others == 0) me.w.own_ring.release(me.taken.own);
    add(p, me, product);
  }

  // Each warp adds its own 16 rows.
  DEVICE void add(const AttentionParams& p, const Member<S>& me, const float (&product)[kTileValues]) {
    Fragment at;
    UNROLL for (int i = 0; i < kTileValues; i += 8) {
      UNROLL for (int lower = i; lower < i + 4; lower += 2) {
        float* to = me.w.staged[me.member][at.row(lower)] + sum_offset(sum_row + at.row(0), i / 8, at.lane % 4);
        *reinterpret_cast<float4*>(to) = make_float4(product[lower], product[lower + 1], product[lower + 4], product[lower + 5]);
      }
    }
    fence_async_proxy();
    __syncwarp();
    int top = warp_uniform(16 * at.warp), first = max(top, pad), rows = top + 16 - first;
    if (rows > 0 && elect_one()) {
      bulk_add(p.dq_sums + int64_t(sum_row + first) * kSumCols, me.w.staged[me.member][first], rows * kSumCols * sizeof(float));
      commit_stores();
    }
  }

  // Takes a step's d_scores, and starts the step's other products, which must be one commit.
  template <class Start>
  DEVICE void beside(const AttentionParams& p, const Member<S>& me, const Step& step, const Weights& d_scores, Start start_others) {
    share(me, d_scores);
    if (pad >= 0) {
      settle<1>(p, me, start_others);
    } else {
      begin_products();
      start_others();
    }
    pad = step.streamed.pad, sum_row = (2 * step.head + me.member) * p.queries + step.streamed.row - pad;
  }

  // Ends a job that had steps. Its own tiles are needed until then.
  DEVICE void finish(const AttentionParams& p, const Member<S>& me) {
    settle<0>(p, me, [] {});
    await_store_reads<0>();
  }
};

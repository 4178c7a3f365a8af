// A forward result that leaves through shared memory and the copy engine, so that the next job starts while it drains.
#pragma once

#include "attention_products.cuh"
#include "attention_worker.cuh"

// Each warp stores its own 16 rows. The map is in place of dOut's, and has the dimensions columns, heads and rows.
template <class S>
DEVICE void store_staged(const AttentionParams& p, const Member<S>& me, const Result& to, const float (&values)[S::kWidth / 2], float factor) {
  using P = Panels<S::kValueBytes>;
  Fragment at;
  uint8_t* tile = me.w.staged[me.member];
  await_store_reads<0>();
  __syncwarp();
  UNROLL for (int k = 0; k < S::kWidth / 16; k++) {
    auto pair = [&](int i) { return pack<typename S::Float>(values[8 * k + i] * factor, values[8 * k + i + 1] * factor); };
    store_matrices(tile + P::offset(16 * at.warp + at.lane % 16, 2 * k + at.lane / 16), pair(0), pair(2), pair(4), pair(6));
  }
  fence_async_proxy();
  __syncwarp();
  int top = warp_uniform(16 * at.warp);
  if (!elect_one()) return;
  UNROLL for (int panel = 0; panel < P::kCount; panel++) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];" ::"l"(p.sources + kDOut),
                 "r"(shared_address(tile + panel * P::kBytes + top * P::kRowBytes)), "r"(panel * P::kRowBytes / 2), "r"(to.head), "r"(to.row - to.pad + top)
                 : "memory");
  }
  commit_stores();
}

template <class S>
DEVICE void store_output(const AttentionParams& p, const Member<S>& me, const Result& to, const float (&out)[1][S::kWidth / 2], float factor) {
  if constexpr (S::kIsPlain) {  // the copy engine cannot leave out a tile's padding
    if (p.splits == 1 && warp_uniform(16 * Fragment().warp) >= to.pad) return store_staged(p, me, to, out[0], factor);
  }
  store_result<S>(p, p.out, to, out, factor);
}

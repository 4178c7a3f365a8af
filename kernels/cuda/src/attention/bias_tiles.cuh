// HSTU's time and position bias in a single backward pass. A job has one head, so building the bias and summing its
// gradient there would cost more than the attention. Instead a kernel before it builds a tile for each meeting of keys and
// queries, the heads add their d_scores to another, and a kernel after it sums those into the tables' gradients.
#pragma once

#include "attention_products.cuh"
#include "attention_worker.cuh"

DEVICE void bulk_load(void* to, const void* from, int bytes, Barrier& done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared_address(to)), "l"(from), "r"(bytes),
               "r"(shared_address(&done))
               : "memory");
}

DEVICE void bulk_add_bf16(void* to, const void* from, int bytes) {
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.noftz.bf16 [%0], [%1], %2;" ::"l"(to), "r"(shared_address(from)), "r"(bytes) : "memory");
}

// Where a thread has a slice of its scores' biases. They lie in the rows of d_scores that its own warp will write.
DEVICE int bias_vector(const Fragment& at, int slice) { return (kSlices * at.warp + slice) * 32 + at.lane; }

// Scales a member's scores, and adds the step's bias. It has been awaited.
template <class S>
DEVICE void add_bias_tile(Scores& scores, const Member<S>& me, float factor) {
  const uint4* tile = reinterpret_cast<const uint4*>(me.w.d_scores[me.taken.streamed / 2 % S::kSharedStages][me.member]);
  const Fragment at;
  UNROLL for (int k = 0; k < kSlices; k++) {
    const uint4 four = tile[bias_vector(at, k)];
    const uint32_t pairs[] = {four.x, four.y, four.z, four.w};
    UNROLL for (int i = 0; i < 8; i++) scores[8 * k + i] = fmaf(scores[8 * k + i], factor, i % 2 ? high_bf16(pairs[i / 2]) : low_bf16(pairs[i / 2]));
  }
}

// There is no other room in shared memory, so a step's biases arrive where its d_scores will be put aside for dQ. A spare
// warp loads them, and adds the d_scores to the gradient's tiles as they lie. Each of its first lanes serves one member.
template <class S>
DEVICE void move_bias_tiles(const TiledBiasParams& p, Worker<S>& w) {
  constexpr int kBytes = sizeof(w.d_scores[0][0]), kNone = -1;
  const int lane = Fragment().lane, member = min(lane, S::kMembers - 1);
  int next = kNone;  // meeting
  // Of the two steps before: the first row that is not padding, counting through all tiles.
  int older = kNone, newer = kNone;
  uint32_t loaded = 0;
  auto add_older = [&](int newest) {
    if (const uint32_t item = loaded++ - 2; loaded > 2) {
      const int stage = w.shared_ring.await_full(item), skipped = older % kTile * (kBytes / kTile);
      if (older != kNone) bulk_add_bf16(p.gradient_tiles + int64_t(older) * (kBiasTileVectors / kTile), w.d_scores[stage][member] + skipped, kBytes - skipped);
      commit_stores();
      await_store_reads<0>();
      __syncwarp();
      w.shared_ring.release(item);
    }
    older = newer, newer = newest;
  };
  follow_steps(w, [&](const Step& step, uint32_t item, auto release) {
    if (next == kNone) next = step.members[member].first_meeting;
    const int meeting = lane < S::kMembers && step.visibility[member] != kHidden ? next++ : kNone, pad = step.members[member].own.pad;
    if (step.last) next = kNone;
    release();
    const int stage = w.shared_ring.await_empty(item);
    if (lane < S::kMembers) w.spare.bias_landed[stage].arrive_expecting(meeting != kNone ? kBytes : 0);
    if (meeting != kNone) bulk_load(w.d_scores[stage][member], p.bias_tiles + int64_t(meeting) * kBiasTileVectors, kBytes, w.spare.bias_landed[stage]);
    add_older(meeting == kNone ? kNone : meeting * kTile + pad);
  });
  add_older(kNone), add_older(kNone);
  await_stores<0>();
}

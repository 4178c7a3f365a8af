// The warps beside a single pass's loading warp. One for each panel adds the members' shares of dQ to the sums, and the
// others round the tiles that are complete. No job waits for those, and they stop with their own block's jobs, so a
// launch ends even if its blocks cannot all run at once. finish_single_pass rounds what they leave.
#pragma once

#include "attention_jobs.cuh"
#include "bulk.cuh"
#include "query_sums.cuh"

// Waits until all but this thread's latest commits have reached global memory.
template <int Pending>
DEVICE void await_stores() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(Pending) : "memory");
}

// As bulk_add, for lines that the L2 cache should keep.
DEVICE void bulk_add_keeping(float* to, const void* from, int bytes) {
  asm volatile("{\n.reg .b64 policy;\ncreatepolicy.fractional.L2::evict_last.b64 policy;\n"
               "cp.reduce.async.bulk.global.shared::cta.bulk_group.L2::cache_hint.add.f32 [%0], [%1], %2, policy;\n}" ::"l"(to),
               "r"(shared_address(from)), "r"(bytes)
               : "memory");
}

DEVICE void add_releasing(int* to, int value) {
  asm volatile("red.release.gpu.global.add.s32 [%0], %1;" ::"l"(to), "r"(value) : "memory");
}

DEVICE int load_acquiring(const int* from) {
  int value;
  asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(from) : "memory");
  return value;
}

// Barrier::wait's test.
DEVICE bool has_ended(Barrier& barrier, int parity) {
  uint32_t ended;
  asm volatile("{\n.reg .pred p;\nmbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2;\nselp.u32 %0, 1, 0, p;\n}"
               : "=r"(ended)
               : "r"(shared_address(&barrier)), "r"(parity)
               : "memory");
  return ended;
}

// Calls visit(step, its number, release) for each step that streams a tile. release() ends the warp's use of the step.
template <class S, class Visit>
DEVICE void follow_steps(Worker<S>& w, Visit visit) {
  for (uint32_t steps = 0, streamed = 0;; steps++) {
    const Step& step = *w.steps[w.step_ring.await_full(steps)];
    if (step.pass == kFinished) return;
    step.streams ? visit(step, streamed++, [&] { w.step_ring.release(steps); }) : w.step_ring.release(steps);
  }
}

template <class S>
struct SumsHelper {
  using Sums = QuerySums<S::kWidth>;
  static constexpr int kRounders = kWarps - 1 - S::kFollowers;

  const typename S::Params& p;
  Worker<S>& w;

  DEVICE Sums sums() const { return {p.dq_sums, p.dq, p.heads}; }

  // Steps are counted after a later one has been sent, by when they have arrived. That takes a fence, which is slow
  // behind the stores of a second panel or of a tiled bias, so there each lane keeps one step's count for a while.
  DEVICE void add(int panel) {
    constexpr int kCountedTogether = S::kFollowers > 1 ? 4 : 1;
    const int lane = Fragment().lane;
    int *count, uncounted = 0;
    auto count_arrived = [&] {
      __syncwarp();
      if (uncounted) add_releasing(count, uncounted);
      uncounted = 0;
    };
    follow_steps(w, [&](const Step& step, uint32_t number, auto release) {
      const int row = step.streamed.row, pad = step.streamed.pad, head = step.head;
      int met = 0;
      UNROLL for (int m = 0; m < S::kMembers; m++) met += step.visibility[m] != kHidden;
      release();
      const uint32_t item = number * Sums::kPanels + panel;
      const int stage = w.spare.staged_ring.await_full(item);
      if (lane == 0) {
        bulk_add_keeping(sums().row(head, panel, row), w.staged[stage][pad], (kTile - pad) * sizeof(w.staged[0][0]));
        commit_stores();
        await_store_reads<0>();
      }
      __syncwarp();
      w.spare.staged_ring.release(item);
      if (number % kCountedTogether == 0) await_stores<1>(), count_arrived();
      if (number % kCountedTogether == lane) count = sums().count(head, row), uncounted = met;
    });
    await_stores<0>(), count_arrived();
  }

  // The tiles are dealt to the grid's rounders in the order of JobReader::take, and so about as they become complete.
  DEVICE void round(int rounder) {
    if (!JobReader<S>{p, w}.is_chosen()) return;
    const Entries tiles(p.schedule, S::kTeams, 0);
    int lap_heads = p.lap_jobs ? p.lap_jobs / p.splits : p.heads;
    if constexpr (S::kSoftmax) lap_heads *= p.lap_jobs ? p.group : 1;
    uint32_t turn = rounder * gridDim.x + blockIdx.x;
    for (int first = 0, heads = (p.heads - 1) % lap_heads + 1; first < p.heads; turn -= heads * tiles.count, first += heads, heads = lap_heads) {
      for (; turn < heads * tiles.count; turn += kRounders * gridDim.x) {
        const Entry& e = tiles.first[turn / heads];
        const int head = warp_uniform(first + turn % heads), row = warp_uniform(e.tile.row), pad = warp_uniform(e.tile.pad), shares = e.meetings * Sums::kPanels;
        if (shares == 0) continue;
        for (;; __nanosleep(500)) {
          if (__any_sync(kAllLanes, has_ended(w.spare.out_of_jobs, 0))) return;
          if (__all_sync(kAllLanes, load_acquiring(sums().count(head, row)) == shares)) break;
        }
        sums().round(row, pad, head, (S::kSoftmax ? 1 : 0.5f) * p.alpha * p.scale, std::is_same_v<typename S::Float, __half>);
      }
    }
  }

  // `warp` counts from the one after the loading warp.
  DEVICE void run(int warp) {
    if (warp < Sums::kPanels) return add(Sums::kPanels > 1 ? warp : 0);
    if constexpr (S::kTiledBias) {
      if (warp == Sums::kPanels) return move_bias_tiles(p, w);
    }
    round(warp - S::kFollowers);
  }
};

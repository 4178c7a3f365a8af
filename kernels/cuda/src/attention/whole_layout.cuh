// A backward pass in which one worker takes a whole sequence, for one head. It goes through the tiles of keys as
// a single pass's jobs do, but no other worker has a share in its dQ. So the sums of dQ stay with it, nothing is
// cleared or rounded afterwards, and the result does not depend on timing.
#pragma once

#include "attention_layout.cuh"

constexpr int kMostWholeTiles = 8;  // of each side

struct WholeTuning {
  int workers;
  int own_stages, streamed_stages, shared_stages;
  int near_sums;    // tiles of dQ in shared memory; the others wait in the L2 cache
  int bias_stages;  // of the time and position bias
};

constexpr WholeTuning whole_tuning(int width, bool biased) {
  if (biased) return width == 32 ? WholeTuning{2, 2, 6, 2, 2, 1} : WholeTuning{2, 2, 4, 1, 0, 1};
  return width == 32 ? WholeTuning{3, 3, 5, 1, 2} : WholeTuning{2, 2, 4, 1, 2};
}

// With HSTU's time and position bias, the workers take heads of one sequence side by side, and two more warpgroups help them.
template <int Width, bool Biased, class Params = AttentionParams>
struct WholeShape : Shape<bf16, kSinglePass, Width, 1, Params> {
  static constexpr WholeTuning kWhole = whole_tuning(Width, Biased);
  static constexpr bool kBiased = Biased, kSkips = false, kSplitsJobs = false;
  static constexpr bool kLooksAhead = false;  // it would hold a step's tiles until the next have come from memory
  static constexpr int kWorkers = kWhole.workers, kMembers = 1, kHelpers = Biased ? 2 : 0;
  static constexpr int kOwnStages = kWhole.own_stages, kStreamedStages = kWhole.streamed_stages, kSharedStages = kWhole.shared_stages;
  static constexpr int kNearSums = kWhole.near_sums, kBiasStages = std::is_same_v<Params, SoftmaxParams> ? 3 : 1;
  static constexpr Teams kTeams = kSingles;
  static constexpr int kMultiplying = kWorkers * kWarpgroup, kThreads = (kHelpers + kWorkers + 1) * kWarpgroup;
};

template <class S>
concept Whole = requires { S::kWhole; };

// Where a step's tile of queries keeps its sum between steps. It travels as the step's `split`.
struct SumUse {
  static constexpr int kBegins = kMostWholeTiles, kEnds = 2 * kBegins;
  int bits;

  DEVICE int place() const { return bits % kBegins; }
  DEVICE bool begins() const { return bits & kBegins; }
  DEVICE bool ends() const { return bits & kEnds; }
};

DEVICE int thread_in_group() {
  Fragment at;
  return 32 * at.warp + at.lane;
}

// A tile of dQ, as its threads hold it.
template <int Width>
using QuerySum = float4[Width / 8][kWarpgroup];

template <class S, int Count = S::kNearSums>
struct NearSums {
  QuerySum<S::kWidth> near_sums[Count];
};

template <class S>
struct NearSums<S, 0> {};

template <Whole S>
struct Outbox<S, kSinglePass> : NearSums<S> {
  uint8_t d_scores[S::kSharedStages][2 * kTile * kTile];  // by key and query
};

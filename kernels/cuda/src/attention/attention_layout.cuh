// How attention's work is divided, and what lies in shared memory.
//
// A block holds one or more independent workers. A worker is a warp that loads, and up to
// three warpgroups ("members") that multiply. In a job each member keeps one tile of one sequence
// ("own"), for a group of heads, and the tiles that those meet are streamed past, one a step.
//
// The backward pass is several kinds of job, some owning queries and some keys. That repeats
// two products, but no gradient is summed across workers: there is no f32 copy of dQ to
// add to and convert, and the result does not depend on timing. Long sequences repay that copy,
// so there is also a single pass, whose jobs all own keys.
#pragma once

#include <type_traits>

#include "attention_params.cuh"

constexpr int kTileValues = kTile * kTile / kWarpgroup;  // of one thread
constexpr int kWarps = kWarpgroup / 32;

// What a job computes.
enum Pass { kForward, kGradQ, kGradKV, kGradK, kGradV, kFinished };

constexpr __host__ __device__ bool owns_keys(int pass) { return pass >= kGradKV; }
constexpr __host__ __device__ bool sums_weights(int pass) { return pass != kGradQ && pass != kGradK; }
constexpr __host__ __device__ bool sums_score_gradients(int pass) { return pass != kForward && pass != kGradV; }

enum Direction { kForwardOnly, kForwardFP8, kPlainForward, kBackward, kSinglePass };

// A single backward pass computes dQ in panels of so many columns.
constexpr __host__ __device__ int sum_cols(int width) { return width < kTile ? width : kTile; }

struct Tuning {
  int workers, members;
  int own_stages, streamed_stages;  // heads, and one tensor's tiles of a step
  int bias_stages;
  bool lean;  // the bias's tables and sums stay in global memory, for want of room
};

// Short sequences of narrow heads waste least where each warpgroup has a job of its own. Wide heads would
// then need more of the L2 cache than it can give, so two share their streamed tiles. On long sequences
// three do, which leaves room for steps of two tiles, or for one sum of dQ over all their keys.
constexpr Tuning tuning(Direction direction, int width, int heads, bool softmax) {
  int size = width == 32 ? 0 : width == 64 ? 1 : width == 128 ? 2 : 3;
#if HOPPER
  // The narrowest heads' steps mostly wait on themselves, and a job of one has few enough registers for a third worker.
  if (direction == kBackward && width == 32 && heads == 1) return {3, 1, 3, 7, 2};
  if (direction == kSinglePass && width == 128) return {1, 2, 1, 6, softmax ? 2 : 1, true};
  if (direction == kSinglePass && width == 64) return {1, 3, 1, 6, softmax ? 3 : 1, true};
  if (direction == kSinglePass) return {1, 3, 2, 8, softmax ? 4 : 1, true};
  if (direction == kPlainForward && width == 128) return {1, 2, 1, 5, 1, true};
  if (direction == kPlainForward) return {1, 3, 2, 8, 1, true};
  // Softmax has no bias to make room for, and holds its queries in registers. A ring of 2ⁿ stages is quicker to index.
  if (direction == kForwardOnly && softmax && width == 32) return {3, 1, 2, 16, 1};
  if (direction == kForwardOnly && softmax && width == 64) return {3, 1, 1, 8, 1};
  if (direction == kForwardOnly && softmax && width == 128) return {1, 2, 1, 6, 1};
  constexpr Tuning table[][4] = {
      {{3, 1, 6, 11, 2}, {3, 1, 2, 6, 2}, {1, 2, 1, 5, 3}, {1, 2, 1, 4, 3}},
      {{}, {}, {1, 2, 1, 5, 4}, {1, 2, 1, 5, 3}},
      {},
      {{2, 1, 6, 10, 2}, {2, 1, 2, 7, 2}, {1, 2, 1, 7, 3}, {1, 2, 1, 3, 1, true}},
  };
#else
  constexpr Tuning table[][4] = {
      {{1, 1, 2, 8, 2}, {1, 1, 2, 6, 2}, {1, 1, 1, 4, 2}, {1, 1, 1, 2, 1, true}},
      {},
      {},
      {{1, 1, 2, 8, 2}, {1, 1, 2, 5, 2}, {1, 1, 1, 4, 1, true}, {1, 1, 1, 1, 1, true}},
  };
#endif
  return table[direction][size];
}

// Width is the head size as multiplied, and Heads the number of heads in a job that owns queries.
template <class T, Direction Way, int Width, int Heads, class Arguments = AttentionParams>
struct Shape {
  using Float = T;
  using Params = Arguments;
  static constexpr bool kSoftmax = std::is_same_v<Params, SoftmaxParams>;
  static constexpr Direction kWay = Way;
  static constexpr Tuning kTuning = tuning(Way, Width, Heads, kSoftmax);
  static constexpr bool kIsSinglePass = Way == kSinglePass, kIsBackward = Way == kBackward || kIsSinglePass;
  static constexpr bool kFP8 = Way == kForwardFP8, kLean = kTuning.lean;
  static constexpr bool kIsPlain = Way == kPlainForward;            // it has no biases, boolean masks, dropout or cache
  static constexpr bool kTakesTimes = !kIsSinglePass && !kIsPlain;  // HSTU's time and position bias
  static constexpr bool kTiledBias = std::is_same_v<Params, TiledBiasParams>;  // the same, in tiles that another kernel has built
  // A single pass's spare warps that follow the steps: one for each panel of dQ, and one for a tiled bias.
  static constexpr int kFollowers = kIsSinglePass ? Width / sum_cols(Width) + kTiledBias : 0;
  static constexpr int kWidth = Width, kWorkers = kTuning.workers, kMembers = kTuning.members;
  static constexpr int kValueBytes = 2 * Width, kKeyBytes = kFP8 ? Width : 2 * Width;  // of a row
  static constexpr int kOwnStages = kTuning.own_stages, kStreamedStages = kTuning.streamed_stages;
  static constexpr int kBiasStages = kTuning.bias_stages, kStepStages = kIsPlain && Width < 128 ? 8 : 4;
  static constexpr int kSharedStages = Width == 128 ? 2 : 3;  // of a single pass's d_scores
  // Whether a member passes over the steps that it does not see. One of a single pass's two would still have half of dQ to do.
  static constexpr bool kSkips = kMembers > (kIsSinglePass ? 2 : 1);
  // The tiles of one step. With registers for two, a member spends half as long between its products.
  static constexpr int kSpan = HOPPER && !kIsBackward && (Width == 128 || kIsPlain) ? 2 : 1;
  static constexpr Teams kTeams = kMembers == 2 && kSpan == 2 ? kEvenPairs : Teams(kMembers - 1);
  // A barrier takes tens of cycles even when it is open, so a step's are passed while the last
  // product of the step before runs. That needs a ring with room for both steps' tiles.
  static constexpr bool kLooksAhead = HOPPER && kStreamedStages > 4;
  static constexpr int kMultiplying = kWorkers * kMembers * kWarpgroup;
  static constexpr int kThreads = kMultiplying + (HOPPER ? kWarpgroup : 32);

  // A job that owns keys has two accumulators a head, or else dK and dV are separate jobs.
  static constexpr bool kSeparateKV = Width > (HOPPER ? 128 : 64);
  static constexpr bool kTriesFewBuckets = HOPPER && !kSoftmax && kTakesTimes && (Width == 64 || Heads > 1);  // where the bias costs most
  static constexpr bool kSplitsJobs = Way != kBackward && Heads == 1;
  static constexpr int kQueryHeads = Heads, kKeyHeads = Heads > 1 && Width == 32 ? 2 : 1;
  // Unrolled four times, the backward pass would overflow the instruction cache, which holds about 2,000 instructions.
  static constexpr int kUnrolledHeads = kIsBackward && Heads > 2 ? 1 : Heads;
  static constexpr __host__ __device__ int heads(int pass) { return owns_keys(pass) ? kKeyHeads : kQueryHeads; }
};

// kFar is kFull without a dense bias, where it is worth looking for few time buckets.
enum Visibility { kHidden, kPartial, kFull, kFar };

// What the loading warp tells the members of each tile of a step; `visibility` is that of the whole step.
// A job that meets no tile has one step, which streams nothing.
struct alignas(16) Step {
  Tile streamed;
  uint8_t visibility[kMostMembers], last;
  uint8_t tile_visibility[kMostMembers], pass;  // the first only where a step has several tiles
  int head;
  int16_t split, streams;
  int first_offset;  // streamed position less own position, at BiasStep::positions[0]
  struct alignas(16) Member {
    Tile own;  // all padding if the member has no tile
    union {
      int sequence;
      int first_meeting;  // with a tiled bias
    };
  } members[kMostMembers];
};

// Where a job's result goes.
struct Result {
  int row, pad, head, split;
};

template <int Members, bool FP8>
struct alignas(16) BiasStep {
  int64_t own_times[Members][kTile], streamed_times[kTile];
  float positions[(Members + 1) * kTile];
  float key_scales[FP8 ? kTile : 1];
};

// What softmax's jobs that own keys get in place of a BiasStep.
struct alignas(16) StreamedFacts {
  float facts[kFacts][kTile];
};

// The barriers of a ring. Both ends count the items that have passed. Where only the tensor
// cores read a stage, one lane releases it for its warp.
template <int Stages, bool LanesRead = true>
struct Ring {
  Barrier full[Stages], empty[Stages];

  DEVICE void init(int fillers, int warps) {
    for (int i = 0; i < Stages; i++) full[i].init(fillers), empty[i].init(LanesRead ? 32 * warps : warps);
  }
  DEVICE int await_empty(uint32_t item) {
    empty[item % Stages].wait(~(item / Stages) & 1);
    return item % Stages;
  }
  DEVICE int await_full(uint32_t item) {
    full[item % Stages].wait(item / Stages & 1);
    return item % Stages;
  }
  DEVICE void release(uint32_t item) {
    LanesRead ? empty[item % Stages].arrive() : empty[item % Stages].arrive_if(threadIdx.x % 32 == 0);
  }
};

struct Counts {
  uint32_t steps = 0, biases = 0, own = 0, streamed = 0;
};

// A tile is panels of up to 128 bytes a row, side by side, swizzled as the copy engine does it.
template <int RowBytes>
struct Panels {
  static constexpr int kRowBytes = RowBytes < 128 ? RowBytes : 128, kBytes = kTile * kRowBytes;
  static constexpr int kCount = RowBytes / kRowBytes, kVectors = kRowBytes / 16;

  static DEVICE uint32_t offset(uint32_t row, uint32_t vector) {
    return vector / kVectors * kBytes + row * kRowBytes + (vector % kVectors ^ row * kVectors / 8 % kVectors) * 16;
  }
};

// What leaves through the copy engine: a plain forward pass's result, or dQ, for which the members exchange their d_scores.
template <class S, Direction = S::kWay>
struct Outbox {};

template <class S>
struct Outbox<S, kPlainForward> {
  uint8_t staged[S::kMembers][kTile * S::kValueBytes];
};

template <class S>
struct Outbox<S, kSinglePass> {
  uint8_t d_scores[S::kSharedStages][S::kMembers][2 * kTile * kTile];  // by key and query
  float staged[S::kMembers][kTile][sum_cols(S::kWidth)];
};

// Between a single pass's spare warps and the others. See sums_helpers.cuh.
template <class S, bool = S::kIsSinglePass>
struct SpareBarriers {};

template <class S>
struct SpareBarriers<S, true> {
  Ring<S::kMembers> staged_ring;
  Barrier out_of_jobs;
  Barrier bias_landed[S::kSharedStages];  // with a tiled bias

  DEVICE void init() {
    staged_ring.init(kWarpgroup, 1), out_of_jobs.init(1);
    for (Barrier& landed : bias_landed) landed.init(S::kMembers);
  }
};

template <class S>
struct alignas(1024) Worker : Outbox<S> {
  uint8_t own[S::kOwnStages][S::kMembers][S::kIsBackward ? 2 : 1][kTile * S::kKeyBytes];
  uint8_t streamed[S::kStreamedStages][S::kSpan * kTile * S::kValueBytes];  // by panel, then by tile
  std::conditional_t<S::kSoftmax || S::kIsPlain, StreamedFacts, BiasStep<S::kTakesTimes ? S::kMembers : 1, S::kFP8>> biases[S::kBiasStages][S::kSpan];
  Step steps[S::kStepStages][S::kSpan];
  Ring<S::kOwnStages, !HOPPER || (S::kMembers > 1) || S::kSoftmax> own_ring;
  Ring<S::kStreamedStages, !HOPPER> streamed_ring;
  Ring<S::kBiasStages> bias_ring;
  Ring<S::kStepStages> step_ring;
  Ring<S::kSharedStages, false> shared_ring;
  JobList lists[2];  // these and the entries are private to the loading warp
  Entry entries[S::kMembers];
  SpareBarriers<S> spare;  // where it is empty it fits the padding. nvcc 12.9 misplaces workers after a [[no_unique_address]]
  // The schedule's, which a stream of stores would push out of the L1 cache. Unaligned, a wide load of it would take in an entry.
  alignas(16) MaskRule mask;

  DEVICE void init() {
    constexpr int kTileFillers = HOPPER ? 1 : 32, kReaders = S::kMembers * kWarps;
    own_ring.init(kTileFillers, kReaders);
    streamed_ring.init(kTileFillers, kReaders);
    bias_ring.init(32, kReaders);
    step_ring.init(1, kReaders + S::kFollowers);
    if constexpr (S::kIsSinglePass) {
      shared_ring.init(32 * kReaders, S::kWidth / sum_cols(S::kWidth) * kWarps + S::kTiledBias);
      spare.init();
    }
  }
};

template <class S>
DEVICE bool has_bias_steps(const AttentionParams& p) {
  return S::kFP8 || S::kTakesTimes && p.bias.position;
}

// Where this thread's values lie in a 64×64 accumulator. wgmma and mma.sync agree on it.
struct Fragment {
  int warp, lane;

  // Read afresh each time, or the compiler keeps dozens of indices for rare paths in registers.
  DEVICE Fragment() {
    uint32_t thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    warp = thread / 32 % kWarps, lane = thread % 32;
  }

  DEVICE int row(int i) const { return 16 * warp + lane / 4 + i / 2 % 2 * 8; }
  DEVICE int col(int i) const { return 2 * (lane % 4) + i / 4 * 8 + i % 2; }
};

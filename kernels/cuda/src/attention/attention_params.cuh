// What attention's launcher and its schedule tell the kernels. See attention.go and internal/schedule.
#pragma once

#include "barrier.cuh"
#include "keyed.cuh"

constexpr int kTile = 64;  // rows

// One tensor's heads: a tensor map on Hopper, and on Ampere the same facts in the open.
union alignas(64) Source {
  uint64_t map[16];
  struct {
    const uint8_t* data;
    int64_t row_bytes, head_bytes, used_bytes;
  };
};

// In pairs, so that a pass names the two tensors of one side by the first.
enum SourceIndex { kQ, kDOut, kK, kV, kCachedK, kCachedV, kSources };

struct Destination {
  Matrix<uint16_t> rows;
  Matrix<float> parts;  // [splits × row_count, columns], which jobs write instead where they are split
  int head_stride, row_count;
};

struct RelativeBias {
  const int64_t *query_times, *key_times, *cached_times;
  const float *position, *time;  // null without this bias
  float *d_position, *d_time;
  int64_t* exact_sums;  // in deterministic mode, where the two gradients go instead
  void* block_sums;     // room for the blocks that have none in shared memory
  const int* cells;
  int64_t centre;  // N − 1: the position table's entry for a query's own key
};

struct DenseBias {
  Matrix<uint16_t> values;
  Matrix<float> gradient;
  int heads, longest;
};

struct AttentionParams {
  Source sources[kSources];
  Destination out, dq, dk, dv;
  float* dq_sums;  // in a single backward pass; see query_gradient.cuh
  Matrix<float> q_scales, k_scales;
  RelativeBias bias;
  DenseBias dense;
  const int* schedule;
  unsigned* job_counter;
  int schedule_words, fingerprint, queries, page_size, first_head, heads, splits;
  int lap_jobs;  // of each tile in one lap through the schedule, or 0 for all; see JobReader::take
  int tail;      // how many of the last lap's last teams go by falling work: 0 or a power of two
  // Only the schedule knows how far the queries see. Where two kernels are launched, the single pass or the plain
  // forward pass has the batch if its keys_met is at least long_keys, and the other if not. For a lone kernel that is 0.
  int long_keys;
  float alpha, scale;
  int most_keys;  // beyond this a tiled bias would not fit its memory, so the two passes have the batch again
};

constexpr int kBiasTileVectors = kTile * kTile / kVector;

// See bias_tiles.cuh. Each has a tile of bf16 for each meeting.
struct TiledBiasParams : AttentionParams {
  alignas(64) uint4* bias_tiles;
  uint4* gradient_tiles;  // zero between operations
};

// An array over sequences, heads, queries and keys. A dimension that is shared has a step of 0 and no bound.
struct Broadcast {
  void* data;
  int64_t sequence_step, head_step, query_step, key_step;
  uint32_t queries, keys;
};

// Here `alpha` scales the scores, and `scale` makes up for dropout.
struct SoftmaxParams : AttentionParams {
  alignas(64) Broadcast score_bias;
  Broadcast visible, d_bias;
  int64_t* exact_sums;  // in deterministic mode, where elements of d_bias from exact_first on go instead
  int64_t exact_first, exact_count;
  Matrix<float> log_sums;     // [splits × heads, queries]
  Matrix<float> query_facts;  // [kFacts × heads, queries], for the backward pass
  Dropout dropout;
  int key_heads, group;  // group is the number of query heads that share one
  // Usually the scale is part of `factor`, which turns scores into exponents of 2. It comes
  // early instead where a bias is added, or where it would turn the scores' order around.
  int scales_early;
  float factor;
};

// What the backward pass needs to know of each query and head. The log sum is to base 2, and the seed an integer's bits.
enum QueryFact { kLogSum, kOutDotGradient, kDropoutSeed, kFacts };

// Up to 64 rows of one sequence, at the end of a tile. The `pad` rows before them read as zero.
struct Tile {
  int row, pad;
  int position;  // of the tile's row 0, which may be padding

  // The tensor's row for the tile's i-th. Padding takes the first, so that it can be read.
  DEVICE int row_at(int i) const { return row + max(i - pad, 0); }
};

constexpr int kMostMembers = 3;

// The ways in which a sequence's tiles form teams. A team that lacks members comes last, but in kEvenPairs first:
// under a causal mask the others then meet an even number of tiles.
enum Teams { kSingles, kPairs, kTriples, kEvenPairs, kKindsOfTeams };

// One side's teams of one kind. A team is four times the index of its first entry, plus the number of its entries.
// Offsets count words from the start of the schedule.
struct JobList {
  int count, entries;
  int teams;  // unless they are singles
  int tails;  // the last team, the last 2, the last 4 and so on, each ordered by falling work
};

struct MaskRule {
  int before, after;  // a query sees the keys within this band, unless there are spans
  int spans_per_query, spans;
};

// The start of a schedule.
struct ScheduleHeader {
  int fingerprint;  // of the capacity, so that a schedule made for other tensors touches none of these
  int keys_met;     // by the mean row of Q, in whole tiles
  MaskRule mask;
  int pages;
  int first_positions;              // of each sequence's queries
  JobList lists[kKindsOfTeams][2];  // of the queries, and of the keys
};

// A tile, and the tiles of the other side that it meets. Those are numbered: first the pieces
// of the sequence's pages, then its rows. A tile of queries walks them backwards, so its
// runs and its `full` hold negated numbers.
struct Entry {
  static constexpr int kRuns = 3;
  struct Run {
    int first, end;
  };

  Tile tile;
  int sequence;
  int other_row, other_count, other_position;
  int cached;
  union {
    int first_page;
    // A backward pass has no pages. A meeting is a step of a tile of keys, and they are numbered in the order of those.
    int meetings;       // that a tile of queries has
    int first_meeting;  // of a tile of keys
  };
  Run full;  // where nothing is hidden
  Run runs[kRuns];

  // One of the other side's tiles, counting from the first after its pages.
  DEVICE Tile other_tile(int number) const {
    int first = number * kTile - (-other_count & kTile - 1);
    return {other_row + max(first, 0), max(-first, 0), other_position + first};
  }
};

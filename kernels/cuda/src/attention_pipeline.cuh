// How attention's work is divided and fed.
//
// A block holds a few independent workers. Each is a warpgroup that multiplies, and a warp
// that loads for it. A job is one 64-row tile of one sequence, for a group of heads: the
// worker keeps that tile ("own") and streams the tiles that it meets past it, starting at the
// diagonal. Each such meeting is a step.
//
// Tiles are aligned to the end of their sequence. The first one may start early, in the
// sequence before or at a negative row, which reads as zero; no tile ever reads a dead row.
#pragma once

#include "wgmma.cuh"

constexpr int kTile = 64;
constexpr int kTileValues = kTile * kTile / kWarpgroup;  // of one thread
constexpr int kWarps = kWarpgroup / 32;

// The backward pass is two kinds of job, so that no gradient is summed across workers.
enum Pass {
  kForward,        // owns Q, streams K and V
  kQueryGradient,  // owns Q and dOut, streams K and V
  kKeyGradient,    // owns K and V, streams Q and dOut
  kFinished,
};

struct BiasParams {
  const int64_t *query_times, *key_times;  // null without a bias
  const float *position, *time;
  float *d_position, *d_time;
  const int* cells;
  int64_t reach;  // N: the number of distances that the position table tells apart
};

struct AttentionParams {
  TensorMap q, k, v, d_out;
  Matrix<bf16> out, dq, dk, dv;
  BiasParams bias;
  const int* schedule;  // the number of tiles, then for each: its sequence's start and end, and its index
  unsigned* job_counter;
  int max_tiles, rows, heads, head_stride;
  float alpha, scale;
};

struct Job {
  int pass, head;
  int row;    // of the own tile
  int start;  // of the sequence
  int steps;

  DEVICE int streamed_row(int step) const { return pass == kKeyGradient ? row + step * kTile : row - step * kTile; }
};

// What the heads of a step share.
struct alignas(16) Step {
  int64_t own_times[kTile], streamed_times[kTile];
  float positions[2 * kTile];  // the position bias, by column − row + 63
  Job job;
};

// The barriers of a ring. Both ends count the items that have passed.
template <int Stages>
struct Ring {
  Barrier full[Stages], empty[Stages];

  DEVICE void init(int fillers) {
    for (int i = 0; i < Stages; i++) full[i].init(fillers), empty[i].init(kWarps);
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
    if (threadIdx.x % 32 == 0) empty[item % Stages].arrive();
  }
};

struct Counts {
  uint32_t steps = 0, own = 0, streamed = 0;
};

// D is the head size as multiplied, and Heads the number of heads in a job that owns queries.
template <bool Backward, int D, int Heads>
struct Shape {
  static constexpr bool kBackward = Backward;
  static constexpr int kD = D, kHeads = Heads;
  static constexpr int kKeyHeads = Heads < 64 / D ? Heads : 64 / D;  // such a job has two accumulators a head
  static constexpr int kWorkers = Backward ? 2 : 3;
  static constexpr int kOwnTensors = Backward ? 2 : 1;
  static constexpr int kOwnStages = D == 32 ? 6 : 2, kStreamedStages = D == 32 ? 5 : 3, kStepStages = 2;
};

template <class S>
struct alignas(1024) Worker {
  using Tile = bf16[kTile * S::kD];

  Tile own[S::kOwnStages][S::kOwnTensors];
  Tile streamed[S::kStreamedStages][2];
  uint4 staging[kWarps][64];  // private to a warp
  Step steps[S::kStepStages];
  Ring<S::kOwnStages> own_ring;
  Ring<S::kStreamedStages> streamed_ring;
  Ring<S::kStepStages> step_ring;

  DEVICE void init() {
    own_ring.init(1);
    streamed_ring.init(1);
    step_ring.init(32 + 1);  // each lane's copies, and the job
  }
};

template <class S>
DEVICE int jobs_per_tile(const AttentionParams& p) {
  return p.heads / S::kHeads + (S::kBackward ? p.heads / S::kKeyHeads : 0);
}

// The schedule lists a sequence's tiles last first, which is longest first for a job that
// owns queries. A job that owns keys takes the tile at the opposite end.
template <class S>
DEVICE Job find_job(const AttentionParams& p, uint32_t index) {
  uint32_t per_tile = jobs_per_tile<S>(p);
  const int* entry = p.schedule + 1 + 3 * (index / per_tile);
  int start = entry[0], end = entry[1], tile = entry[2];
  int group = index % per_tile, query_groups = p.heads / S::kHeads;
  if (S::kBackward && group >= query_groups) {
    return {kKeyGradient, (group - query_groups) * S::kKeyHeads, end - (tile + 1) * kTile, start, tile + 1};
  }
  int tiles = (end - start + kTile - 1) / kTile;
  return {S::kBackward ? kQueryGradient : kForward, group * S::kHeads, end - (tiles - tile) * kTile, start, tile + 1};
}

template <class S>
DEVICE void load_step(const AttentionParams& p, Worker<S>& w, Counts& sent, const Job& job, int step) {
  int stage = w.step_ring.await_empty(sent.steps++), lane = threadIdx.x % 32;
  Step& to = w.steps[stage];
  const BiasParams& bias = p.bias;
  if (bias.position && job.pass != kFinished) {
    bool owns_keys = job.pass == kKeyGradient;
    auto clamp = [](int value, int limit) { return max(min(value, limit - 1), 0); };
#pragma unroll 1
    for (int i = lane; i < kTile; i += 32) {
      copy_async(to.own_times + i, (owns_keys ? bias.key_times : bias.query_times) + clamp(job.row + i, p.rows));
      copy_async(to.streamed_times + i, (owns_keys ? bias.query_times : bias.key_times) + clamp(job.streamed_row(step) + i, p.rows));
    }
#pragma unroll 1
    for (int i = lane; i < 2 * kTile; i += 32) {
      int distance = step * kTile + (owns_keys ? i - (kTile - 1) : kTile - 1 - i), reach = bias.reach;
      copy_async(to.positions + i, bias.position + clamp(reach - 1 - distance, reach));
    }
  }
  w.step_ring.full[stage].arrive_after_copies();
  if (lane == 0) {
    to.job = job;
    w.step_ring.full[stage].arrive();
  }
}

// Loads one head of the keys' pair of tensors (K, V) or of the queries' (Q, dOut).
template <int Stages, int Tensors, int Values>
DEVICE void load_head(const AttentionParams& p, bf16 (&tiles)[Stages][Tensors][Values], Ring<Stages>& ring, uint32_t item,
                      bool keys, int head, int row) {
  int stage = ring.await_empty(item);
  if (elect_one()) {
    ring.full[stage].arrive_expecting(sizeof(tiles[0]));
    tma_load(tiles[stage][0], keys ? p.k : p.q, ring.full[stage], 0, head, row);
    if constexpr (Tensors == 2) tma_load(tiles[stage][1], keys ? p.v : p.d_out, ring.full[stage], 0, head, row);
  }
}

// The loading warp of a worker. After its first job it takes whichever is next. There is one
// increment of the counter for each job, so the counter wraps to 0 for the next launch.
template <class S>
DEVICE void feed(const AttentionParams& p, Worker<S>& w, int worker) {
  uint32_t jobs = max(min(*p.schedule, p.max_tiles), 0) * jobs_per_tile<S>(p);
  Counts sent;
  for (uint32_t index = worker * gridDim.x + blockIdx.x; index < jobs;) {
    Job job = find_job<S>(p, index);
    job.steps = max(min(job.steps, p.max_tiles), 1);
    bool owns_keys = S::kBackward && job.pass == kKeyGradient;
    for (int step = 0; step < job.steps; step++) {
      if (step == job.steps - 1 && threadIdx.x % 32 == 0) index = atomicInc(p.job_counter, jobs - 1);
      load_step(p, w, sent, job, step);
#pragma unroll 1
      for (int head = job.head; head < job.head + (owns_keys ? S::kKeyHeads : S::kHeads); head++) {
        if (step == 0) load_head(p, w.own, w.own_ring, sent.own++, owns_keys, head, job.row);
        load_head(p, w.streamed, w.streamed_ring, sent.streamed++, !owns_keys, head, job.streamed_row(step));
      }
    }
    index = warp_uniform(index) + S::kWorkers * gridDim.x;
  }
  load_step(p, w, sent, Job{kFinished}, 0);
}

// Where this thread's values lie in a 64×64 accumulator.
struct Fragment {
  int warp = threadIdx.x / 32 % kWarps, lane = threadIdx.x % 32;

  DEVICE int row(int i) const { return 16 * warp + lane / 4 + i / 2 % 2 * 8; }
  DEVICE int col(int i) const { return 2 * (lane % 4) + i / 4 * 8 + i % 2; }
};

// Writes one head of the own tile. It passes through shared memory so that each lane
// stores 16 bytes, and it cannot use the copy engine, as the rows before `start` are not ours.
template <int Values>
DEVICE void store_head(const AttentionParams& p, Matrix<bf16> to, const Job& job, int head, const float (&values)[Values],
                       float factor, uint4* staging) {
  Fragment at;
  auto piece = [&](int row, int vector) { return staging + row * 4 + (vector ^ row / 2 % 4); };
  auto pair = [&](int i) { return pack_bf16(values[i] * factor, values[i + 1] * factor); };
  UNROLL for (int first = 0; first < Values; first += 16) {  // 32 columns
    __syncwarp();
    UNROLL for (int i = first; i < first + 16; i += 8) {
      store_matrices(piece(at.lane % 16, (i - first) / 4 + at.lane / 16), pair(i), pair(i + 2), pair(i + 4), pair(i + 6));
    }
    __syncwarp();
    UNROLL for (int half = 0; half < 2; half++) {
      int row = job.row + at.row(2 * half), col = 2 * first + at.lane % 4 * kVector;
      uint4 vector = *piece(at.lane / 4 + 8 * half, at.lane % 4);
      if (row >= job.start && uint32_t(row) < p.rows && col < p.head_stride) {
        *reinterpret_cast<uint4*>(to.row(row) + (head * p.head_stride + col)) = vector;
      }
    }
  }
}

// Attention over short sequences. Each is cut into strips of 16 rows, and a block owns four neighbouring strips
// whatever sequences they belong to, so several short histories share a tile and none is mixed with another.
// The block streams every strip that these meet through shared memory, and each warp multiplies by those of its own.
#pragma once

#include "ampere.cuh"
#include "attention_layout.cuh"

constexpr int kStripRows = 16, kStripValues = 8, kStripWarps = 4, kStripThreads = 32 * kStripWarps;

// It follows the ScheduleHeader. See strips.go in internal/schedule.
struct StripLists {
  int count[2], offset[2];  // of the queries, and of the keys
};

// Up to 16 rows of one sequence, and the strips of the other side that they meet.
struct Strip {
  int row, position, first_met;
  uint32_t rows : 8, met : 24;
};

// A warp's 16×16 scores, and where this thread's lie.
using StripScores = float[kStripValues];

struct StripPlace {
  uint32_t lane = threadIdx.x % 32;

  DEVICE int row(int i) const { return lane / 4 + i / 2 % 2 * 8; }
  DEVICE int col(int i) const { return 2 * (lane % 4) + i / 4 * 8 + i % 2; }
};

// A job takes so many heads, side by side in a row. They share the work of the bias and the mask.
template <int Width, int Heads>
struct StripShape {
  static constexpr int kWidth = Width, kHeads = Heads, kCols = Width * Heads, kSteps = Width / 16, kVectors = kCols / kVector;
  static constexpr int kStripBytes = 2 * kStripRows * kCols;
  using Rows = Panels<2 * kCols>;
};

// Four strips of two tensors. Notes is whatever else a family needs of a strip's rows.
template <class S, class Notes>
struct alignas(128) StripStage {
  uint8_t strips[kStripWarps][2][S::kStripBytes];
  Notes notes[kStripWarps];
  alignas(16) Strip about[kStripWarps];
};

DEVICE void copy_vector_or_zeros(uint32_t to, const void* from, bool exists) {
  asm volatile("{\n.reg .pred p;\nsetp.eq.b32 p, %2, 0;\ncp.async.cg.shared.global.L2::128B [%0], [%1], 16, p;\n}" ::"r"(to), "l"(from), "r"(int(exists)) : "memory");
}

DEVICE void prefetch_words(const int* words) { asm volatile("prefetch.global.L2 [%0];" ::"l"(words)); }

// One tensor's strip in shared memory.
template <class S>
struct SharedStrip {
  uint32_t address;

  DEVICE explicit SharedStrip(const uint8_t* bytes) : address(shared_address(bytes)) {}

  // Rows past the strip's, and columns past a head's, become zeros.
  DEVICE void copy(const Source& from, const Strip& strip, int first_head) const {
    constexpr int kPerHead = S::kWidth / kVector, kDown = 32 / S::kVectors;
    uint32_t lane = Fragment().lane, vector = lane % S::kVectors, first = lane / S::kVectors, row_bytes = from.row_bytes;
    int bytes = int(from.used_bytes) - 16 * int(vector % kPerHead), rows = bytes > 0 ? int(strip.rows) - int(first) : 0;
    const uint8_t* at = from.data + uint64_t(strip.row + first) * row_bytes + ((first_head + vector / kPerHead) * uint32_t(from.head_bytes) + 16 * (vector % kPerHead));
    uint32_t offset = S::Rows::offset(first, vector);
    auto copy_rows = [&](auto copy) {
      UNROLL for (int i = 0; i < kStripRows; i += kDown) copy(address + (offset ^ S::Rows::offset(i, 0)), at + uint64_t(i) * row_bytes, i < rows);
    };
    if (from.used_bytes % 16 == 0) {  // whole vectors take a third of the instructions
      copy_rows(copy_vector_or_zeros);
    } else {
      copy_rows([&](uint32_t to, const void* at, bool exists) { copy_vector_async(to, at, exists ? min(bytes, 16) : 0); });
    }
  }

  // 16 columns as the left operand of a product or, transposed, as the right one of a sum over the rows.
  template <bool Transposed = false>
  DEVICE void load(uint32_t (&pairs)[4], int step) const {
    ldmatrix<Transposed>(pairs, address + (S::Rows::offset(threadIdx.x % 16, threadIdx.x % 32 / 16) ^ 32 * step));
  }

  // 16 columns as the right operand of a sum over them.
  DEVICE void load_right(uint32_t (&pairs)[4], int step) const {
    ldmatrix(pairs, address + (S::Rows::offset(threadIdx.x % 8 + threadIdx.x % 32 / 16 * 8, threadIdx.x / 8 % 2) ^ 32 * step));
  }
};

// One tensor's own strip, in registers.
template <class S>
struct OwnStrip {
  uint32_t steps[S::kCols / 16][4];

  DEVICE void load(SharedStrip<S> from) {
    UNROLL for (int step = 0; step < S::kCols / 16; step++) from.load(steps[step], step);
  }

  // scores = own · otherᵀ, for one head.
  DEVICE void multiply(StripScores& scores, SharedStrip<S> other, int head) const {
    UNROLL for (float& score : scores) score = 0;
    UNROLL for (int step = head * S::kSteps; step < (head + 1) * S::kSteps; step++) {
      uint32_t right[4];
      other.load_right(right, step);
      mma<bf16>(scores, steps[step], right[0], right[1]);
      mma<bf16>(scores + 4, steps[step], right[2], right[3]);
    }
  }
};

// A strip of a result. Value i lies in the row of score i % 4.
template <class S>
struct StripSums {
  float values[S::kCols / 2] = {};

  DEVICE float* of(int head) { return values + head * S::kWidth / 2; }

  // Adds weights · other, for one head.
  DEVICE void add(const StripScores& weights, SharedStrip<S> other, int head) {
    uint32_t left[4], right[4];
    UNROLL for (int i = 0; i < 4; i++) left[i] = pack_bf16(weights[2 * i], weights[2 * i + 1]);
    UNROLL for (int step = head * S::kSteps; step < (head + 1) * S::kSteps; step++) {
      other.template load<true>(right, step);
      mma<bf16>(values + 8 * step, left, right[0], right[1]);
      mma<bf16>(values + 8 * step + 4, left, right[2], right[3]);
    }
  }

  // It passes through a strip's room in shared memory, so that lanes store whole vectors.
  DEVICE void store(const Destination& to, const Strip& strip, int first_head, float scale, uint8_t* room) const {
    constexpr int kPerHead = S::kWidth / kVector, kDown = 32 / S::kVectors;
    StripPlace at{uint32_t(Fragment().lane)};
    UNROLL for (int i = 0; i < S::kCols / 2; i += 2) {
      *reinterpret_cast<uint32_t*>(room + S::Rows::offset(at.row(i), i / 4) + 4 * (at.lane % 4)) = pack_bf16(values[i] * scale, values[i + 1] * scale);
    }
    __syncwarp();
    int vector = at.lane % S::kVectors, col = vector % kPerHead * kVector;
    UNROLL for (int i = 0; i < kStripRows; i += kDown) {
      int row = at.lane / S::kVectors + i;
      uint4 bits = *reinterpret_cast<const uint4*>(room + S::Rows::offset(row, vector));
      if (row < strip.rows && col < to.head_stride) {
        *reinterpret_cast<uint4*>(to.rows.row(strip.row + row) + (first_head + vector / kPerHead) * to.head_stride + col) = bits;
      }
    }
  }
};

// What each warp owns. It is seldom read, and registers are short.
__shared__ Strip own_strips[kStripWarps];
__shared__ int first_heads[kStripWarps];

// What a persistent block does. With splits of 4 its warps own the same strip, and each takes one of a stage's.
template <class S, class Notes, bool OwnsKeys>
struct StripJob {
  using Stage = StripStage<S, Notes>;

  // ORs the lanes' values into a uniform register, which spares an ordinary one.
  static DEVICE int uniform(int value) { return __reduce_or_sync(kAllLanes, value); }

  const AttentionParams& p;
  Stage (&stages)[2];
  const int warp = uniform(threadIdx.x / 32);
  int& head = first_heads[warp];
  Strip& own = own_strips[warp];
  int first_streamed, end_streamed;
  int streamed;  // where the schedule lists them
  MaskRule rule;

  // Calls run() for each of the block's jobs: the first, and every stride-th after it.
  template <class Run>
  DEVICE void for_each(uint32_t job, uint32_t stride, bool split, Run run) {
    const ScheduleHeader& header = *reinterpret_cast<const ScheduleHeader*>(p.schedule);
    const StripLists& lists = *reinterpret_cast<const StripLists*>(&header + 1);
    if (header.fingerprint != p.fingerprint) return;
    rule.before = uniform(header.mask.before), rule.after = uniform(header.mask.after);
    streamed = uniform(lists.offset[!OwnsKeys]);
    for (;; job += stride) {
      const Strip* owned = reinterpret_cast<const Strip*>(p.schedule + lists.offset[OwnsKeys]);
      uint32_t groups = p.heads / S::kHeads, lane = Fragment().lane, count = lists.count[OwnsKeys];
      auto first_of = [&](uint32_t job) { return job / groups * (split ? 1 : kStripWarps); };
      uint32_t mine = first_of(job) + (split ? 0 : lane % kStripWarps), later = first_of(job + stride);
      if (first_of(job) >= count) return;
      // A job waits for its strips, then for those that they meet, then for the rows. Short sequences meet strips of their own number.
      if (later < count && lane < 2) prefetch_words(p.schedule + lists.offset[lane] + 4 * min(later, uint32_t(lists.count[lane])));
      Strip strip = mine < count ? owned[mine] : Strip{};
      __syncwarp();
      if (lane == warp) own = strip, head = job % groups * S::kHeads;
      __syncwarp();
      first_streamed = __reduce_min_sync(kAllLanes, strip.met ? strip.first_met : INT_MAX);
      end_streamed = __reduce_max_sync(kAllLanes, strip.first_met + int(strip.met));
      run();
    }
  }

  DEVICE uint8_t* room(int stage, int tensor) const { return stages[stage].strips[warp][tensor]; }

  // The key's position less the query's, at row 0 and column 0.
  DEVICE int distance(const Strip& other) const { return OwnsKeys ? own.position - other.position : other.position - own.position; }

  // Replaces the values outside the mask's band and, if asked, those past the other strip's rows.
  DEVICE void hide(StripScores& values, const Strip& other, float hidden, bool hides_padding) const {
    int to_col = other.position - own.position, low = OwnsKeys ? rule.after : rule.before, high = OwnsKeys ? rule.before : rule.after;
    int cols = hides_padding ? other.rows : kStripRows;
    if (to_col - (kStripRows - 1) >= -low & to_col + (kStripRows - 1) <= high & cols == kStripRows) return;
    StripPlace at;
    uint32_t width = uint32_t(low) + high, into_band = uint32_t(to_col) + low;
    UNROLL for (int i = 0; i < kStripValues; i++) {
      if (into_band + (at.col(i) - at.row(i)) > width | at.col(i) >= cols) values[i] = hidden;
    }
  }

  // Loads the own strips of so many tensors, and calls visit(other, first, second, notes) for each strip that they meet.
  // copy_notes(notes, strip) starts the warp's copies of those. Afterwards the stages are free.
  template <int Tensors, class CopyNotes, class Visit>
  DEVICE void walk(OwnStrip<S> (&owned)[Tensors], bool split, CopyNotes copy_notes, Visit visit) {
    constexpr int kOwnSource = OwnsKeys ? kK : kQ, kStreamedSource = OwnsKeys ? kQ : kK;
    // Each lane holds one word of the warp's next strip, which spares registers.
    auto word_of = [&](int first) { return first < end_streamed - warp ? p.schedule[streamed + 4 * (first + warp) + Fragment().lane % 4] : 0; };
    auto send = [&](int stage, int word) {
      const Strip strip{__shfl_sync(kAllLanes, word, 0), 0, 0, __shfl_sync(kAllLanes, uint32_t(word), 3) & 0xFF};
      if (strip.rows == 0) return;
      UNROLL for (int t = 0; t < 2; t++) SharedStrip<S>(room(stage, t)).copy(p.sources[kStreamedSource + t], strip, head);
      copy_notes(stages[stage].notes[warp], strip);
      if (int lane = Fragment().lane; lane < 4) reinterpret_cast<int*>(stages[stage].about + warp)[lane] = word;
    };
    int first = min(first_streamed, end_streamed);
    int now = word_of(first), next = word_of(first + kStripWarps);
    UNROLL for (int t = 0; t < Tensors; t++) SharedStrip<S>(room(1, t)).copy(p.sources[kOwnSource + t], own, head);
    send(0, now);
    await_all_copies();
    __syncthreads();
    UNROLL for (int t = 0; t < Tensors; t++) owned[t].load(SharedStrip<S>(room(1, t)));
    __syncwarp();
    for (int stage = 0; first < end_streamed; first += kStripWarps, stage ^= 1) {
      send(stage ^ 1, next);
      next = word_of(first + 2 * kStripWarps);
      int begin = max(own.first_met - first, split ? warp : 0), end = min(own.first_met + int(own.met) - first, split ? warp + 1 : kStripWarps);
      _Pragma("unroll 1") for (int i = begin; i < end; i++) {
        const Stage& from = stages[stage];
        visit(Strip(from.about[i]), SharedStrip<S>(from.strips[i][0]), SharedStrip<S>(from.strips[i][1]), from.notes[i]);
      }
      await_all_copies();
      __syncthreads();
    }
  }
};

// A shape's kernels, and how many blocks of each a multiprocessor should hold. The blocks
// of a backward pass own queries and keys in turn, since those read the same rows.
#define STRIP_KERNEL(family, Params, way, blocks, width, heads)                                        \
  KERNEL(kStripThreads, blocks) family##_strips_##way##_##width##x##heads(const __grid_constant__ Params p) { \
    way<StripShape<width, heads>>(p);                                                                  \
  }
#define STRIP_KERNELS(family, Params, forward_blocks, backward_blocks, width, heads) \
  STRIP_KERNEL(family, Params, forward, forward_blocks, width, heads)                \
  STRIP_KERNEL(family, Params, backward, backward_blocks, width, heads)

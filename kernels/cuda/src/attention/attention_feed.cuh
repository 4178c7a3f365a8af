// The loading warp of a worker: it walks each job's tiles and fills the rings.
#pragma once

#include "ampere.cuh"
#include "attention_jobs.cuh"
#include "hopper.cuh"

// Starts the copy of one head of a tile. On Hopper one lane calls it, and on Ampere all do.
template <int RowBytes, int ElementBytes, int Span = 1>
DEVICE void copy_tile(uint8_t* to, const Source& from, Barrier& done, int head, int row, int pad) {
  using P = Panels<RowBytes>;
#if HOPPER
  // The map's third dimension is the 64 rows from `row` on, so those before it are out of bounds.
  UNROLL for (int panel = 0; panel < P::kCount; panel++) {
    tma_load(to + panel * Span * P::kBytes, reinterpret_cast<const TensorMap&>(from), done, panel * P::kRowBytes / ElementBytes, head, -pad, row);
  }
#else
  constexpr int kAcross = RowBytes / 16, kDown = 32 / kAcross;
  int vector = threadIdx.x % kAcross, first = threadIdx.x % 32 / kAcross;
  int bytes = max(min(int(from.used_bytes) - 16 * vector, 16), 0);
  int64_t row_bytes = from.row_bytes;
  const uint8_t* at = from.data + (row - pad + first) * row_bytes + head * from.head_bytes + 16 * vector;
  uint32_t offset = P::offset(first, vector);
  auto copy_rows = [&](auto bytes_of_row) {
#pragma unroll 1
    for (int lap = 0; lap < kTile; lap += 8 * kDown) {
      UNROLL for (int i = 0; i < 8 * kDown; i += kDown, at += kDown * row_bytes) {
        uint32_t swizzled = (offset ^ P::offset(i % 8, 0)) + (lap + i / 8 * 8) * P::kRowBytes;
        copy_vector_async(shared_address(to) + swizzled, at, bytes_of_row(first + lap + i));
      }
    }
  };
  // One warp feeds four, and a copy of constant size takes a third of the instructions.
  if (pad == 0 && from.used_bytes == RowBytes) {
    copy_rows([](int) { return 16; });
  } else {
    copy_rows([&](int i) { return i >= pad ? bytes : 0; });
  }
#endif
}

// Fills the ring's next stage with `bytes`, by copies(stage, barrier).
template <class AnyRing, class Copies>
DEVICE void fill(AnyRing& ring, uint32_t& item, int bytes, Copies copies) {
  int stage = ring.await_empty(item++);
#if HOPPER
  if (elect_one()) {
    ring.full[stage].arrive_expecting(bytes);
    copies(stage, ring.full[stage]);
  }
#else
  copies(stage, ring.full[stage]);
  ring.full[stage].arrive_after_copies();
#endif
}

template <class S>
struct Feeder : JobReader<S> {
  using Job = JobReader<S>;
  using Job::p, Job::w, Job::pass, Job::head, Job::split, Job::members, Job::key_head;
  using Job::lane, Job::splits, Job::next_tile, Job::locate, Job::first_offset;
  using Window = typename Job::Window;

  Counts sent;

  template <class Visit>
  static DEVICE void by_lanes(int count, Visit visit) {
    int lane = Feeder::lane();
    UNROLL for (int first = 0; first < count; first += 32) visit(first + lane);
  }

  // The tiles of a step. Any that it lacks are all padding.
  struct Streamed {
    Tile tiles[S::kSpan];
    int sources[S::kSpan];
  };

  // What the lane's member sees of a tile, whose bit of the window is given.
  DEVICE int visibility_of(const Tile& streamed, const Window& window, uint32_t bit) const {
    const Tile& own = w.entries[this->lane_member()].tile;
    int visibility = !(window.met & bit) ? kHidden : window.full & bit ? kFull : kPartial;
    if constexpr (S::kSoftmax) {  // so that one test tells whether the scores need more than their scale
      if (!S::kIsPlain && (p.scales_early || p.visible.data) || streamed.pad | (S::kIsSinglePass ? own.pad : 0)) visibility = min(visibility, kPartial);
    }
    if constexpr (S::kTriesFewBuckets) {
      bool is_far = p.bias.position && !p.dense.values && abs(streamed.position - own.position) > kTile;
      if (is_far && visibility == kFull) visibility = kFar;
    }
    return visibility;
  }

  // A word with a byte from each member's lane.
  DEVICE uint32_t by_member(uint32_t byte) const { return S::kMembers == 1 ? byte : __reduce_or_sync(kAllLanes, byte << 8 * this->lane_member()); }

  // `chosen` is the step's bits of the window.
  DEVICE void send_step(const Streamed& streamed, const Window& window, uint32_t chosen, bool last) {
    uint32_t first_bit = S::kSpan == 1 ? chosen : chosen & -chosen;
    int seen[2];
    seen[0] = seen[1] = visibility_of(streamed.tiles[0], window, first_bit);
    if constexpr (S::kSpan > 1) {  // a tile that the step lacks is padding, for which HSTU needs no mask
      if (S::kSoftmax || chosen != first_bit) seen[1] = visibility_of(streamed.tiles[1], window, chosen ^ first_bit);
    }
    uint32_t of_step = by_member(seen[0] == seen[1] ? seen[0] : kPartial) | last << 24;
    int lane = this->lane(), stage = w.step_ring.await_empty(sent.steps++);
    UNROLL for (int t = 0; t < S::kSpan; t++) {
      const Tile& tile = streamed.tiles[t];
      Step& step = w.steps[stage][t];
      uint32_t of_tile = (S::kSpan > 1 ? by_member(seen[t]) : 0) | pass << 24;
      int offset = S::kSoftmax || !S::kTakesTimes ? 0 : first_offset(tile);
      if (lane == 0) {  // which also announces the step
        reinterpret_cast<int4*>(&step)[0] = make_int4(tile.row, tile.pad, tile.position, of_step);
        reinterpret_cast<int4*>(&step)[1] = make_int4(of_tile, head, split | (chosen != 0) << 16, offset);
        _Pragma("unroll 1") for (int member = 0; member < S::kMembers; member++) {  // unrolled, it would spill
          const Entry& e = w.entries[member];
          reinterpret_cast<int4&>(step.members[member]) = make_int4(e.tile.row, e.tile.pad, e.tile.position, S::kTiledBias ? e.first_meeting : e.sequence);
        }
      }
    }
    w.step_ring.full[stage].arrive_if(lane == 0);
    __syncwarp();  // the step also comes with its tiles, whichever lane sends those
  }

  DEVICE void copy_bias(BiasStep<S::kMembers, S::kFP8>& to, const Tile& streamed, int source) {
    const RelativeBias& bias = p.bias;
    if constexpr (S::kFP8) {
      UNROLL for (int i = 0; i < kTile; i += 32) copy_async(to.key_scales + lane() + i, p.k_scales.row(streamed.row_at(lane() + i)) + head);
    }
    if (bias.position) {
      const int64_t* times = source == kQ ? bias.query_times : source == kK ? bias.key_times : bias.cached_times;
      by_lanes(kTile, [&](int i) { copy_async(to.streamed_times + i, times + streamed.row_at(i)); });
      times = owns_keys(pass) ? bias.key_times : bias.query_times;
      by_lanes(S::kMembers * kTile, [&](int i) { copy_async(to.own_times[0] + i, times + w.entries[i / kTile].tile.row_at(i % kTile)); });
      int centre = bias.centre, first = first_offset(streamed);
      by_lanes((S::kMembers + 1) * kTile, [&](int i) {
        int key_less_query = owns_keys(pass) ? -(first + i) : first + i;
        copy_async(to.positions + i, bias.position + (centre + max(min(key_less_query, centre), -centre)));
      });
    }
  }

  DEVICE void send_facts(const Tile& streamed) {
    int stage = w.bias_ring.await_empty(sent.biases++);
#pragma unroll 1
    for (int fact = 0; fact < (p.dropout.random.keys ? kFacts : kDropoutSeed); fact++) {
      const float* from = p.query_facts.row(fact * p.heads + head);
      UNROLL for (int i = 0; i < kTile; i += 32) copy_async(w.biases[stage]->facts[fact] + lane() + i, from + streamed.row_at(lane() + i));
    }
    w.bias_ring.full[stage].arrive_after_copies();
  }

  DEVICE void send_own(int which_head) {
    int tensors = S::kIsBackward && sums_score_gradients(pass) ? 2 : 1, source = owns_keys(pass) ? kK : kQ;
    int members = S::kIsSinglePass ? S::kMembers : this->members;  // there an absent tile is multiplied too
    fill(w.own_ring, sent.own, members * tensors * kTile * S::kKeyBytes, [&](int stage, Barrier& done) {
#pragma unroll 1
      for (int i = 0; i < members * tensors; i++) {
        int member = tensors == 2 ? i / 2 : i, tensor = i - member * tensors;
        const Tile& tile = w.entries[member].tile;
        copy_tile<S::kKeyBytes, S::kFP8 ? 1 : 2>(w.own[stage][member][tensor], p.sources[source + tensor], done, which_head, tile.row, tile.pad);
      }
    });
  }

  template <int RowBytes, int ElementBytes>
  DEVICE void send_streamed(const Streamed& streamed, int tensor, int which_head) {
    fill(w.streamed_ring, sent.streamed, S::kSpan * kTile * RowBytes, [&](int stage, Barrier& done) {
      UNROLL for (int t = 0; t < S::kSpan; t++) {
        copy_tile<RowBytes, ElementBytes, S::kSpan>(w.streamed[stage] + t * Panels<RowBytes>::kBytes, p.sources[streamed.sources[t] + tensor], done,
                                                    which_head, streamed.tiles[t].row, streamed.tiles[t].pad);
      }
    });
  }

  DEVICE void send_biases(const Streamed& streamed) {
    int stage = w.bias_ring.await_empty(sent.biases++);
    UNROLL for (int t = 0; t < S::kSpan; t++) copy_bias(w.biases[stage][t], streamed.tiles[t], streamed.sources[t]);
    w.bias_ring.full[stage].arrive_after_copies();
  }

  // Sends all that goes with a step.
  DEVICE void send_tiles(const Streamed& streamed, bool first) {
    if constexpr (S::kSoftmax) {
      if (S::kIsBackward && owns_keys(pass)) send_facts(streamed.tiles[0]);
    } else if constexpr (S::kTakesTimes) {
      if (has_bias_steps<S>(p)) send_biases(streamed);
    }
    // Of a head's two tiles, the one that is needed longer comes second.
    int swap = S::kIsBackward && sums_score_gradients(pass);
#pragma unroll 1
    for (int h = head; h < head + S::heads(pass); h++) {
      int streamed_head = S::kSoftmax && !owns_keys(pass) ? key_head : h;
      if (first && !S::kIsPlain) send_own(S::kSoftmax && owns_keys(pass) ? key_head : h);
      send_streamed<S::kKeyBytes, S::kFP8 ? 1 : 2>(streamed, swap, streamed_head);
      send_streamed<S::kValueBytes, 2>(streamed, 1 - swap, streamed_head);
    }
  }

  // One warp's instructions, each waiting on the one before, can take longer than a step's products.
  // So the lanes look at 32 tiles at once. at_last() is called before the last step is sent.
  template <class AtLast>
  DEVICE void walk(AtLast at_last) {
    int next = next_tile(-kNoTile);
    if (next == kNoTile) at_last(), send_step({}, {}, 0, true);
    if (S::kIsPlain && next != kNoTile) send_own(head);  // it has room early, and travels while the first step is found
    for (bool first = true; next != kNoTile;) {
      const int start = next;
      const Window window = this->window_from(start);
      next = next_tile(start + 32 * splits());
      bool turns = false;  // keys meet every tile again for each query head that shares them
      if constexpr (S::kSoftmax && S::kIsBackward) {
        turns = next == kNoTile && owns_keys(pass) && head + 1 < (key_head + 1) * p.group;
        if (turns) next = next_tile(-kNoTile);
      }
      for (uint32_t left = window.any(); left; first = false) {
        Streamed streamed;
        uint32_t chosen = left;
        UNROLL for (int t = 0; t < S::kSpan; t++) {
          bool lacking = t > 0 && !left;
          streamed.sources[t] = owns_keys(pass) ? kQ : kK;
          streamed.tiles[t] = locate(abs(start + (__ffs(lacking ? chosen : left) - 1) * splits()), streamed.sources[t]);
          if (lacking) streamed.tiles[t].pad = kTile;
          left &= left - 1;
        }
        bool last = !left && next == kNoTile;
        if (last) at_last();
        send_step(streamed, window, chosen ^ left, last);
        send_tiles(streamed, first);
      }
      head += turns;
    }
  }

  // Read afresh each time, for want of a register.
  static DEVICE uint32_t blocks() {
    uint32_t count;
    asm volatile("mov.u32 %0, %%nctaid.x;" : "=r"(count));
    return count;
  }

  // After its first job a worker takes whichever is next. There is one increment of the
  // counter for each job, so the counter wraps to 0 for the next launch.
  DEVICE void run(int worker) {
    bool is_chosen = this->is_chosen();
    this->read_header();
    uint32_t jobs = is_chosen ? this->all_units() * this->jobs_per_unit() : 0;
    for (uint32_t job = worker * gridDim.x + blockIdx.x; job < jobs; job = warp_uniform(job) + S::kWorkers * blocks()) {
      auto claim_next = [&] {
        if (lane() == 0) job = atomicInc(p.job_counter, jobs - 1);
      };
      this->take(job) ? walk(claim_next) : claim_next();
    }
    if constexpr (S::kIsSinglePass) w.spare.out_of_jobs.arrive_if(lane() == 0);
    int stage = w.step_ring.await_empty(sent.steps);
    if (lane() == 0) w.steps[stage]->pass = kFinished;
    w.step_ring.full[stage].arrive_if(lane() == 0);
    if (!HOPPER) await_all_copies();
  }
};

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

  // `chosen` is the step's bits of the window.
  DEVICE void send_step(const Streamed& streamed, const Window& window, uint32_t chosen, bool last) {
    Step step{{}, {}, chosen != 0, last, pass, head, split};
    UNROLL for (int m = 0; m < S::kMembers; m++) {
      step.visibility[m] = window.visibility(m, chosen), step.members[m] = {w.entries[m].tile, w.entries[m].sequence};
      if constexpr (S::kSoftmax) {  // so that one test tells whether the scores need more than their scale
        int pads = streamed.tiles[0].pad | streamed.tiles[S::kSpan - 1].pad | (S::kIsSinglePass ? step.members[m].own.pad : 0);
        if (p.scales_early || p.visible.data || pads) step.visibility[m] = min(step.visibility[m], kPartial);
      }
      if constexpr (S::kTriesFewBuckets) {
        bool is_far = p.bias.position && !p.dense.values && abs(streamed.tiles[0].position - step.members[m].own.position) > kTile;
        if (is_far && step.visibility[m] == kFull) step.visibility[m] = kFar;
      }
    }
    int lane = this->lane(), stage = w.step_ring.await_empty(sent.steps++);
    UNROLL for (int t = 0; t < S::kSpan; t++) {
      step.streamed = streamed.tiles[t], step.first_offset = S::kSoftmax ? 0 : first_offset(step.streamed);
      if (lane == 0) {
        UNROLL for (int i = 0; i < 2 + S::kMembers; i++) reinterpret_cast<int4*>(w.steps[stage] + t)[i] = reinterpret_cast<const int4*>(&step)[i];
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

  // Sends all that goes with a step.
  DEVICE void send_tiles(const Streamed& streamed, bool first) {
    if constexpr (S::kSoftmax) {
      if (S::kIsBackward && owns_keys(pass)) send_facts(streamed.tiles[0]);
    } else if (has_bias_steps<S>(p)) {
      int stage = w.bias_ring.await_empty(sent.biases++);
      UNROLL for (int t = 0; t < S::kSpan; t++) copy_bias(w.biases[stage][t], streamed.tiles[t], streamed.sources[t]);
      w.bias_ring.full[stage].arrive_after_copies();
    }
    // Of a head's two tiles, the one that is needed longer comes second.
    int swap = S::kIsBackward && sums_score_gradients(pass);
#pragma unroll 1
    for (int h = head; h < head + S::heads(pass); h++) {
      int streamed_head = S::kSoftmax && !owns_keys(pass) ? key_head : h;
      if (first) send_own(S::kSoftmax && owns_keys(pass) ? key_head : h);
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

  // After its first job a worker takes whichever is next. There is one increment of the
  // counter for each job, so the counter wraps to 0 for the next launch.
  DEVICE void run(int worker) {
    uint32_t jobs = this->count();
    for (uint32_t job = worker * gridDim.x + blockIdx.x; job < jobs; job = warp_uniform(job) + S::kWorkers * gridDim.x) {
      auto claim_next = [&] {
        if (lane() == 0) job = atomicInc(p.job_counter, jobs - 1);
      };
      this->take(job) ? walk(claim_next) : claim_next();
    }
    int stage = w.step_ring.await_empty(sent.steps);
    if (lane() == 0) w.steps[stage]->pass = kFinished;
    w.step_ring.full[stage].arrive_if(lane() == 0);
    if (!HOPPER) await_all_copies();
  }
};

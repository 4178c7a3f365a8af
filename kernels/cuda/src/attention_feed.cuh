// The loading warp of a worker: it takes jobs, walks their tiles and fills the rings.
#pragma once

#include "ampere.cuh"
#include "attention_layout.cuh"
#include "hopper.cuh"

constexpr int kNoTile = 1 << 30;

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
struct Feeder {
  const typename S::Params& p;
  Worker<S>& w;
  Counts sent;
  int pass, head, split, members;
  int key_head;  // softmax only: `head` is then that of the queries

  static DEVICE int lane() { return Fragment().lane; }
  template <class Visit>
  static DEVICE void by_lanes(int count, Visit visit) {
    int lane = Feeder::lane();
#pragma unroll 1
    for (int first = 0; first < count; first += 32) visit(first + lane);
  }
  DEVICE int splits() const { return S::kSplitsKeys ? p.splits : 1; }
  DEVICE const ScheduleHeader& header() const { return *reinterpret_cast<const ScheduleHeader*>(p.schedule); }

  DEVICE int units(int side) const { return S::kMembers == 1 ? header().sides[side].entry_count : header().sides[side].pair_count; }
  DEVICE uint32_t all_units() const { return max(S::kIsSinglePass ? 0 : units(0), S::kIsBackward ? units(1) : 0); }
  DEVICE int key_groups() const {
    if constexpr (S::kSoftmax) return p.key_heads;
    return p.heads / S::kKeyHeads;
  }
  DEVICE uint32_t query_groups() const { return S::kIsSinglePass ? 0 : p.heads / S::kQueryHeads; }
  DEVICE uint32_t jobs_per_unit() const { return query_groups() * splits() + (S::kIsBackward ? key_groups() * (S::kSeparateKV ? 2 : 1) : 0); }

  // The jobs of the n-th queries and the n-th keys are neighbours, since they mostly read the same
  // sequence. But where their code would not fit the instruction cache together, or their heads the
  // L2 cache, they are spread over several laps through the schedule. False if this side has no n-th.
  DEVICE bool take(uint32_t job) {
    constexpr bool kLaps = S::kIsBackward || S::kMembers > 1;
    uint32_t groups = kLaps && p.lap_jobs ? p.lap_jobs : jobs_per_unit(), unit = job / groups, group = job % groups;
    if (kLaps && p.lap_jobs) group += unit / all_units() * groups, unit %= all_units();
    pass = S::kIsBackward ? kGradQ : kForward;
    split = group & splits() - 1;
    if constexpr (!S::kIsBackward) {
      group >>= __ffs(splits()) - 1;
    } else if (S::kIsSinglePass || group >= query_groups()) {
      group -= query_groups();
      pass = !S::kSeparateKV ? kGradKV : group < key_groups() ? kGradK : kGradV;
      if (pass == kGradV) group -= key_groups();
    }
    head = p.first_head + group * S::heads(pass);
    if constexpr (S::kSoftmax) {
      key_head = owns_keys(pass) ? head : uint32_t(head) / p.group;
      if (owns_keys(pass)) head *= p.group;
    }
    if (S::kIsBackward && !S::kIsSinglePass && unit >= units(owns_keys(pass))) return false;

    const auto& side = header().sides[owns_keys(pass)];
    int pair = S::kMembers == 1 ? 2 * unit : p.schedule[side.pairs + unit];
    members = 1 + pair % 2;
    constexpr int kWords = sizeof(Entry) / sizeof(int), kPadWord = offsetof(Entry, tile.pad) / sizeof(int);
    __syncwarp();
    UNROLL for (int m = 0; m < S::kMembers; m++) {
      int word = min(lane(), kWords - 1), listed = p.schedule[side.entries + (pair / 2 + min(m, members - 1)) * kWords + word];
      if (lane() < kWords) reinterpret_cast<int*>(w.entries + m)[word] = m < members ? listed : word == kPadWord ? kTile : 0;
    }
    __syncwarp();
    return true;
  }

  // The first tile from `from` on that is in this split and that a member meets. Each lane tries one run.
  DEVICE int next_tile(int from) const {
    int lane = this->lane();
    Entry::Run run = w.entries[lane % S::kMembers].runs[min(lane / S::kMembers, Entry::kRuns - 1)];
    int tile = max(from, run.first);
    tile += split - tile & splits() - 1;
    return __reduce_min_sync(kAllLanes, tile < run.end ? tile : kNoTile);
  }

  // Bit i of each mask is about the i-th of 32 tiles of this split.
  struct Window {
    uint32_t met[S::kMembers], full[S::kMembers];

    DEVICE uint32_t any() const { return met[0] | met[S::kMembers - 1]; }
    DEVICE uint8_t visibility(int member, uint32_t tiles) const { return !!(met[member] & tiles) + (tiles && (full[member] & tiles) == tiles); }
  };

  DEVICE Window window_from(int first) const {
    int tile = first + lane() * splits();
    auto holds = [&](Entry::Run run) { return tile >= run.first & tile < run.end; };
    Window window;
    UNROLL for (int m = 0; m < S::kMembers; m++) {
      const Entry& e = w.entries[m];
      window.met[m] = __ballot_sync(kAllLanes, holds(e.runs[0]) | holds(e.runs[1]) | holds(e.runs[2]));
      window.full[m] = __ballot_sync(kAllLanes, holds(e.full));
    }
    return window;
  }

  // Finds a tile by its number. `source` moves on to the cache's tensors if it lies there.
  DEVICE Tile locate(int number, int& source) const {
    const Entry& e = w.entries[0];
    if (!S::kIsBackward && e.cached > 0) {
      uint32_t per_page = (p.page_size + kTile - 1) / kTile, page = number / per_page;
      int in_page = (number - page * per_page) * kTile, key = page * p.page_size + in_page;
      if (key < e.cached) {
        int pad = kTile - min(kTile, min(p.page_size - in_page, e.cached - key));
        source = kCachedK;
        return {p.schedule[header().pages + e.first_page + page] * p.page_size + in_page, pad, key - pad};
      }
      uint32_t whole_pages = uint32_t(e.cached) / p.page_size;
      number -= whole_pages * per_page + (e.cached - whole_pages * p.page_size + kTile - 1) / kTile;
    }
    int first = number * kTile - (-e.other_count & kTile - 1);
    return {e.other_row + max(first, 0), max(-first, 0), e.other_position + first};
  }

  DEVICE int first_offset(const Tile& streamed) const {
    return streamed.position - max(w.entries[0].tile.position, w.entries[members - 1].tile.position) - (kTile - 1);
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
      by_lanes(members * kTile, [&](int i) { copy_async(to.own_times[0] + i, times + w.entries[i / kTile].tile.row_at(i % kTile)); });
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
      const Window window = window_from(start);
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
    uint32_t jobs = header().fingerprint != p.fingerprint ? 0 : all_units() * jobs_per_unit();
    for (uint32_t job = worker * gridDim.x + blockIdx.x; job < jobs; job = warp_uniform(job) + S::kWorkers * gridDim.x) {
      auto claim_next = [&] {
        if (lane() == 0) job = atomicInc(p.job_counter, jobs - 1);
      };
      take(job) ? walk(claim_next) : claim_next();
    }
    int stage = w.step_ring.await_empty(sent.steps);
    if (lane() == 0) w.steps[stage]->pass = kFinished;
    w.step_ring.full[stage].arrive_if(lane() == 0);
    if (!HOPPER) asm volatile("cp.async.wait_all;" ::: "memory");
  }
};

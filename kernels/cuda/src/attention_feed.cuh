// The loading warp of a worker: it takes jobs, walks their tiles and fills the rings.
#pragma once

#include "ampere.cuh"
#include "attention_layout.cuh"
#include "hopper.cuh"

constexpr int kNoTile = 1 << 30;

// Starts the copy of one head of a tile. On Hopper one lane calls it, and on Ampere all do.
template <int RowBytes, int ElementBytes>
DEVICE void copy_tile(uint8_t* to, const Source& from, Barrier& done, int head, int row, int pad) {
  using P = Panels<RowBytes>;
#if HOPPER
  // The map's third dimension is the 64 rows from `row` on, so those before it are out of bounds.
  UNROLL for (int panel = 0; panel < P::kCount; panel++) {
    tma_load(to + panel * P::kBytes, reinterpret_cast<const TensorMap&>(from), done, panel * P::kRowBytes / ElementBytes, head, -pad, row);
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
  DEVICE int splits() const { return S::kSplitsKeys ? p.splits : 1; }
  DEVICE const ScheduleHeader& header() const { return *reinterpret_cast<const ScheduleHeader*>(p.schedule); }

  DEVICE int units(int side) const { return S::kMembers == 1 ? header().sides[side].entry_count : header().sides[side].pair_count; }
  DEVICE int key_groups() const {
    if constexpr (S::kSoftmax) return p.key_heads;
    return p.heads / S::kKeyHeads;
  }
  DEVICE uint32_t jobs_per_unit() const {
    return p.heads / S::kQueryHeads * splits() + (S::kIsBackward ? key_groups() * (S::kSeparateKV ? 2 : 1) : 0);
  }

  // The jobs of the n-th queries and the n-th keys are neighbours, since they mostly read the same
  // sequence. But where the passes' code would not fit the instruction cache together, each pass
  // has its turn. False if this side has no n-th.
  DEVICE bool take(uint32_t job, uint32_t all_units) {
    uint32_t query_groups = p.heads / S::kQueryHeads, groups = jobs_per_unit(), first_group = 0;
    if (S::kIsBackward && p.pass_by_pass) {
      for (groups = query_groups; job >= all_units * groups; groups = key_groups()) {
        job -= all_units * groups, first_group += groups;
      }
    }
    int unit = job / groups, group = first_group + job % groups;
    pass = S::kIsBackward ? kGradQ : kForward;
    split = group & splits() - 1;
    if constexpr (!S::kIsBackward) {
      group >>= __ffs(splits()) - 1;
    } else if (group >= query_groups) {
      group -= query_groups;
      pass = !S::kSeparateKV ? kGradKV : group < key_groups() ? kGradK : kGradV;
      if (pass == kGradV) group -= key_groups();
    }
    head = p.first_head + group * S::heads(pass);
    if constexpr (S::kSoftmax) {
      key_head = owns_keys(pass) ? head : uint32_t(head) / p.group;
      if (owns_keys(pass)) head *= p.group;
    }
    if (S::kIsBackward && unit >= units(owns_keys(pass))) return false;

    const auto& side = header().sides[owns_keys(pass)];
    int pair = S::kMembers == 1 ? 2 * unit : p.schedule[side.pairs + unit];
    members = 1 + pair % 2;
    constexpr int kWords = sizeof(Entry) / sizeof(int);
    __syncwarp();
    UNROLL for (int m = 0; m < S::kMembers; m++) {
      if (m < members && lane() < kWords) reinterpret_cast<int*>(w.entries + m)[lane()] = p.schedule[side.entries + (pair / 2 + m) * kWords + lane()];
    }
    __syncwarp();
    return true;
  }

  // The first tile from `from` on that is in this split and that a member meets. Each lane tries one run.
  DEVICE int next_tile(int from) const {
    int found = kNoTile;
    if (lane() < members * Entry::kRuns) {
      Entry::Run run = w.entries[S::kMembers > 1 && lane() >= Entry::kRuns].runs[lane() % Entry::kRuns];
      int tile = max(from, run.first);
      tile += split - tile & splits() - 1;
      if (tile < run.end) found = tile;
    }
    return __reduce_min_sync(kAllLanes, found);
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

  // Lane m describes member m, and lane 0 the rest.
  DEVICE void send_step(const Tile& streamed, int tile, bool last) {
    int stage = w.step_ring.await_empty(sent.steps++);
    Step& to = w.steps[stage];
    if (lane() < S::kMembers) {
      Step::Member member{{0, kTile, 0}, kHidden};
      if (lane() < members) {
        const Entry& e = w.entries[lane()];
        auto holds = [&](Entry::Run run) { return tile >= run.first && tile < run.end; };
        bool meets = S::kMembers == 1 || holds(e.runs[0]) || holds(e.runs[1]) || holds(e.runs[2]);
        member = {e.tile, holds(e.full) ? kFull : meets ? kPartial : kHidden};
      }
      to.members[lane()] = member;
    }
    if (lane() == 0) {
      to.pass = pass, to.head = head, to.sequence = w.entries[0].sequence, to.split = split;
      to.streamed = streamed, to.first_offset = first_offset(streamed);
      to.streams = tile != kNoTile, to.last = last;
    }
    if (lane() < S::kMembers) w.step_ring.full[stage].arrive();
  }

  DEVICE void send_bias(const Tile& streamed, int source) {
    int stage = w.bias_ring.await_empty(sent.biases++);
    auto& to = w.biases[stage];
    const RelativeBias& bias = p.bias;
    if constexpr (S::kFP8) {
      for (int i = lane(); i < kTile; i += 32) copy_async(to.key_scales + i, p.k_scales.row(streamed.row_at(i)) + head);
    }
    if (bias.position) {
      const int64_t* times = source == kQ ? bias.query_times : source == kK ? bias.key_times : bias.cached_times;
#pragma unroll 1
      for (int i = lane(); i < kTile; i += 32) copy_async(to.streamed_times + i, times + streamed.row_at(i));
      times = owns_keys(pass) ? bias.key_times : bias.query_times;
#pragma unroll 1
      for (int i = lane(); i < members * kTile; i += 32) copy_async(to.own_times[0] + i, times + w.entries[i / kTile].tile.row_at(i % kTile));
      int centre = bias.centre, first = first_offset(streamed);
#pragma unroll 1
      for (int i = lane(); i < (S::kMembers + 1) * kTile; i += 32) {
        int key_less_query = owns_keys(pass) ? -(first + i) : first + i;
        copy_async(to.positions + i, bias.position + (centre + max(min(key_less_query, centre), -centre)));
      }
    }
    w.bias_ring.full[stage].arrive_after_copies();
  }

  DEVICE void send_facts(const Tile& streamed) {
    int stage = w.bias_ring.await_empty(sent.biases++);
#pragma unroll 1
    for (int fact = 0; fact < (p.dropout.random.keys ? kFacts : kDropoutSeed); fact++) {
      const float* from = p.query_facts.row(fact * p.heads + head);
      UNROLL for (int i = 0; i < kTile; i += 32) copy_async(w.biases[stage].facts[fact] + lane() + i, from + streamed.row_at(lane() + i));
    }
    w.bias_ring.full[stage].arrive_after_copies();
  }

  DEVICE void send_own(int which_head) {
    int tensors = S::kIsBackward && sums_score_gradients(pass) ? 2 : 1, source = owns_keys(pass) ? kK : kQ;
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
  DEVICE void send_streamed(int source, int which_head, const Tile& tile) {
    fill(w.streamed_ring, sent.streamed, kTile * RowBytes, [&](int stage, Barrier& done) {
      copy_tile<RowBytes, ElementBytes>(w.streamed[stage], p.sources[source], done, which_head, tile.row, tile.pad);
    });
  }

  // After its first job a worker takes whichever is next. There is one increment of the
  // counter for each job, so the counter wraps to 0 for the next launch.
  DEVICE void run(int worker) {
    uint32_t all_units = header().fingerprint != p.fingerprint ? 0 : max(units(0), S::kIsBackward ? units(1) : 0);
    uint32_t jobs = all_units * jobs_per_unit();
    for (uint32_t job = worker * gridDim.x + blockIdx.x; job < jobs; job = warp_uniform(job) + S::kWorkers * gridDim.x) {
      auto claim_next = [&] {
        if (lane() == 0) job = atomicInc(p.job_counter, jobs - 1);
      };
      if (!take(job, all_units)) {
        claim_next();
        continue;
      }
      int tile = next_tile(-kNoTile);
      if (tile == kNoTile) claim_next(), send_step({}, kNoTile, true);
      for (bool first = true; tile != kNoTile; first = false) {
        int source = owns_keys(pass) ? kQ : kK, next = next_tile(tile + 1);
        bool turns = false;  // keys meet every tile again for each query head that shares them
        if constexpr (S::kSoftmax && S::kIsBackward) {
          turns = next == kNoTile && owns_keys(pass) && head + 1 < (key_head + 1) * p.group;
          if (turns) next = next_tile(-kNoTile);
        }
        if (next == kNoTile) claim_next();
        Tile streamed = locate(abs(tile), source);
        send_step(streamed, tile, next == kNoTile);
        if constexpr (S::kSoftmax) {
          if (S::kIsBackward && owns_keys(pass)) send_facts(streamed);
        } else if (has_bias_steps<S>(p)) {
          send_bias(streamed, source);
        }
        // Of a head's two tiles, the one that is needed longer comes second.
        int swap = S::kIsBackward && sums_score_gradients(pass);
#pragma unroll 1
        for (int h = head; h < head + S::heads(pass); h++) {
          int streamed_head = S::kSoftmax && !owns_keys(pass) ? key_head : h;
          if (first) send_own(S::kSoftmax && owns_keys(pass) ? key_head : h);
          send_streamed<S::kKeyBytes, S::kFP8 ? 1 : 2>(source + swap, streamed_head, streamed);
          send_streamed<S::kValueBytes, 2>(source + 1 - swap, streamed_head, streamed);
        }
        tile = next, head += turns;
      }
    }
    int stage = w.step_ring.await_empty(sent.steps);
    if (lane() == 0) w.steps[stage].pass = kFinished;
    if (lane() < S::kMembers) w.step_ring.full[stage].arrive();
    if (!HOPPER) asm volatile("cp.async.wait_all;" ::: "memory");
  }
};

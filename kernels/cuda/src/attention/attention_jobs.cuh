// How a worker's loading warp reads the schedule: which job a number stands for, and which tiles it meets.
#pragma once

#include "attention_layout.cuh"

constexpr int kNoTile = 1 << 30;

template <class S>
struct JobReader {
  const typename S::Params& p;
  Worker<S>& w;
  int pass, head, split, members;
  int key_head;  // softmax only: `head` is then that of the queries

  static DEVICE int lane() { return Fragment().lane; }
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
  DEVICE uint32_t count() const { return header().fingerprint != p.fingerprint ? 0 : all_units() * jobs_per_unit(); }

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
};

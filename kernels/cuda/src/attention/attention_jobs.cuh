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
  DEVICE int splits() const { return S::kSplitsJobs ? p.splits : 1; }
  DEVICE const ScheduleHeader& header() const { return *reinterpret_cast<const ScheduleHeader*>(p.schedule); }

  // Copies what every job needs of the header into shared memory.
  DEVICE void read_header() {
    constexpr int kListWords = sizeof(w.lists) / sizeof(int);
    int lane = this->lane();
    int of_lists = reinterpret_cast<const int*>(header().lists[S::kTeams])[lane % kListWords];
    MaskRule mask = header().mask;
    if (lane < kListWords) reinterpret_cast<int*>(w.lists)[lane] = of_lists;
    if (lane == 0) w.mask = mask;  // members read it, so it comes from the lane that announces their steps
    __syncwarp();
  }

  DEVICE int units(int side) const { return w.lists[side].count; }
  DEVICE uint32_t all_units() const { return max(S::kIsSinglePass ? 0 : units(0), S::kIsBackward ? units(1) : 0); }
  DEVICE int key_groups() const {
    if constexpr (S::kSoftmax) return p.key_heads;
    return p.heads / S::kKeyHeads;
  }
  DEVICE uint32_t query_groups() const { return S::kIsSinglePass ? 0 : p.heads / S::kQueryHeads; }
  DEVICE uint32_t jobs_per_unit() const { return (query_groups() + (S::kIsBackward ? key_groups() * (S::kSeparateKV ? 2 : 1) : 0)) * splits(); }

  // Whether this launch has the batch's work.
  DEVICE bool is_chosen() const {
    bool is_long = header().keys_met >= p.long_keys;
    if (HOPPER && S::kIsBackward && !S::kSoftmax && S::kWidth <= 64) is_long &= header().keys_met <= p.most_keys;  // where the bias may be tiled
    bool gives_way = S::kIsSinglePass || S::kIsPlain ? !is_long : HOPPER && p.long_keys && is_long;
    return header().fingerprint == p.fingerprint & !gives_way;
  }

  // The n-th team of a list. A launch must not end on a long job, so with `ends` the last teams go by falling work.
  DEVICE uint32_t team_of(const JobList& list, int unit, bool ends) const {
    int tail = min(p.tail, 1 << 32 - __clz(list.count - 1)), into_tail = unit - max(list.count - tail, 0);
    bool sorted = HOPPER && ends && into_tail >= 0;
    if (S::kMembers == 1 && !sorted) return 4 * unit + 1;
    return p.schedule[sorted ? list.tails + tail - 1 + into_tail : list.teams + unit];
  }

  // The jobs of the n-th queries and the n-th keys are neighbours, since they mostly read the same
  // sequence. But where their code would not fit the instruction cache together, or their heads the
  // L2 cache, they are spread over several laps through the schedule. Only the first lap may be
  // short, since the last must keep every worker busy. False if this side has no n-th.
  DEVICE bool take(uint32_t job) {
    constexpr bool kLaps = S::kIsBackward || S::kMembers > 1;
    uint32_t groups = jobs_per_unit(), first = 0;
    if (kLaps && p.lap_jobs) {
      int end = groups - (groups - 1 - job / all_units()) / p.lap_jobs * p.lap_jobs;
      first = max(end - p.lap_jobs, 0), groups = end - first, job -= first * all_units();
    }
    uint32_t unit = job / groups, group = first + job % groups;
    pass = S::kIsBackward ? kGradQ : kForward;
    split = group & splits() - 1;
    group >>= __ffs(splits()) - 1;
    if (S::kIsSinglePass || S::kIsBackward && group >= query_groups()) {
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

    const JobList& list = w.lists[owns_keys(pass)];
    uint32_t team = team_of(list, unit, first + groups == jobs_per_unit());
    members = S::kMembers == 1 ? 1 : team % 4;
    constexpr int kWords = sizeof(Entry) / sizeof(int), kPadWord = offsetof(Entry, tile.pad) / sizeof(int);
    __syncwarp();
    UNROLL for (int m = 0; m < S::kMembers; m++) {
      int word = min(lane(), kWords - 1), listed = p.schedule[list.entries + (team / 4 + min(m, members - 1)) * kWords + word];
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

  // Each lane speaks for one member.
  static DEVICE int lane_member() { return S::kMembers == 1 ? 0 : min(lane(), S::kMembers - 1); }

  // Bit i of each mask is about the i-th of 32 tiles of this split.
  struct Window {
    uint32_t met, full;  // of the lane's member

    DEVICE uint32_t any() const { return S::kMembers == 1 ? met : __reduce_or_sync(kAllLanes, met); }
  };

  DEVICE Window window_from(int first) const {
    int tile = first + lane() * splits();
    auto holds = [&](Entry::Run run) { return tile >= run.first & tile < run.end; };
    Window window;
    constexpr int kUnrolled = S::kMembers == 2 && !S::kIsBackward ? 2 : 1;  // where there are registers for all runs at once
#pragma unroll kUnrolled
    for (int m = 0; m < S::kMembers; m++) {
      const Entry& e = w.entries[m];
      Window its{__ballot_sync(kAllLanes, holds(e.runs[0]) | holds(e.runs[1]) | holds(e.runs[2])), __ballot_sync(kAllLanes, holds(e.full))};
      if (m == 0 || lane() >= m) window = its;
    }
    return window;
  }

  // Finds a tile by its number. `source` moves on to the cache's tensors if it lies there.
  DEVICE Tile locate(int number, int& source) const {
    const Entry& e = w.entries[0];
    if (!S::kIsBackward && !S::kIsPlain && e.cached > 0) {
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
    return e.other_tile(number);
  }

  DEVICE int first_offset(const Tile& streamed) const {
    return streamed.position - max(w.entries[0].tile.position, w.entries[members - 1].tile.position) - (kTile - 1);
  }
};

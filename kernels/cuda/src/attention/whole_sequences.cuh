// How loading warps go through whole sequences: which are theirs, and which tiles of those meet.
#pragma once

#include "strips.cuh"
#include "whole_layout.cuh"

// See wholes.go in internal/schedule.
struct WholeSequence {
  int query_row, queries, key_row, keys;
  int position, sequence;  // the first is that of the first query
  // Bit kMostWholeTiles × (tile of keys) + (tile of queries) says that they meet, and that nothing is hidden there.
  uint64_t met, full;
};

// The start of a schedule.
struct WholeHeader {
  ScheduleHeader tiles;
  StripLists strips;
  int count, offset;
};

DEVICE int tiles_of(int rows) { return uint32_t(rows + kTile - 1) / kTile; }

DEVICE Tile tile_of(int ordinal, int rows, int row, int position) {
  int first = ordinal * kTile - (-rows & kTile - 1);
  return {row + max(first, 0), max(-first, 0), position + first};
}

// A record of the schedule, of which each lane loads a word, so that it waits in one register.
template <class Record>
struct Fetched {
  static constexpr int kWords = sizeof(Record) / sizeof(int);
  int word;

  DEVICE Fetched(const int* list, uint32_t index, bool exists) : word(exists ? list[index * kWords + min(Fragment().lane, kWords - 1)] : 0) {}
  DEVICE int operator[](int i) const { return __shfl_sync(kAllLanes, word, i); }
  DEVICE Record operator*() const {
    int words[kWords];
    UNROLL for (int i = 0; i < kWords; i++) words[i] = (*this)[i];
    Record record;
    memcpy(&record, words, sizeof(record));
    return record;
  }
};

// A step: a tile of keys and one of queries.
struct Meeting {
  Tile keys, queries;
  int sequence;
  bool first, last;  // of the keys' steps
  bool full;
  SumUse use;
};

// Calls visitor.meet(meeting) for each step, and visitor.lack(is of keys, tile) for each tile whose gradient no step writes.
template <class Visitor>
DEVICE void walk_sequence(const WholeSequence& s, Visitor& visitor) {
  constexpr uint64_t kOneKeyTile = (1 << kMostWholeTiles) - 1, kOneQueryTile = ~0ull / kOneKeyTile;
  for (uint64_t later = s.met; later;) {
    const uint64_t earlier = s.met ^ later;
    const uint32_t bit = __ffsll(later) - 1, key = bit / kMostWholeTiles, query = bit % kMostWholeTiles;
    later &= later - 1;
    auto lacks_keys = [&](uint64_t bits) { return !(bits >> bit - query & kOneKeyTile); };
    auto lacks_queries = [&](uint64_t bits) { return !(bits >> query & kOneQueryTile); };
    // Under a causal mask the last queries meet most keys, so they have the first places.
    const SumUse use{int(tiles_of(s.queries) - 1 - query) | (lacks_queries(earlier) ? SumUse::kBegins : 0) | (lacks_queries(later) ? SumUse::kEnds : 0)};
    visitor.meet({tile_of(key, s.keys, s.key_row, 0), tile_of(query, s.queries, s.query_row, s.position), s.sequence, lacks_keys(earlier), lacks_keys(later),
                  bool(s.full >> bit & 1), use});
  }
  UNROLL for (int of_keys = 0; of_keys < 2; of_keys++) {
    const int rows = of_keys ? s.keys : s.queries;
    uint64_t met = s.met;
    _Pragma("unroll 1") for (int ordinal = 0; ordinal < tiles_of(rows); ordinal++, met >>= of_keys ? kMostWholeTiles : 1) {
      if (!(met & (of_keys ? kOneKeyTile : kOneQueryTile))) visitor.lack(of_keys, tile_of(ordinal, rows, of_keys ? s.key_row : s.query_row, 0));
    }
  }
}

// Walks a team's share of the sequences, after visitor.begin(group of heads) for each. A block has so many teams. The sequences are
// listed by falling length, so dealing them forwards and backwards in turn evens out the work without a counter.
template <class Visitor>
DEVICE void walk_sequences(const AttentionParams& p, uint32_t groups, uint32_t team, uint32_t teams, Visitor& visitor) {
  const auto& header = *reinterpret_cast<const WholeHeader*>(p.schedule);
  const uint32_t jobs = header.tiles.fingerprint == p.fingerprint ? header.count * groups : 0, takers = teams * gridDim.x;
  const int* list = p.schedule + header.offset;
  uint32_t job = team * gridDim.x + blockIdx.x, stride = 2 * (takers - job) - 1;
  for (Fetched<WholeSequence> next(list, job / groups, job < jobs); job < jobs;) {
    const WholeSequence sequence = *next;
    visitor.begin(job % groups);
    job += stride, stride = 2 * takers - stride;
    next = {list, job / groups, job < jobs};
    walk_sequence(sequence, visitor);
  }
}

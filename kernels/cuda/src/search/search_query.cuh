// One query, for a block that scores a few items of its choice, and the keys that order them.
#pragma once

#include "search_scores.cuh"

// A key orders items by falling score and then rising id. 0 is an item that is not eligible.
using Key = unsigned long long;

DEVICE Key make_key(float score, uint32_t id) {
  uint32_t bits = __float_as_uint(score + 0.0f);  // −0 ties with 0
  return score == score ? Key(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~id : 0;
}
DEVICE int id_of(Key key) { return ~uint32_t(key); }
DEVICE float score_of(Key key) {
  uint32_t bits = key >> 32;
  return key ? __uint_as_float(bits >> 31 ? bits ^ 1u << 31 : ~bits) : -INFINITY;
}

constexpr uint32_t kNoItem = ~0u;
constexpr int kMaxWidth = 4096;  // kernels.MaxRowWidth

// A warp scores 8 × Tiles items at a time. With fewer tiles, more of each row is read at once.
template <int Tiles>
struct Query {
  static constexpr int kPerWarp = 8 * Tiles, kChunksAtOnce = 8 / Tiles;
  const Search& search;
  const uint4* vectors;
  Rules rules;
  Span excluded, terms;

  // A barrier must follow.
  DEVICE Query(const Search& s, int index, uint4 (&shared)[kMaxWidth / kVector])
      : search(s), vectors(shared), rules(s.rules_of(index)), excluded(s.excluded.of(index)), terms(s.term_items.of(index)) {
    constexpr int kStep = kChunksAtOnce * kChunk;
    for (int column = threadIdx.x * kVector; column < (s.extent.cols + kStep - 1) / kStep * kStep; column += blockDim.x * kVector) {
      int count = s.extent.cols - column;
      shared[column / kVector] = Vector::trim(Vector::fetch(s.queries.row(index) + column, count), count);
    }
  }

  // The block takes so many items at a time, of which a thread has the one at its place, if that is less.
  DEVICE static uint32_t step() { return blockDim.x / 32 * kPerWarp; }
  DEVICE static uint32_t place() { return threadIdx.x % 32 < kPerWarp ? threadIdx.x / 32 * kPerWarp + threadIdx.x % 32 : 1u << 31; }

  // An item's score without its term, whether or not it is excluded. The whole warp must call it.
  DEVICE float score(uint32_t item) const {
    const Search& s = search;
    if (!__any_sync(kAllLanes, s.in_table(item))) return NAN;
    float bias = s.bias_of(item), sums[Tiles][4] = {};
    uint32_t allowed = s.allowed_word(rules, item), rows[Tiles];
    // Every row of the product is this query. The items are dealt to the columns so that each lane has its own item's sum.
    int lane = threadIdx.x % 32, column = lane / 4;
    UNROLL for (int i = 0; i < Tiles; i++) rows[i] = __shfl_sync(kAllLanes, item, 8 * i + 4 * (column % 2) + column / 2);
#pragma unroll 1
    for (int first = 0; first * kChunk < s.extent.cols; first += kChunksAtOnce) {
      uint4 items[kChunksAtOnce][Tiles];
      UNROLL for (int c = 0; c < kChunksAtOnce; c++) {
        UNROLL for (int i = 0; i < Tiles; i++) items[c][i] = s.fetch_item(rows[i], first + c);
      }
      UNROLL for (int c = 0; c < kChunksAtOnce; c++) {
        s.trim_all(items[c], first + c);
        uint4 query = vectors[first_column(first + c) / kVector];
        QueryChunk::of(query, query).multiply(sums, items[c]);
      }
    }
    float dot = 0;
    UNROLL for (int i = 0; i < 2 * Tiles; i++) {
      float sum = sums[i / 2][i % 2];
      asm("" : "+f"(sum));  // or the compiler indexes the sums, in local memory
      dot = column == i ? sum : dot;
    }
    float score = allowed >> item % 32 & 1 ? fmaf(s.scale, dot, bias) : NAN;
#pragma unroll 1
    for (uint32_t b = rules.boosts.first; b < rules.boosts.end; b++) {
      if (s.word_of(s.boost_masks.ids[b], item) >> item % 32 & 1) score += s.boosts[b];
    }
    return score;
  }
};

// Shares a list among the block's threads, and calls visit(id, index) for each entry.
template <class Visit>
DEVICE void each_listed(const Lists& lists, Span span, Visit visit) {
  for (uint32_t i = span.first + threadIdx.x; i < span.end; i += blockDim.x) visit(lists.ids[i], i);
}

// An item's score for a query. The sweep and the kernels that follow it up must give it the same bits,
// so both take the same steps on the tensor cores, and then the same additions.
#pragma once

#include "ampere.cuh"

// Rows are multiplied 32 columns at a time. Lane l holds the (l % 4)-th vector of those, which it
// can load at once; the first half of the vector enters one product, and the second half the next.
constexpr int kChunk = 32;

DEVICE int first_column(int chunk) { return chunk * kChunk + threadIdx.x % 4 * kVector; }

// A lane's part of one chunk of 16 queries, from its vectors of the rows l / 4 and l / 4 + 8.
struct QueryChunk {
  uint4 halves[2];

  static DEVICE QueryChunk of(uint4 upper, uint4 lower) { return {{{upper.x, lower.x, upper.y, lower.y}, {upper.z, lower.z, upper.w, lower.w}}}; }

  // Each tile is 8 items, of which the lane holds a vector of the (l / 4)-th.
  template <int Tiles>
  DEVICE void multiply(float (&sums)[Tiles][4], const uint4 (&items)[Tiles]) const {
    const uint32_t first[4] = {halves[0].x, halves[0].y, halves[0].z, halves[0].w}, second[4] = {halves[1].x, halves[1].y, halves[1].z, halves[1].w};
    UNROLL for (int i = 0; i < Tiles; i++) mma<bf16>(sums[i], first, items[i].x, items[i].y);
    UNROLL for (int i = 0; i < Tiles; i++) mma<bf16>(sums[i], second, items[i].z, items[i].w);
  }
};

struct Span {
  uint32_t first, end;

  DEVICE bool is_empty() const { return first >= end; }
};

// A list of ids for each query, or none.
struct Lists {
  const int* offsets;
  const uint32_t* ids;
  int64_t capacity;

  DEVICE Span of(int query) const {
    if (!offsets) return {};
    return {uint32_t(max(offsets[query], 0)), uint32_t(max(min(offsets[query + 1], int(capacity)), 0))};
  }
};

// Which of the masks apply to a query.
struct alignas(16) Rules {
  Span boosts;
  int mask_row;
};

// Items are unsigned, so that a negative id lies past the table.
struct Search {
  Matrix<const bf16> queries, items;
  Extent extent;  // of the queries
  const float* bias;
  Matrix<const uint32_t> masks;
  const int* mask_of;
  Lists excluded, boost_masks, term_items;
  const float *boosts, *terms;
  uint32_t first_item, item_count, mask_rows;
  float scale;

  DEVICE bool in_table(uint32_t item) const { return item < item_count; }
  DEVICE Rules rules_of(int query) const { return {boost_masks.of(query), mask_of ? mask_of[query] : -1}; }

  // An item that no query may find has a bias of NaN.
  DEVICE float bias_of(uint32_t item) const { return item < first_item || !in_table(item) ? NAN : bias ? bias[item] : 0; }

  // The word of a mask that has an item's bit.
  DEVICE uint32_t word_of(uint32_t row, uint32_t item, uint32_t absent = 0) const {
    return row < mask_rows && in_table(item) ? masks.row(row)[item / 32] : absent;
  }
  DEVICE uint32_t allowed_word(const Rules& rules, uint32_t item) const { return word_of(rules.mask_row, item, rules.mask_row < 0 ? ~0u : 0); }

  // The block starts some items on their way to the L2 cache, which is harmless even if an earlier kernel still writes them.
  DEVICE void prefetch(uint32_t first, uint32_t count) const {
    constexpr int kLine = 128 / sizeof(bf16);
    for (uint32_t item = first + threadIdx.x; item < first + count && in_table(item); item += blockDim.x) {
#pragma unroll 1
      for (int col = 0; col < extent.cols; col += kLine) asm volatile("prefetch.global.L2 [%0];" ::"l"(items.row(item) + col));
      if (bias && item % 32 == 0) asm volatile("prefetch.global.L2 [%0];" ::"l"(bias + item));
    }
  }

  // What lies past the row's end in its last vector is still to be trimmed.
  DEVICE uint4 fetch_item(uint32_t item, int chunk) const {
    return Vector::fetch(items.row(item) + first_column(chunk), in_table(item) ? extent.cols - first_column(chunk) : 0);
  }
  DEVICE uint4 trim(uint4 v, int chunk) const {
    auto kept = [&](int pair) { return __funnelshift_rc(~0u, 0, 16 * max(first_column(chunk) + 2 * pair + 2 - extent.cols, 0)); };
    return {v.x & kept(0), v.y & kept(1), v.z & kept(2), v.w & kept(3)};
  }

  template <int Tiles>
  DEVICE void trim_all(uint4 (&vectors)[Tiles], int chunk) const {
    if ((chunk + 1) * kChunk <= extent.cols) return;
    UNROLL for (uint4& v : vectors) v = trim(v, chunk);
  }
};

// What a sweep compares scores with, to count the items that rank no lower than a target.
struct alignas(16) Target {
  float score, above;  // the least that counts for the items up to last_tied, and for those after it
  uint32_t last_tied;  // the last of a run of 32
};

// Top-k and rank over a block of scores that a matrix product has written. A search's scale,
// bias, masks, boosts and terms are applied as the scores are read, so they take no pass of their own.
#include "common.cuh"

constexpr int kThreads = 256, kWarps = kThreads / 32;
constexpr int kPerThread = 16, kSegment = kThreads * kPerThread;

// A key orders items by falling score and then rising id. 0 is an item that is not eligible.
using Key = unsigned long long;

DEVICE Key make_key(float score, int id) {
  uint32_t bits = __float_as_uint(score + 0.0f);  // −0 ties with 0
  return score == score ? Key(bits >> 31 ? ~bits : bits | 1u << 31) << 32 | ~uint32_t(id) : 0;
}
DEVICE int id_of(Key key) { return ~uint32_t(key); }
DEVICE float score_of(Key key) {
  uint32_t bits = key >> 32;
  return key ? __uint_as_float(bits >> 31 ? bits ^ 1u << 31 : ~bits) : -INFINITY;
}

// The scores of the queries from first_query on. A block's query is blockIdx.y among them.
struct Scores {
  Matrix<float> values;
  Extent extent;  // all queries × all items
  int first_query, first_item;

  DEVICE int query() const { return first_query + blockIdx.y; }
  DEVICE bool is_dead() const { return query() >= extent.live_rows(); }
  DEVICE float score(int64_t item) const { return item >= first_item && item < extent.cols ? values.row(blockIdx.y)[item] : NAN; }
  DEVICE Key key(int64_t item) const { return make_key(score(item), item); }
};

// What a search may add to its dot products. Any of the pointers may be null.
struct Adjustments {
  const float* bias;
  Matrix<const uint32_t> masks;
  const int *mask_of, *term_offsets, *term_items;
  const float* terms;
  const int *boost_offsets, *boost_masks;
  const float* boosts;
  int mask_rows, term_capacity, boost_capacity;
  float scale;
};

// The scores of a block's query with its scale, bias, mask and boosts applied, and where its terms lie.
struct AdjustedScores {
  const Scores& dots;
  const Adjustments& all;
  int mask_row = -1;
  uint32_t first_term = 0, end_term = 0, first_boost = 0, end_boost = 0;

  DEVICE AdjustedScores(const Scores& dots, const Adjustments& all) : dots(dots), all(all) {
    if (all.mask_of) mask_row = all.mask_of[dots.query()];
    if (all.term_offsets) {
      first_term = max(all.term_offsets[dots.query()], 0);
      end_term = max(min(all.term_offsets[dots.query() + 1], all.term_capacity), 0);
    }
    if (all.boost_offsets) {
      first_boost = max(all.boost_offsets[dots.query()], 0);
      end_boost = max(min(all.boost_offsets[dots.query() + 1], all.boost_capacity), 0);
    }
  }

  // Items are unsigned here, so that a negative id lies past the table.
  DEVICE bool in_table(uint32_t item) const { return item < uint32_t(dots.extent.cols); }
  DEVICE float bias(uint32_t item) const { return all.bias && in_table(item) ? all.bias[item] : 0; }
  DEVICE uint32_t word_of(uint32_t row, uint32_t item) const { return row < uint32_t(all.mask_rows) && in_table(item) ? all.masks.row(row)[item / 32] : 0; }
  DEVICE uint32_t mask_word(uint32_t item) const { return mask_row < 0 ? ~0u : word_of(mask_row, item); }
  DEVICE static float boosted(float score, float boost, uint32_t word, uint32_t item) { return word >> item % 32 & 1 ? score + boost : score; }
  DEVICE float combine(float dot, float bias, uint32_t word, uint32_t item) const {
    return word >> item % 32 & 1 ? fmaf(all.scale, dot, bias) : NAN;
  }
  DEVICE float score(uint32_t item) const {
    float score = combine(dots.score(item), bias(item), mask_word(item), item);
    for (uint32_t b = first_boost; b < end_boost; b++) score = boosted(score, all.boosts[b], word_of(all.boost_masks[b], item), item);
    return score;
  }

  // Reads the items first, first + kStride and so on. A warp's lanes must have the 32 items
  // of one mask word, so that each can fetch one of the words for them all.
  template <int kStride>
  DEVICE void read(float (&scores)[kPerThread], uint32_t first) const {
    float biases[kPerThread];
    const float* row = dots.values.row(blockIdx.y) + first;
    UNROLL for (int i = 0; i < kPerThread; i++) {
      uint32_t item = first + i * kStride;
      scores[i] = item >= dots.first_item && in_table(item) ? row[i * kStride] : NAN;
      biases[i] = all.bias && in_table(item) ? (all.bias + first)[i * kStride] : 0;
    }
    uint32_t fetched = first / 32 * 32 + threadIdx.x % kPerThread * kStride, word = mask_word(fetched);
    UNROLL for (int i = 0; i < kPerThread; i++) scores[i] = combine(scores[i], biases[i], __shfl_sync(kAllLanes, word, i), first);
#pragma unroll 1
    for (uint32_t b = first_boost; b < end_boost; b++) {
      float boost = all.boosts[b];
      word = word_of(all.boost_masks[b], fetched);
      UNROLL for (int i = 0; i < kPerThread; i++) scores[i] = boosted(scores[i], boost, __shfl_sync(kAllLanes, word, i), first);
    }
  }

  // Shares the query's terms among the block's threads, and calls visit(item, index) for each.
  template <class Visit>
  DEVICE void each_term(Visit visit) const {
    for (uint32_t i = first_term + threadIdx.x; i < end_term; i += blockDim.x) visit(uint32_t(all.term_items[i]), i);
  }
};

struct LiveParams {
  const int* live;
  int* in_group;
  int first_query;
};

KERNEL(1) search_live(const LiveParams p) {
  await_previous_kernel();
  *p.in_group = max(*p.live, p.first_query) - p.first_query;
}

struct ExcludeParams {
  Scores scores;
  const int *offsets, *excluded;
  int64_t capacity;
  float* excluded_scores;  // may be null
  Adjustments adjustments;
};

KERNEL(kThreads) search_exclude(const ExcludeParams p) {
  await_previous_kernel();
  if (p.scores.is_dead()) return;
  int64_t first = int64_t(max(p.offsets[p.scores.query()], 0)) + threadIdx.x, end = min(int64_t(p.offsets[p.scores.query() + 1]), p.capacity);
  if (p.excluded_scores) {
    AdjustedScores adjusted(p.scores, p.adjustments);
    for (int64_t i = first; i < end; i += kThreads) p.excluded_scores[i] = fmaxf(adjusted.score(p.excluded[i]), -INFINITY);  // which replaces NaN
    __syncthreads();  // an id may repeat
  }
  for (int64_t i = first; i < end; i += kThreads) {
    uint32_t item = p.excluded[i];
    if (item < p.scores.extent.cols) p.scores.values.row(blockIdx.y)[item] = NAN;
  }
}

struct SelectParams {
  Scores scores;
  Matrix<Key> from, to;  // without `from` it reads the scores; without `to` it writes the result
  Matrix<int> ids;
  Matrix<float> best_scores;
  Key* last_keys;  // by query: the worst key of the pass before
  int length, k, first_place;
  Adjustments adjustments;
};

// Reads a thread's scores of the block's segment. Terms come in any order, so every block looks
// through the query's list, and hands those in its segment to their threads through `terms`.
DEVICE void read_adjusted(const SelectParams& p, float (&scores)[kPerThread], float* terms) {
  AdjustedScores adjusted(p.scores, p.adjustments);
  uint32_t segment = blockIdx.x * kSegment;
  adjusted.read<kThreads>(scores, segment + threadIdx.x);
  if (adjusted.first_term >= adjusted.end_term) return;
  UNROLL for (int i = 0; i < kPerThread; i += 4) reinterpret_cast<float4*>(terms + i * kThreads)[threadIdx.x] = {};
  __syncthreads();
  bool any = false;
  adjusted.each_term([&](uint32_t item, uint32_t index) {
    float term = p.adjustments.terms[index];
    if (item - segment < kSegment) terms[item - segment] = term, any = true;
  });
  if (!__syncthreads_or(any)) return;
  UNROLL for (int i = 0; i < kPerThread; i++) scores[i] += terms[threadIdx.x + i * kThreads];
}

DEVICE Key warp_max(Key key) {
  uint32_t high = __reduce_max_sync(kAllLanes, uint32_t(key >> 32));
  return Key(high) << 32 | __reduce_max_sync(kAllLanes, key >> 32 == high ? uint32_t(key) : 0);
}

// A block finds the k best keys of one segment, in order; k is at most kThreads. Each warp
// first names a key that k / kWarps of its own reach. Few keys reach the least of those,
// and they are sorted by counting.
template <bool kAdjusted>
DEVICE void select_best(const SelectParams& p) {
  __shared__ __align__(16) Key candidates[kSegment];  // until the first of them is found, it holds terms
  __shared__ Key bounds[kWarps], best[kThreads];
  __shared__ int found;
  await_previous_kernel();
  if (p.scores.is_dead()) return;
  Key ceiling = p.first_place > 0 && !p.from ? p.last_keys[blockIdx.y] : ~Key(0), keys[kPerThread], mine = 0;
  int64_t first = int64_t(blockIdx.x) * kSegment + threadIdx.x;
  if (!kAdjusted && p.from) {
    UNROLL for (int i = 0; i < kPerThread; i++) keys[i] = first + i * kThreads < p.length ? p.from.row(blockIdx.y)[first + i * kThreads] : 0;
  } else {
    float scores[kPerThread];  // all are read before any is looked at, so that the reads overlap
    if constexpr (kAdjusted) {
      read_adjusted(p, scores, reinterpret_cast<float*>(candidates));
    } else {
      UNROLL for (int i = 0; i < kPerThread; i++) scores[i] = p.scores.score(first + i * kThreads);
    }
    UNROLL for (int i = 0; i < kPerThread; i++) keys[i] = make_key(scores[i], first + i * kThreads);
  }
  UNROLL for (Key& key : keys) {
    key = key < ceiling ? key : 0;
    mine = max(mine, key);
  }
  Key bound = 0;
  for (int taken = 0; taken < p.k; taken += kWarps) {
    bound = warp_max(mine);
    mine = mine == bound ? 0 : mine;
  }
  if (threadIdx.x % 32 == 0) bounds[threadIdx.x / 32] = bound;
  if (threadIdx.x == 0) found = 0;
  best[threadIdx.x] = 0;
  __syncthreads();

  UNROLL for (Key other : bounds) bound = min(bound, other);
  bound = max(bound, Key(1));
  UNROLL for (Key key : keys) if (key >= bound) candidates[atomicAdd(&found, 1)] = key;
  __syncthreads();

  for (int i = threadIdx.x, count = found; i < count; i += kThreads) {
    Key key = candidates[i];
    int place = 0;
    for (int other = 0; other < count; other++) place += candidates[other] > key;
    if (place < p.k) best[place] = key;
  }
  __syncthreads();

  if (threadIdx.x >= p.k) return;
  Key key = best[threadIdx.x];
  if (p.to) {
    p.to.row(blockIdx.y)[int64_t(blockIdx.x) * p.k + threadIdx.x] = key;
    return;
  }
  p.ids.row(p.scores.query())[p.first_place + threadIdx.x] = id_of(key);
  p.best_scores.row(p.scores.query())[p.first_place + threadIdx.x] = score_of(key);
  if (threadIdx.x == p.k - 1) p.last_keys[blockIdx.y] = key;
}

KERNEL(kThreads) search_select(const SelectParams p) { select_best<false>(p); }
KERNEL(kThreads) search_select_adjusted(const SelectParams p) { select_best<true>(p); }

constexpr int kRankThreads = 1024;

struct RankParams {
  Scores scores;
  const int* targets;
  int* ranks;
  Adjustments adjustments;
};

KERNEL(kRankThreads) search_rank(const RankParams p) {
  __shared__ int rank;
  await_previous_kernel();
  if (p.scores.is_dead()) return;
  if (threadIdx.x == 0) rank = 0;
  __syncthreads();
  if (Key target = p.scores.key(p.targets[p.scores.query()])) {
    int reaching = 0;
#pragma unroll 8
    for (int64_t item = threadIdx.x; item < p.scores.extent.cols; item += blockDim.x) reaching += p.scores.key(item) >= target;
    atomicAdd(&rank, reaching);
  }
  __syncthreads();
  if (threadIdx.x == 0) p.ranks[p.scores.query()] = rank;
}

// Counts the scores that reach the target's without their terms, and then corrects the count for each item that has one.
KERNEL(kRankThreads) search_rank_adjusted(const RankParams p) {
  __shared__ int rank;
  __shared__ float target_term;
  await_previous_kernel();
  if (p.scores.is_dead()) return;
  AdjustedScores adjusted(p.scores, p.adjustments);
  uint32_t target_item = p.targets[p.scores.query()];
  if (threadIdx.x == 0) rank = 0, target_term = 0;
  __syncthreads();
  adjusted.each_term([&](uint32_t item, uint32_t index) {
    if (item == target_item) target_term = p.adjustments.terms[index];
  });
  __syncthreads();
  if (Key target = make_key(adjusted.score(target_item) + target_term, target_item)) {
    int reaching = 0;
    for (uint32_t first = 0; adjusted.in_table(first); first += kRankThreads * kPerThread) {
      float scores[kPerThread];
      adjusted.read<kRankThreads>(scores, first + threadIdx.x);
      UNROLL for (int i = 0; i < kPerThread; i++) reaching += make_key(scores[i], first + threadIdx.x + i * kRankThreads) >= target;
    }
    adjusted.each_term([&](uint32_t item, uint32_t index) {
      float score = adjusted.score(item);
      reaching += int(make_key(score + p.adjustments.terms[index], item) >= target) - int(make_key(score, item) >= target);
    });
    atomicAdd(&rank, reaching);
  }
  __syncthreads();
  if (threadIdx.x == 0) p.ranks[p.scores.query()] = rank;
}

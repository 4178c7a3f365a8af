// Top-k and rank over a block of scores that a matrix product has written.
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
};

KERNEL(kThreads) search_exclude(const ExcludeParams p) {
  await_previous_kernel();
  if (p.scores.is_dead()) return;
  int64_t end = min(int64_t(p.offsets[p.scores.query() + 1]), p.capacity);
  for (int64_t i = int64_t(max(p.offsets[p.scores.query()], 0)) + threadIdx.x; i < end; i += kThreads) {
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
};

DEVICE Key warp_max(Key key) {
  uint32_t high = __reduce_max_sync(kAllLanes, uint32_t(key >> 32));
  return Key(high) << 32 | __reduce_max_sync(kAllLanes, key >> 32 == high ? uint32_t(key) : 0);
}

// A block finds the k best keys of one segment, in order; k is at most kThreads. Each warp
// first names a key that k / kWarps of its own reach. Few keys reach the least of those,
// and they are sorted by counting.
KERNEL(kThreads) search_select(const SelectParams p) {
  __shared__ Key candidates[kSegment], bounds[kWarps], best[kThreads];
  __shared__ int found;
  await_previous_kernel();
  if (p.scores.is_dead()) return;
  Key ceiling = p.first_place > 0 && !p.from ? p.last_keys[blockIdx.y] : ~Key(0), keys[kPerThread], mine = 0;
  int64_t first = int64_t(blockIdx.x) * kSegment + threadIdx.x;
  if (p.from) {
    UNROLL for (int i = 0; i < kPerThread; i++) keys[i] = first + i * kThreads < p.length ? p.from.row(blockIdx.y)[first + i * kThreads] : 0;
  } else {
    float scores[kPerThread];  // all are read before any is looked at, so that the reads overlap
    UNROLL for (int i = 0; i < kPerThread; i++) scores[i] = p.scores.score(first + i * kThreads);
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

struct RankParams {
  Scores scores;
  const int* targets;
  int* ranks;
};

KERNEL(1024) search_rank(const RankParams p) {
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

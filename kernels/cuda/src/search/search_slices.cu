// The best items of one or a few queries, in one launch. A block scores a slice of the items for query blockIdx.y,
// in its shared memory, and posts the best of them. The query's last block collects those, and chooses among them.
#include "search_select.cuh"

constexpr int kMostSliceItems = 8192, kMostPosted = kMostSliceItems / 2;

struct SliceParams {
  Search search;
  Results results;
  // A query's keys lie by place, and then by slice. The first places are posted: those are zero before and after, so
  // the last block can wait for them. It seldom needs the rest, which are written first.
  volatile Key* posts;
  Matrix<Key> rest;
  uint32_t slice_items, places, posted_places;
};

// Sorts the k best of so many keys.
template <class KeyAt>
DEVICE void choose(Best& best, uint32_t length, uint32_t bins, KeyAt key_at) {
  best.bound(length, bins, [&](uint32_t first, uint32_t stride) {
    Key high = 0;
    for (uint32_t i = first; i < length; i += stride) high = max(high, key_at(i));
    return high;
  });
  for (uint32_t first = 0; first < length; first += blockDim.x) best.offer(first + threadIdx.x < length ? key_at(first + threadIdx.x) : 0);
  best.sort(best.count);
}

// Waits for the posts, and clears them. Their blocks were started before this one, and wait for nothing.
DEVICE void collect(Key* to, volatile Key* posts, uint32_t count) {
  constexpr int kAtOnce = 4;
  for (uint32_t first = threadIdx.x; first < count; first += kAtOnce * blockDim.x) {
    Key keys[kAtOnce];
    for (bool missing = true; missing;) {
      missing = false;
      UNROLL for (int n = 0; n < kAtOnce; n++) keys[n] = first + n * blockDim.x < count ? posts[first + n * blockDim.x] : 1;
      UNROLL for (Key key : keys) missing |= key == 0;
    }
    UNROLL for (uint32_t n = 0, i = first; n < kAtOnce; n++, i += blockDim.x) if (i < count) posts[i] = 0, to[i] = keys[n] > 1 ? keys[n] : 0;
  }
  __syncthreads();
}

// Each slice's keys fall, and a step has one of every slice's. So once none of a step is good enough, no later key is.
DEVICE void add_rest(Best& best, const Key* rest, uint32_t length) {
  if (best.count >= best.k) best.least = best.keys[best.k - 1];
  __threadfence();
  uint32_t first = 0;
  for (;; first += blockDim.x) {
    Key key = first + threadIdx.x < length ? __ldcg(rest + first + threadIdx.x) : 0;
    if (!__syncthreads_or(key >= best.least)) break;
    best.offer(key);
  }
  if (first > 0) best.sort(best.count);
}

template <int Tiles>
DEVICE void search_slice(const SliceParams& p) {
  extern __shared__ Key shared_keys[];
  __shared__ uint4 vectors[kMaxWidth / kVector];
  __shared__ union {
    float scores[kMostSliceItems];
    Key posted[kMostPosted];
  } held;
  __shared__ uint32_t counts[2];
  const Search& s = p.search;
  const Results& results = p.results;
  uint32_t start = blockIdx.x * p.slice_items, length = min(p.slice_items, s.item_count - start);
  s.prefetch(start, min(length, Query<Tiles>::step()));
  await_previous_kernel();
  int live = s.extent.live_rows();
  Query<Tiles> query(s, blockIdx.y, vectors);
  if (blockIdx.y >= live) return;
  if (threadIdx.x < 2) counts[threadIdx.x] = 0;
  uint32_t own_entry = query.excluded.first + threadIdx.x, own_excluded = own_entry < query.excluded.end ? s.excluded.ids[own_entry] : kNoItem;
  __syncthreads();
  for (uint32_t first = 0; first < length; first += query.step()) {
    uint32_t i = first + query.place();
    float score = query.score(i < length ? start + i : kNoItem);
    if (i < length) held.scores[i] = score;
  }
  __syncthreads();

  auto each_excluded = [&](auto visit) {
    for (uint32_t i = own_entry; i < query.excluded.end; i += blockDim.x) visit(i == own_entry ? own_excluded : s.excluded.ids[i], i);
  };
  if (results.excluded_scores) {
    each_excluded([&](uint32_t item, uint32_t i) {
      if (item - start < length) results.write_excluded(i, held.scores[item - start]);
      if (!s.in_table(item) && blockIdx.x == 0) results.write_excluded(i, NAN);
    });
    __syncthreads();
  }
  if (!query.terms.is_empty()) {
    each_listed(s.term_items, query.terms, [&](uint32_t item, uint32_t i) {
      if (item - start < length) held.scores[item - start] += s.terms[i];
    });
    __syncthreads();
  }
  each_excluded([&](uint32_t item, uint32_t) {
    if (item - start < length) atomicExch(&held.scores[item - start], NAN);  // an id may repeat
  });
  __syncthreads();

  // One loop, so that the second choice finds its code in the cache.
  uint32_t posted = gridDim.x * p.posted_places, rest = gridDim.x * (p.places - p.posted_places);
  volatile Key* posts = p.posts + blockIdx.y * posted;
#pragma unroll 1
  for (int last = 0;; last++) {
    Best best = results.best_in(shared_keys, counts[last]);
    choose(best, length, results.bins, [&](uint32_t i) { return last ? held.posted[i] : make_key(held.scores[i], start + i); });
    if (last && rest) add_rest(best, p.rest.row(blockIdx.y), rest);
    if (last || gridDim.x == 1) return results.write(blockIdx.y, best);
    if (rest) {
      for (uint32_t i = p.posted_places + threadIdx.x; i < p.places; i += blockDim.x) p.rest.row(blockIdx.y)[(i - p.posted_places) * gridDim.x + blockIdx.x] = best.at(i);
      __threadfence();
      __syncthreads();
    }
    for (uint32_t i = threadIdx.x; i < p.posted_places; i += blockDim.x) posts[i * gridDim.x + blockIdx.x] = max(best.at(i), Key(1));
    if (blockIdx.x < gridDim.x - 1) return;
    collect(held.posted, posts, length = posted);
  }
}

KERNEL(kMaxThreads, 1) search_slices_narrow(const __grid_constant__ SliceParams p) { search_slice<4>(p); }
KERNEL(kMaxThreads, 1) search_slices(const __grid_constant__ SliceParams p) { search_slice<1>(p); }

// The parts of a search that take a block for each query: the choice of its best items after a sweep
// (search_sweep.cu), and its target's score before one. Both apply the exclusions and terms, which a sweep ignores.
#include "search_select.cuh"

struct SelectParams {
  Search search;
  Matrix<const float> maxima;  // a row for each block
  Matrix<Key> keys;            // likewise, if they do not fit in shared memory
  Results results;
  int first_query;
  uint32_t groups;
  int shift;  // a group has 2^shift items
};

// Finds a query's best items by scoring again the few groups whose maxima are high enough.
template <int Tiles>
struct Selection {
  static constexpr int kAtOnce = 16;  // maxima that a thread reads
  const SelectParams& p;
  Query<Tiles> query;
  Best best;
  Runs& runs;
  ListedGroups& listed;
  Leads& leads;
  // A thread looks after every blockDim.x-th group, and notes which of those is the highest.
  float highest = NAN;
  uint32_t highest_group = threadIdx.x;

  DEVICE float maximum(uint32_t group) const { return group < p.groups ? p.maxima.row(blockIdx.x)[group] : NAN; }

  DEVICE void read_lists() {
    auto add = [&](uint32_t item, uint32_t) {
      if (p.search.in_table(item)) listed.add(item >> p.shift);
    };
    each_listed(p.search.excluded, query.excluded, add);
    each_listed(p.search.term_items, query.terms, add);
    if (!p.results.excluded_scores) return;
    for (uint32_t first = query.excluded.first; first < query.excluded.end; first += query.step()) {
      uint32_t i = first + query.place();
      float score = query.score(i < query.excluded.end ? p.search.excluded.ids[i] : kNoItem);
      if (i < query.excluded.end) p.results.write_excluded(i, score);
    }
  }

  // A group that is not listed has an eligible item with its maximum for a score.
  DEVICE void find_bound() {
    best.bound(p.groups, p.results.bins, [&](uint32_t bin, uint32_t stride) {
      float high = -INFINITY;
      uint32_t found = kNoItem;
      for (uint32_t first = bin; first < p.groups; first += kAtOnce * stride) {
        float maxima[kAtOnce];
        UNROLL for (int i = 0; i < kAtOnce; i++) maxima[i] = maximum(first + i * stride);
        UNROLL for (int i = 0; i < kAtOnce; i++) {
          uint32_t group = first + i * stride;
          if (maxima[i] > highest) highest_group = group;
          highest = fmaxf(highest, maxima[i]);
          if (maxima[i] > high && !listed.has(group)) high = maxima[i], found = group;
        }
      }
      return found == kNoItem ? 0 : make_key(high, (found + 1 << p.shift) - 1);
    });
    if (make_key(highest, 0) >= best.least) leads.groups[atomicAdd(&leads.count, 1)] = highest_group;
    __syncthreads();
  }

  DEVICE void offer_terms() {
    for (uint32_t first = query.terms.first; first < query.terms.end; first += query.step()) {
      uint32_t i = first + query.place(), item = i < query.terms.end ? p.search.term_items.ids[i] : kNoItem;
      Key key = make_key(query.score(item) + (i < query.terms.end ? p.search.terms[i] : 0), item);
      bool reaches = key >= best.least;
      if (reaches) runs.put(threadIdx.x, item);
      if (!__syncthreads_or(reaches)) continue;
      runs.bar(p.search.excluded, query.excluded, 0);
      __syncthreads();
      runs.clear();
      best.offer(reaches && runs.item(threadIdx.x, 0) != kNoItem ? key : 0);
    }
  }

  // The threads share the groups of all the leads, and add those that could hold one of the best to the runs, until these are
  // full. A lead's groups start at its highest and wrap around, so that even a poor bound soon rises, whatever the items' order.
  // Returns whether this thread has more.
  DEVICE bool gather(uint32_t& done) {
    uint32_t lap = p.groups + blockDim.x - 1 & -blockDim.x, spread = 1 << 32 - __clz(max(leads.count, 1u) - 1), lead = threadIdx.x & spread - 1;
    if (lead >= leads.count) return false;
    // Of a lead's groups, each of its threads takes one in every `helpers`.
    uint32_t start = leads.groups[lead], helpers = blockDim.x / spread, first = threadIdx.x / spread * blockDim.x, step = helpers * blockDim.x;
    auto group_at = [&](uint32_t turn) {
      uint32_t offset = first + turn * step;
      return offset >= lap ? kNoItem : start + offset - (start + offset >= lap ? lap : 0);
    };
    for (; first + done * step < lap; done += kAtOnce) {
      float maxima[kAtOnce];
      UNROLL for (int i = 0; i < kAtOnce; i++) maxima[i] = maximum(group_at(done + i));
      uint32_t reaching = 0;
      UNROLL for (int i = 0; i < kAtOnce; i++) reaching |= uint32_t(make_key(maxima[i], group_at(done + i) << p.shift) >= best.least) << i;
      for (; reaching; reaching &= reaching - 1) {
        uint32_t turn = done + __ffs(reaching) - 1;
        if (runs.add(group_at(turn))) continue;
        done = turn;
        return true;
      }
    }
    return false;
  }

  DEVICE void offer_groups() {
    for (uint32_t done = 0;;) {
      bool more = __syncthreads_or(gather(done));
      uint32_t items = min(runs.count, Runs::kCapacity) << p.shift;
      runs.bar(p.search.excluded, query.excluded, p.shift);
      runs.bar(p.search.term_items, query.terms, p.shift);
      __syncthreads();
      for (uint32_t first = 0; first < items; first += query.step()) {
        uint32_t i = first + query.place(), item = i < items ? runs.item(i, p.shift) : kNoItem;
        best.offer(make_key(query.score(item), item));
      }
      if (!more) return;
      runs.clear();
      __syncthreads();
    }
  }
};

template <int Tiles>
DEVICE void select_best(const SelectParams& p) {
  extern __shared__ Key shared_keys[];
  __shared__ uint4 vectors[kMaxWidth / kVector];
  __shared__ Runs runs;
  __shared__ ListedGroups listed;
  __shared__ Leads leads;
  __shared__ uint32_t count;
  // This kernel starts only once the sweep has waited for the kernels before it. So all but the maxima
  // can be read while the sweep runs, after a fence that drops what the L1 cache may have from earlier.
  __threadfence();
  int index = p.first_query + blockIdx.x;
  if (index >= p.search.extent.live_rows()) return await_previous_kernel();
  Selection<Tiles> s{p, {p.search, index, vectors}, p.results.best_in(p.keys ? p.keys.row(blockIdx.x) : shared_keys, count), runs, listed, leads};
  if (threadIdx.x == 0) count = leads.count = 0;
  runs.clear();
  listed.clear();
  __syncthreads();
  s.read_lists();
  __syncthreads();
  await_previous_kernel();
  s.find_bound();
  s.offer_terms();
  s.offer_groups();
  s.best.sort(count);
  p.results.write(index, s.best);
}

KERNEL(kMaxThreads) search_select_narrow(const __grid_constant__ SelectParams p) { select_best<4>(p); }
KERNEL(kMaxThreads) search_select(const __grid_constant__ SelectParams p) { select_best<1>(p); }

struct TargetParams {
  Search search;
  const uint32_t* items;
  Target* targets;
  int* ranks;
};

// Scores a query's target, and starts its rank at the sum of the corrections to what a sweep will count.
KERNEL(kMaxThreads) search_target(const __grid_constant__ TargetParams p) {
  constexpr uint32_t kWindow = 1 << 17;  // items whose exclusions are marked at once, since an id may repeat
  __shared__ uint4 vectors[kMaxWidth / kVector];
  __shared__ __align__(16) uint32_t marks[kWindow / 32];
  __shared__ float term;
  __shared__ int rank;
  const Search& s = p.search;
  await_previous_kernel();
  if (blockIdx.x >= s.extent.live_rows()) return;
  Query<4> query(s, blockIdx.x, vectors);
  uint32_t target = p.items[blockIdx.x], neighbour = target / 32 * 32 + threadIdx.x % 32;
  if (threadIdx.x == 0) rank = 0, term = 0;
  __syncthreads();
  bool excluded = false;
  each_listed(s.excluded, query.excluded, [&](uint32_t item, uint32_t) { excluded |= item == target; });
  each_listed(s.term_items, query.terms, [&](uint32_t item, uint32_t i) {
    if (item == target) term = s.terms[i];
  });
  float near = query.score(neighbour);
  excluded = __syncthreads_or(excluded);
  float score = __shfl_sync(kAllLanes, near, target % 32) + term;
  Key key = excluded ? 0 : make_key(score, target);
  int change = -int(threadIdx.x < 32 && neighbour > target && near == score);

  for (uint32_t window = 0; key && s.in_table(window) && !(query.excluded.is_empty() && query.terms.is_empty()); window += kWindow) {
    for (uint32_t i = threadIdx.x; i < kWindow / 128 && s.in_table(window + i * 128); i += blockDim.x) reinterpret_cast<uint4*>(marks)[i] = {};
    __syncthreads();
    auto in_window = [&](const Lists& lists, uint32_t i, uint32_t end) {
      uint32_t item = i < end ? lists.ids[i] : kNoItem;
      return item - window < kWindow && s.in_table(item) ? item : kNoItem;
    };
    for (uint32_t first = query.excluded.first; first < query.excluded.end; first += blockDim.x) {
      uint32_t item = in_window(s.excluded, first + threadIdx.x, query.excluded.end), bit = 1u << item % 32;
      if (item != kNoItem && atomicOr(&marks[item % kWindow / 32], bit) & bit) item = kNoItem;
      change -= make_key(query.score(item), item) >= key;
    }
    __syncthreads();
    for (uint32_t first = query.terms.first; first < query.terms.end; first += blockDim.x) {
      uint32_t item = in_window(s.term_items, first + threadIdx.x, query.terms.end);
      if (item != kNoItem && marks[item % kWindow / 32] >> item % 32 & 1) item = kNoItem;
      float without = query.score(item);
      if (item != kNoItem) change += int(make_key(without + s.terms[first + threadIdx.x], item) >= key) - int(make_key(without, item) >= key);
    }
    __syncthreads();
  }
  if (key && change) atomicAdd(&rank, change);
  __syncthreads();
  if (threadIdx.x > 0) return;
  p.ranks[blockIdx.x] = rank;
  p.targets[blockIdx.x] = key ? Target{score, score_of(key + (Key(1) << 32)), target | 31} : Target{NAN, NAN};
}

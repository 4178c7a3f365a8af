// Adds weighted rows of tokens to the rows of a table's gradient that they picked. The pairs of
// token and pick are sorted by item, so that an item's row is summed in registers.
//
// The order of an item's pairs depends on timing. They are therefore summed in integers, in
// units that follow from the item's largest term, which gives the same bits in any order.
#include "fixed_point.cuh"
#include "gradient_rows.cuh"
#include "keyed.cuh"

constexpr int kThreads = 256;
constexpr int kMostForTeam = 256;  // pairs; an item with more is crowded, and gets a whole block
constexpr int kSlabCols = kMaxTeam * kVector;

struct Totals {
  int pairs, sparse_items, crowded_items;
};

struct ScatterParams {
  Matrix<bf16> tokens;
  Dropout dropout;  // of the tokens
  const int* first_picks;
  Matrix<int> other_picks;
  Matrix<float> weights;  // by token and pick; without them, all are `weight`
  Matrix<bf16> table;     // if given, sums go back through the unit norm of its rows
  Matrix<float> gradient;
  Totals* totals;
  int *counts, *starts, *ranks;  // by item, by item, and by pair
  int2* sorted;                  // a token, and the bits of its weight
  // Magnitudes are kept as bits, which order as they do, with NaN on top.
  uint32_t *token_magnitudes, *item_magnitudes;
  int* picked_items;  // the sparse from the front, the crowded from the back
  Factors factors;    // if given, they take the items from first_factored on that are picked once
  const int* first_factored;
  Extent extent;
  int items, picks;
  float weight;
};

KERNEL(kThreads) scatter_measure(const ScatterParams p) {
  await_previous_kernel();
  int64_t token = global_thread() / 32;
  if (token >= p.extent.live_rows()) return;
  uint32_t random = p.dropout.row(token), largest = 0;
  for (int col = threadIdx.x % 32 * kVector; col < p.extent.cols; col += 32 * kVector) {
    Vector v = Vector::load(p.tokens.row(token) + col, p.extent.cols - col);
    p.dropout.apply(v, random, col);
    UNROLL for (float value : v.values) largest = max(largest, magnitude(value));
  }
  largest = __reduce_max_sync(kAllLanes, largest);
  if (threadIdx.x % 32 == 0) p.token_magnitudes[token] = largest;
}

// Calls visit(pair, token, item, weight) for this thread's pair, if it adds anything.
template <class Visit>
DEVICE void visit_pair(const ScatterParams& p, Visit visit) {
  await_previous_kernel();
  uint32_t pair = global_thread(), token = pair / p.picks, j = pair % p.picks;
  if (token >= p.extent.live_rows()) return;
  int item = j == 0 ? p.first_picks[token] : p.other_picks.row(token)[j - 1];
  float weight = p.weights ? p.weights.row(token)[j] : p.weight;
  if (uint32_t(item) < p.items && weight != 0) visit(pair, token, item, weight);
}

KERNEL(kThreads) scatter_count(const ScatterParams p) {
  visit_pair(p, [&](uint32_t pair, int token, int item, float weight) {
    p.ranks[pair] = atomicAdd(p.counts + item, 1);
    atomicMax(p.item_magnitudes + item, magnitude(weight * __uint_as_float(p.token_magnitudes[token])));
  });
}

// A team takes kInFlight of a token's picks. An item that it factors is left with no pairs.
KERNEL(kMaxTeam) scatter_factor(const ScatterParams p) {
  await_previous_kernel();
  RowTeam team(p.extent.cols);
  uint32_t groups = (p.picks + kInFlight - 1) / kInFlight, live = p.extent.live_rows();
  if (uint32_t(team.block_row) / groups >= live) return;
  uint32_t token = uint32_t(team.row) / groups, first = uint32_t(team.row) % groups * kInFlight;
  int count = token < live ? p.extent.cols - team.col : 0, least = max(*p.first_factored, 0);
  auto pick = [&](uint32_t j) {
    int item = token >= live || j >= p.picks ? -1 : j == 0 ? p.first_picks[token] : p.other_picks.row(token)[j - 1];
    return item >= least && item < p.items ? item : -1;
  };
  int items[kInFlight];
  uint4 rows[kInFlight];
  UNROLL for (int n = 0; n < kInFlight; n++) items[n] = pick(first + n);
  UNROLL for (int n = 0; n < kInFlight; n++) rows[n] = Vector::fetch(p.table.row(items[n]) + team.col, items[n] >= 0 ? count : 0);
  Vector query = Vector::load(p.tokens.row(token) + team.col, count);
  float sums[2 * kInFlight + 1];
  UNROLL for (int n = 0; n < kInFlight; n++) {
    Vector row = Vector::widen(rows[n], count);
    sums[2 * n] = query.dot(row), sums[2 * n + 1] = row.dot(row);
  }
  sums[2 * kInFlight] = query.dot(query);
  team.sum_each(sums);
  for (int mine = team.member; mine < kInFlight; mine += team.size) {
    int item = -1;
    float dot = 0, squares = 0;
    UNROLL for (int n = 0; n < kInFlight; n++) if (n == mine) item = items[n], dot = sums[2 * n], squares = sums[2 * n + 1];
    float weight = item >= 0 ? p.weights.row(token)[first + mine] : 0;
    if (weight == 0 || p.counts[item] != 1) continue;
    p.factors.weights[item] = factors_through_unit_norm(weight, dot, squares, sums[2 * kInFlight]);
    p.factors.tokens[item] = token;
    p.counts[item] = 0;
  }
}

// Gives each item its stretch of `sorted`. Their order is free, so warps claim room from a
// running total, and no scan over the table is needed.
KERNEL(kThreads) scatter_claim(const ScatterParams p) {
  await_previous_kernel();
  int64_t item = global_thread();
  int lane = threadIdx.x % 32, count = item < p.items ? p.counts[item] : 0, end = count, base = 0;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    int before = __shfl_up_sync(kAllLanes, end, distance);
    if (lane >= distance) end += before;
  }
  if (lane == 31 && end > 0) base = atomicAdd(&p.totals->pairs, end);
  base = __shfl_sync(kAllLanes, base, 31);
  if (count == 0) return;
  p.starts[item] = base + end - count;
  if (count <= kMostForTeam) {
    p.picked_items[atomicAdd(&p.totals->sparse_items, 1)] = item;
  } else {
    p.picked_items[p.items - 1 - atomicAdd(&p.totals->crowded_items, 1)] = item;
  }
}

KERNEL(kThreads) scatter_sort(const ScatterParams p) {
  visit_pair(p, [&](uint32_t pair, int token, int item, float weight) {
    if (p.factors.weights && p.counts[item] == 0) return;
    p.sorted[p.starts[item] + p.ranks[pair]] = make_int2(token, __float_as_int(weight));
  });
}

// One thread's part of one of several shares of an item's pairs.
struct Share {
  const int2* sorted;
  int first, pairs = 0;
  int col, count;  // which is 0 if there are no pairs

  DEVICE Share(const ScatterParams& p, bool present, int64_t item, int share, int col) : sorted(p.sorted), first(share * kInFlight), col(col) {
    if (present) pairs = p.counts[item], sorted += p.starts[item];
    count = first < pairs ? p.extent.cols - col : 0;
  }

  // Calls visit(token, weight, values) for each pair, and for some of token −1 that add nothing.
  template <class Visit>
  DEVICE void for_pairs(const ScatterParams& p, int shares, Visit visit) const {
    for (int next = first; next < pairs; next += shares * kInFlight) {
      int2 pair[kInFlight];
      uint4 rows[kInFlight];
      UNROLL for (int n = 0; n < kInFlight; n++) pair[n] = next + n < pairs ? sorted[next + n] : make_int2(-1, 0);
      UNROLL for (int n = 0; n < kInFlight; n++) rows[n] = Vector::fetch(p.tokens.row(pair[n].x) + col, pair[n].x >= 0 ? count : 0);
      UNROLL for (int n = 0; n < kInFlight; n++) visit(pair[n].x, __int_as_float(pair[n].y), Vector::widen(rows[n], kVector));
    }
  }
};

// A team sums a sparse item, or all a block's teams a crowded one. blockIdx.y picks a slab of columns.
template <bool Crowded>
DEVICE void add_exactly(const ScatterParams& p) {
  await_previous_kernel();
  RowTeam team(min(p.extent.cols, kSlabCols));
  int listed = Crowded ? p.totals->crowded_items : p.totals->sparse_items;
  if ((Crowded ? blockIdx.x : team.block_row) >= listed) return;
  bool present = Crowded || team.row < listed;
  int item = present ? p.picked_items[Crowded ? p.items - 1 - blockIdx.x : team.row] : 0;
  Share share(p, present, item, Crowded ? team.row - team.block_row : 0, blockIdx.y * kSlabCols + team.col);
  FixedPoint fixed(p.item_magnitudes[item]);
  int64_t sums[kVector] = {};
  share.for_pairs(p, Crowded ? kMaxTeam / team.size : 1, [&](int token, float weight, Vector values) {
    if (token >= 0) p.dropout.apply(values, p.dropout.row(token), share.col);
    UNROLL for (int i = 0; i < kVector; i++) sums[i] += __float2int_rn(weight * values[i] * fixed.scale);
  });

  int count = share.count;
  if constexpr (Crowded) {
    __shared__ int64_t halves[kVector][kMaxTeam];
    for (int half = kMaxTeam / 2; half >= team.size; half /= 2) {
      if (threadIdx.x >= half && threadIdx.x < 2 * half) {
        UNROLL for (int i = 0; i < kVector; i++) halves[i][threadIdx.x] = sums[i];
      }
      __syncthreads();
      if (threadIdx.x < half) {
        UNROLL for (int i = 0; i < kVector; i++) sums[i] += halves[i][threadIdx.x + half];
      }
    }
    if (threadIdx.x >= team.size) count = 0;
  }
  Vector sum;
  UNROLL for (int i = 0; i < kVector; i++) sum[i] = float(sums[i]) * fixed.unit;
  if (p.table) through_unit_norm(sum, team, Vector::fetch(p.table.row(item) + share.col, count), count);
  add_alone(sum, p.gradient.row(item) + share.col, count);
}

KERNEL(kMaxTeam) scatter_add_sparse(const ScatterParams p) { add_exactly<false>(p); }
KERNEL(kMaxTeam) scatter_add_crowded(const ScatterParams p) { add_exactly<true>(p); }

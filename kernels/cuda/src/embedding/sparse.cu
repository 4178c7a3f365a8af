// Numbering, gathering and updating the rows of a table that a step uses.
#include "factors.cuh"
#include "keyed.cuh"
#include "place.cuh"
#include "row_team.cuh"

// The hash table is at most half full, where a run this long does not occur. The limit
// keeps a set that overflows from taking for ever.
constexpr int kMostProbes = 1024;

struct Bucket {
  int key;  // one more than an id, or 0
  int place;
};

struct ClaimParams {
  Matrix<int> ids, places;
  Extent extent;
  Bucket* buckets;
  int *listed, *count;
  uint32_t mask;
  int room, table_rows;
};

// The element of `ids` and `places` that falls to this thread.
struct Element {
  int64_t row;
  int col;
  bool live;

  DEVICE explicit Element(const Extent& extent) {
    row = global_thread() / extent.cols;
    col = int(global_thread() - row * extent.cols);
    live = row < extent.live_rows();
  }
};

// Leaves each id's bucket in `places`, since another thread may not have written its place yet.
KERNEL(kThreads) claim_buckets(const ClaimParams p) {
  await_previous_kernel();
  Element at(p.extent);
  int id = at.live ? p.ids.row(at.row)[at.col] : -1, bucket = -1;
  bool is_new = false;
  if (uint32_t(id) < p.table_rows) {
    uint32_t hash = draw(id, 0);
    for (int probe = 0; probe < kMostProbes && bucket < 0; probe++) {
      int candidate = (hash + probe) & p.mask, key = atomicCAS(&p.buckets[candidate].key, 0, id + 1);
      is_new = key == 0;
      if (is_new || key == id + 1) bucket = candidate;
    }
  }
  if (at.live) p.places.row(at.row)[at.col] = bucket;

  int lane = threadIdx.x % 32, first = 0;
  uint32_t newcomers = __ballot_sync(kAllLanes, is_new);
  if (lane == 0 && newcomers) first = atomicAdd(p.count, __popc(newcomers));
  int place = __shfl_sync(kAllLanes, first, 0) + __popc(newcomers & (1u << lane) - 1);
  if (!is_new) return;
  p.buckets[bucket].place = place < p.room ? place : -1;
  if (place < p.room) p.listed[place] = id;
}

KERNEL(kThreads) claim_places(const ClaimParams p) {
  await_previous_kernel();
  if (global_thread() == 0) *p.count = min(*p.count, p.room);
  Element at(p.extent);
  if (!at.live) return;
  int& place = p.places.row(at.row)[at.col];
  if (place >= 0) place = p.buckets[place].place;
}

struct RowsParams {
  Matrix<float> table, values;
  Matrix<bf16> gathered;
  const int* ids;
  float* squares;
  Factors factors;
  Extent extent;  // of `values` or `gathered`
  int least, table_rows;
  float rate, eps;

  // The table's row for a live row of the list, or −1.
  DEVICE int find(int64_t row) const {
    int id = ids[row];
    return id >= least && id < table_rows ? id : -1;
  }
};

KERNEL(kThreads) gather_rows(const RowsParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  int id = p.find(at.row);
  at.store(p.gathered, Vector::load(p.table.row(id) + at.col, id >= 0 ? at.count : 0));
}

KERNEL(kThreads) add_rows(const RowsParams p) {
  await_previous_kernel();
  Place at(p.extent);
  int id = at.count > 0 ? p.find(at.row) : -1;
  if (id < 0) return;
  float* to = p.table.row(id) + at.col;
  Vector sum = Vector::load(to, at.count), added = at.load(p.values);
  UNROLL for (int i = 0; i < kVector; i++) sum[i] += added[i];
  sum.store(to, at.count);
}

// A few blocks loop over the rows, since there are usually none.
KERNEL(kMaxTeam) expand_rows(const RowsParams p) {
  await_previous_kernel();
  RowTeam team(p.extent.cols);
  int live = p.extent.live_rows(), count = p.extent.cols - team.col;
  for (int64_t ahead = 0; team.block_row + ahead < live; ahead += gridDim.x * (blockDim.x / team.size)) {
    int64_t row = team.row + ahead;
    RowFactors f = row < live ? p.factors.of(row) : RowFactors{};
    __syncthreads();  // every member has read them
    if (f.of_query == 0) continue;
    Vector query = Vector::load(p.factors.queries.row(p.factors.tokens[row]) + team.col, count);
    Factors::expand(f, query, Vector::load(p.gathered.row(row) + team.col, count)).store(p.values.row(row) + team.col, count);
    if (team.member == 0) p.factors.weights[row] = {};
  }
}

KERNEL(kMaxTeam) row_adagrad(const RowsParams p) {
  await_previous_kernel();
  RowTeam team(p.extent.cols);
  int live = p.extent.live_rows();
  if (team.block_row >= live) return;
  bool is_live = team.row < live;
  int id = is_live ? p.find(team.row) : -1, count = id >= 0 ? p.extent.cols - team.col : 0;
  float *grad_at = p.values.row(team.row) + team.col, *weight_at = p.table.row(id) + team.col;
  RowFactors f = is_live ? p.factors.of(team.row) : RowFactors{};
  int token = is_live && p.factors.weights ? p.factors.tokens[team.row] : 0;
  bool factored = f.of_query != 0;
  Vector grad = Vector::load(grad_at, factored ? 0 : count), weight = Vector::load(weight_at, count);
  uint4 query = Vector::fetch(p.factors.queries.row(token) + team.col, factored ? count : 0);
  // Only the member that writes the row's sum reads it, and passes it on to the team.
  bool keeps_sum = id >= 0 && team.member == 0;
  float old_squares = keeps_sum ? p.squares[id] : 0;
  if (factored && count > 0) grad = Factors::expand(f, Vector::widen(query, count), Vector::widen(weight.narrow(), count));
  float sums[] = {grad.dot(grad), old_squares};
  team.sum_each(sums);
  float squares = sums[1] + sums[0] / p.extent.cols, factor = -p.rate / (sqrtf(squares) + p.eps);
  UNROLL for (int i = 0; i < kVector; i++) weight[i] = fmaf(factor, grad[i], weight[i]);
  weight.store(weight_at, count);
  Vector{}.store(grad_at, is_live && !factored ? p.extent.cols - team.col : 0);
  if (factored && team.member == 0) p.factors.weights[team.row] = {};  // the team's sum came after every read
  if (keeps_sum) p.squares[id] = squares;
}

struct DrawParams {
  Matrix<float> table;
  Extent extent;
  const float* pool;
  int64_t key;
  int pool_len;
};

KERNEL(kThreads) draw_rows(const DrawParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  int64_t key = p.key;
  // The 32 bits of one stream would give equal rows in a table of millions.
  uint32_t first = Random{&key, uint32_t(2 * at.row)}.row(0), second = Random{&key, uint32_t(2 * at.row + 1)}.row(0);
  Vector picks;
  UNROLL for (int i = 0; i < kVector; i++) picks[i] = p.pool[__umulhi(draw(first, at.col + i) ^ draw(second, at.col + i), p.pool_len)];
  at.store(p.table, picks);
}

// The table's gradient of a sampled softmax. The pairs of token and candidate are sorted by item, so that a row is summed in
// registers. Atomics and scattered writes in device memory would take longer than the sums, so both steps of the sort
// are in shared memory: a block sorts a segment of the pairs by the part of the table that they fall in, and then
// a block for each part collects its pairs from all the segments, sorts them by item, and adds them up.
#include "barrier.cuh"
#include "gradient_rows.cuh"

// The most pairs of a segment or of a round, and also the most parts, and items of a part.
constexpr int kThreads = kMaxTeam, kPerThread = 8, kHeld = kThreads * kPerThread, kHeldBits = 12;
static_assert(kHeld == 1 << kHeldBits);

// In a segment, `index` has the item's place in its part, and then the token's in the segment. Later it is the token.
struct alignas(8) Pair {
  uint32_t index;
  float weight;
};

struct GradientParams {
  Matrix<const bf16> queries, table;
  Matrix<const float> d_scores;
  const int* positives;
  Matrix<const int> negatives;
  Matrix<float> gradient;
  Factors factors;  // if given, they take the items from first_factored on that have one pair
  const int* first_factored;
  Extent extent;
  Pair* pairs;
  Matrix<uint16_t> starts;  // by segment and part, and then the segment's end
  uint64_t segment_tokens;  // on average, times 2^20 and rounded down
  uint32_t items, candidates, parts;
  int run_bits;  // runs of so many items are dealt to the parts in turn, since the first items may have most of the pairs

  DEVICE uint32_t live_segments() const { return (extent.live_rows() * candidates + kHeld - 1) / kHeld; }
  DEVICE uint32_t first_token(uint32_t segment) const { return segment * segment_tokens >> 20; }  // or one before it
  DEVICE uint32_t part_of(uint32_t item) const { return (item >> run_bits) % parts; }
  DEVICE uint32_t place_of(uint32_t item) const { return (item >> run_bits) / parts << run_bits | item & (1 << run_bits) - 1; }
  DEVICE uint32_t item_at(uint32_t part, uint32_t place) const { return (place >> run_bits) * parts + part << run_bits | place & (1 << run_bits) - 1; }
};

// Counts of kHeld kinds, which become the places where each kind starts.
struct alignas(16) Counts {
  uint32_t of[kHeld + 1], by_warp[kThreads / 32];

  DEVICE uint4* own() { return reinterpret_cast<uint4*>(of) + 2 * threadIdx.x; }
  DEVICE void clear() { own()[0] = own()[1] = {}; }
  DEVICE uint32_t total() const { return of[kHeld]; }

  // It starts and ends with a barrier.
  DEVICE void accumulate() {
    __syncthreads();
    uint4 a = own()[0], b = own()[1];
    uint32_t lane = threadIdx.x % 32, sum = a.x + a.y + a.z + a.w + b.x + b.y + b.z + b.w, end = sum;
    UNROLL for (int distance = 1; distance < 32; distance *= 2) {
      uint32_t before = __shfl_up_sync(kAllLanes, end, distance);
      if (lane >= distance) end += before;
    }
    if (lane == 31) by_warp[threadIdx.x / 32] = end;
    __syncthreads();
    uint32_t at = end - sum + __reduce_add_sync(kAllLanes, lane < threadIdx.x / 32 ? by_warp[lane] : 0);
    auto next = [&](uint32_t count) { return (at += count) - count; };
    own()[0] = {next(a.x), next(a.y), next(a.z), next(a.w)};
    own()[1] = {next(b.x), next(b.y), next(b.z), next(b.w)};
    if (threadIdx.x == kThreads - 1) of[kHeld] = at;
    __syncthreads();
  }
};

constexpr uint32_t kNone = ~0u;

// Sorts up to kHeld pairs by their kinds.
struct Sorter {
  Counts starts;
  Pair sorted[kHeld];

  // `starts` must be clear. A kind may be kNone. visit(kind, rank) is called for each pair, once `starts` is known.
  template <class Visit>
  DEVICE void sort(const Pair (&pairs)[kPerThread], uint32_t (&kinds)[kPerThread], Visit visit) {
    UNROLL for (uint32_t& kind : kinds) {
      if (kind != kNone) kind = kind << kHeldBits | atomicAdd(&starts.of[kind], 1);
      asm volatile("" : "+r"(kind));  // in one register
    }
    starts.accumulate();
    UNROLL for (int i = 0; i < kPerThread; i++) {
      if (kinds[i] == kNone) continue;
      uint32_t kind = kinds[i] >> kHeldBits, rank = kinds[i] % kHeld;
      sorted[starts.of[kind] + rank] = pairs[i];
      visit(kind, rank);
    }
    __syncthreads();
  }
};

KERNEL(kThreads, 2) sampled_gradient_sort(const GradientParams p) {
  extern __shared__ Sorter sorter[];
  sorter->starts.clear();
  await_previous_kernel();
  uint32_t live = p.extent.live_rows() * p.candidates, first = blockIdx.x * kHeld, items[kPerThread];
  if (first >= live) return;
  Pair pairs[kPerThread];
  UNROLL for (int i = 0; i < kPerThread; i++) {
    uint32_t pair = min(first + i * kThreads + threadIdx.x, live - 1), token = pair / p.candidates, j = pair % p.candidates;
    items[i] = *(j == 0 ? p.positives + token : p.negatives.row(token) + j - 1);
    pairs[i] = {token - p.first_token(blockIdx.x), p.d_scores.row(token)[j]};
  }
  UNROLL for (int i = 0; i < kPerThread; i++) {
    bool adds = first + i * kThreads + threadIdx.x < live && items[i] < p.items && pairs[i].weight != 0;
    pairs[i].index |= p.place_of(items[i]) << kHeldBits;
    items[i] = adds ? p.part_of(items[i]) : kNone;
  }
  __syncthreads();
  sorter->sort(pairs, items, [](uint32_t, uint32_t) {});
  for (uint32_t i = threadIdx.x; i < sorter->starts.total(); i += kThreads) p.pairs[first + i] = sorter->sorted[i];
  for (uint32_t part = threadIdx.x; part <= p.parts; part += kThreads) p.starts.row(blockIdx.x)[part] = sorter->starts.of[part];
}

// Adds a team's sums to a row. On Hopper, neighbouring lanes swap halves, so that each atomic instruction covers whole sectors.
// Ampere's atomics take a single value each, so they are kept for the rows that other teams add to as well.
DEVICE void add_to_row(const Vector& sum, float* to, int count, const RowTeam& team, bool alone) {
#if HOPPER
  if (team.size == 1) return sum.atomic_add_to(to, count);
  bool odd = threadIdx.x % 2;
  float halves[2][4];
  UNROLL for (int i = 0; i < 4; i++) {
    float other = __shfl_xor_sync(kAllLanes, odd ? sum[i] : sum[4 + i], 1);
    halves[0][i] = odd ? other : sum[i], halves[1][i] = odd ? sum[4 + i] : other;
  }
  UNROLL for (int half = 0; half < 2; half++) {
    int at = half * kVector - (odd ? 4 : 0);
    if (count - at >= 4) {
      atomicAdd(reinterpret_cast<float4*>(to + at), make_float4(halves[half][0], halves[half][1], halves[half][2], halves[half][3]));
    } else {
      UNROLL for (int i = 0; i < 3; i++) if (i < count - at) atomicAdd(to + at + i, halves[half][i]);
    }
  }
#else
  alone ? add_alone(sum, to, count) : sum.atomic_add_to(to, count);
#endif
}

// A block's part of the table. Its pairs nearly always fit in one round.
struct Part {
  static constexpr uint32_t kMostForTeam = 64;  // pairs; an item with more is shared among teams
  static constexpr int kAtOnce = 4;             // rows of queries that a team loads
  static constexpr int kNoColumns = -kVector;   // for this lane and its neighbour

  Sorter sorter;
  union {
    struct {
      Counts firsts;  // of each segment's pairs among the round's
      uint16_t starts[kHeld];
    } segments;
    // An item's place, and then its first pair's. Those of a single pair are at the front, and the others at the back.
    uint32_t jobs[kHeld];
  };
  uint32_t singles, sums, pairs_in_all;

  // Sorts the pairs from the done-th on of up to kHeld segments.
  DEVICE void collect(const GradientParams& p, uint32_t first_segment, uint32_t segment_count, uint32_t done) {
    sorter.starts.clear();
    if (threadIdx.x == 0) singles = sums = 0;
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < kHeld; i += kThreads) {
      uint32_t start = 0, end = 0;
      if (i < segment_count) start = p.starts.row(first_segment + i)[blockIdx.x], end = p.starts.row(first_segment + i)[blockIdx.x + 1];
      segments.starts[i] = start, segments.firsts.of[i] = end - start;
    }
    segments.firsts.accumulate();
    uint32_t total = segments.firsts.total(), places[kPerThread], found[kPerThread] = {};
    if (threadIdx.x == 0) pairs_in_all = total;
    if (total == 0) return __syncthreads();
    auto own = [&](int i) { return done + i * kThreads + threadIdx.x; };
    for (uint32_t step = 1 << 31 - __clz(segment_count); step > 0; step /= 2) {
      UNROLL for (int i = 0; i < kPerThread; i++) found[i] += segments.firsts.of[found[i] + step] <= min(own(i), total - 1) ? step : 0;
    }
    Pair pairs[kPerThread];
    UNROLL for (int i = 0; i < kPerThread; i++) {
      pairs[i] = p.pairs[(first_segment + found[i]) * kHeld + segments.starts[found[i]] + min(own(i), total - 1) - segments.firsts.of[found[i]]];
    }
    UNROLL for (int i = 0; i < kPerThread; i++) {
      places[i] = own(i) < total ? pairs[i].index >> kHeldBits : kNone;
      pairs[i].index = p.first_token(first_segment + found[i]) + pairs[i].index % kHeld;
    }
    sorter.sort(pairs, places, [&](uint32_t place, uint32_t rank) {
      if (rank % kMostForTeam) return;
      uint32_t start = sorter.starts.of[place], job = place << kHeldBits | start + rank;
      if (sorter.starts.of[place + 1] == start + 1) {
        jobs[atomicAdd(&singles, 1)] = job;
      } else {
        jobs[kHeld - 1 - atomicAdd(&sums, 1)] = job;
      }
    });
  }

  // Past the row's end it reads the last vector, since a load without a condition is the cheaper.
  DEVICE static uint4 fetch(Matrix<const bf16> from, uint32_t row, int col) {
    return *reinterpret_cast<const uint4*>(from.data + col + uint64_t(row) * uint32_t(from.stride));
  }
  DEVICE static uint4 trim(uint4 v, const GradientParams& p, const RowTeam& team) {
    auto kept = [&](int pair) { return __funnelshift_rc(~0u, 0, 16 * max(team.col + 2 * pair + 2 - p.extent.cols, 0)); };
    return {v.x & kept(0), v.y & kept(1), v.z & kept(2), v.w & kept(3)};
  }
  DEVICE static int last_col(const GradientParams& p) { return (p.extent.cols - 1) / kVector * kVector; }

  DEVICE void add_sums(const GradientParams& p, const RowTeam& team) const {
    int col = min(team.col, last_col(p));
    for (uint32_t first = 0; first < sums; first += kThreads / team.size) {
      uint32_t own = first + (team.row - team.block_row), job = jobs[kHeld - 1 - min(own, sums - 1)];
      uint32_t place = job >> kHeldBits, start = job % kHeld, item = p.item_at(blockIdx.x, place);
      uint32_t end = own < sums ? min(sorter.starts.of[place + 1], start + kMostForTeam) : start;
      uint4 row = fetch(p.table, item, col);
      Vector sum{};
      for (uint32_t next = start; next < end; next += kAtOnce) {
        uint4 queries[kAtOnce];
        float weights[kAtOnce];
        UNROLL for (int n = 0; n < kAtOnce; n++) {
          Pair pair = sorter.sorted[min(next + n, end - 1)];
          queries[n] = fetch(p.queries, pair.index, col), weights[n] = next + n < end ? pair.weight : 0;
        }
        UNROLL for (int n = 0; n < kAtOnce; n++) {
          Vector query = Vector::widen(queries[n], kVector);
          UNROLL for (int i = 0; i < kVector; i++) sum[i] = fmaf(weights[n], query[i], sum[i]);
        }
      }
      int count = own < sums ? p.extent.cols - team.col : kNoColumns;
      through_unit_norm(sum, team, row, count);
      add_to_row(sum, p.gradient.row(item) + team.col, count, team, sorter.starts.of[place + 1] - sorter.starts.of[place] <= kMostForTeam);
    }
  }

  DEVICE void add_singles(const GradientParams& p, const RowTeam& team, uint32_t first_factored) const {
    constexpr int kRows = 3;
    int col = min(team.col, last_col(p));
    for (uint32_t first = 0; first < singles; first += kRows * (kThreads / team.size)) {
      uint32_t own = first + (team.row - team.block_row) * kRows;
      uint4 rows[kRows], queries[kRows];
      UNROLL for (int n = 0; n < kRows; n++) {
        uint32_t job = jobs[min(own + n, singles - 1)];
        rows[n] = fetch(p.table, p.item_at(blockIdx.x, job >> kHeldBits), col), queries[n] = fetch(p.queries, sorter.sorted[job % kHeld].index, col);
      }
      UNROLL for (int n = 0; n < kRows; n++) {
        uint32_t job = jobs[min(own + n, singles - 1)], item = p.item_at(blockIdx.x, job >> kHeldBits);
        Pair pair = sorter.sorted[job % kHeld];
        Vector row = Vector::widen(trim(rows[n], p, team), kVector), query = Vector::widen(trim(queries[n], p, team), kVector);
        float sums[] = {query.dot(row), row.dot(row), query.dot(query)};
        team.sum_each(sums);
        RowFactors factors = factors_through_unit_norm(pair.weight, sums[0], sums[1], sums[2]);
        bool present = own + n < singles, factored = item >= first_factored;
        if (present && factored && team.member == 0) p.factors.weights[item] = factors, p.factors.tokens[item] = pair.index;
        if (__all_sync(kAllLanes, factored)) continue;
        add_to_row(Factors::expand(factors, query, row), p.gradient.row(item) + team.col, present && !factored ? p.extent.cols - team.col : kNoColumns, team, true);
      }
    }
  }
};

KERNEL(kThreads, 2) sampled_gradient_add(const GradientParams p) {
  extern __shared__ Part part[];
  await_previous_kernel();
  uint32_t segments = warp_uniform(p.live_segments());
  for (uint32_t first = 0; first < segments; first += kHeld) {
    for (uint32_t done = 0, total = 1; done < total; done += kHeld) {
      part->collect(p, first, min(segments - first, kHeld), done);
      total = warp_uniform(part->pairs_in_all);
      int cols = p.extent.cols;
      asm volatile("" : "+r"(cols));  // or what follows from it is held in registers throughout
      RowTeam team(cols);
      part->add_sums(p, team);
      // With several rounds, an item may have more pairs in another.
      part->add_singles(p, team, p.factors.weights && segments <= kHeld && total <= kHeld ? max(*p.first_factored, 0) : kNone);
      __syncthreads();
    }
  }
}

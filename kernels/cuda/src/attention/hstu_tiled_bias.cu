// HSTU's single backward pass with the time and position bias, and the kernels around it. See bias_tiles.cuh.
// Path: hopper
#include "hstu.cuh"

ATTENTION_KERNEL(hstu_tiled_bias_64, Block, multiply_jobs, Shape<bf16, kSinglePass, 64, 1, TiledBiasParams>)
ATTENTION_KERNEL(hstu_tiled_bias_32, Block, multiply_jobs, Shape<bf16, kSinglePass, 32, 1, TiledBiasParams>)

// A tile of keys and one of queries.
struct alignas(16) Meeting {
  int64_t key_times[kTile], query_times[kTile];
  Tile keys, queries;
  int is_full;
};

// A block's equal share of the batch's meetings.
struct Meetings {
  const Entry* entry;
  int first = 0, end = 0;

  static DEVICE int end_of(const Entry& e) {
    int end = e.first_meeting;
    UNROLL for (const Entry::Run& run : e.runs) end += max(run.end - run.first, 0);
    return end;
  }

  DEVICE explicit Meetings(const AttentionParams& p) {
    if (!takes_single_pass(p)) return;
    const Entries keys(p.schedule, kTriples, 1);
    if (keys.count == 0) return;
    const int64_t all = end_of(keys.first[keys.count - 1]);
    first = all * blockIdx.x / gridDim.x, end = all * (blockIdx.x + 1) / gridDim.x;
    entry = keys.first;
    for (int count = keys.count; count > 1;) {  // each lane tries one
      const int stride = (count + 31) / 32, tried = threadIdx.x % 32 * stride;
      const int passed = (__popc(__ballot_sync(kAllLanes, tried < count && entry[tried].first_meeting <= first)) - 1) * stride;
      entry += passed, count = min(stride, count - passed);
    }
  }

  // Starts to fill `to`, and returns the first query's position less the first key's.
  DEVICE int fetch(const RelativeBias& bias, int meeting, Meeting& to) {
    while (meeting >= end_of(*entry)) entry++;
    const Entry& e = *entry;
    int left = meeting - e.first_meeting, number = 0;
    UNROLL for (const Entry::Run& run : e.runs) {
      if (left >= 0) number = run.first + left;
      left -= max(run.end - run.first, 0);
    }
    const Tile keys = e.tile, queries = e.other_tile(number);
    const int i = threadIdx.x % kTile;
    threadIdx.x < kTile ? copy_async(to.key_times + i, bias.key_times + keys.row_at(i)) : copy_async(to.query_times + i, bias.query_times + queries.row_at(i));
    if (threadIdx.x == 0) to.keys = keys, to.queries = queries, to.is_full = number >= e.full.first && number < e.full.end;
    return queries.position - keys.position;
  }

  // Calls start(meeting, stage) a turn before use(meeting, stage), by when its copies have landed.
  template <class Start, class Use>
  DEVICE void walk(Start start, Use use) {
    for (int meeting = first - 1; meeting < end; meeting++) {
      await_all_copies();
      __syncthreads();
      if (meeting + 1 < end) start(meeting + 1, ~meeting & 1);
      if (meeting >= first) use(meeting, meeting & 1);
    }
  }
};

// The tiles are scaled as the scores are, hide what is not seen, and lie as the members' threads hold their scores.
KERNEL(kWarpgroup, 6) build_bias_tiles(const __grid_constant__ TiledBiasParams p) {
  __shared__ Meeting stages[2];
  __shared__ float positions[2][2 * kTile], time[kTimeBuckets];
  __shared__ int cells[kBucketWords];
  await_previous_kernel();
  Meetings meetings(p);
  if (meetings.first == meetings.end) return;
  for (int i = threadIdx.x; i < kBucketWords; i += kWarpgroup) copy_async(cells + i, p.bias.cells + i);
  for (int i = threadIdx.x; i < kTimeBuckets; i += kWarpgroup) copy_async(time + i, p.bias.time + i);
  const Mask mask(p.schedule, reinterpret_cast<const ScheduleHeader*>(p.schedule)->mask);
  auto start = [&](int meeting, int stage) {
    const int distance = meetings.fetch(p.bias, meeting, stages[stage]) + threadIdx.x - kTile;
    copy_async(positions[stage] + threadIdx.x, p.bias.position + position_entry(p.bias, distance));
  };
  meetings.walk(start, [&](int meeting, int stage) {
    const Meeting& now = stages[stage];
    const StepBias<true> bias{now.key_times, now.query_times, positions[stage] + kTile, cells, time, 0.5f * p.alpha};
    Buckets buckets;
    Scores values;
    buckets.find_few(now.key_times, now.query_times, true);
    buckets.few ? bias.add_few(values, buckets) : bias.add_any(values, buckets);
    if (!now.is_full) mask.apply<true>(values, kHiddenScore, now.keys, now.queries);
    Weights pairs;
    pack_weights<bf16>(pairs, values);
    uint4* to = p.bias_tiles + int64_t(meeting) * kBiasTileVectors;
    const Fragment at;
    UNROLL for (int k = 0; k < kSlices; k++) to[bias_vector(at, k)] = make_uint4(pairs[k][0], pairs[k][1], pairs[k][2], pairs[k][3]);
  });
}

struct SumsInSharedMemory {
  static constexpr bool kLean = false, kTriesFewBuckets = true;
};

using TileGradient = StepGradient<SumsInSharedMemory>;
using WarpDiagonals = float[kWarps][32 * TileGradient::kDiagonalLaps];

// A thread sums the distances of one remainder. A tile shares half of its diagonals with the next, and its warps
// most of theirs, so this spares the position table's few lines five atomics in six.
struct DiagonalSum {
  int entry = 0;
  float sum = 0;

  DEVICE void flush(const RelativeBias& bias) {
    if (sum != 0) atomicAdd(bias.d_position + entry, sum);
    sum = 0;
  }

  // `distance` is that of the tile's main diagonal.
  DEVICE void add(const RelativeBias& bias, const WarpDiagonals& diagonals, int distance) {
    const int farthest = distance + kTile - 1, nearer = farthest + threadIdx.x & kWarpgroup - 1, mine = position_entry(bias, farthest - nearer);
    if (mine != entry) flush(bias), entry = mine;
    UNROLL for (int warp = 0; warp < kWarps; warp++) {
      if (const uint32_t index = nearer - 16 * (kWarps - 1 - warp); index < 16 + kTile - 1) sum += diagonals[warp][index];
    }
  }
};

// It leaves the tiles zero again.
KERNEL(kWarpgroup, 5) sum_gradient_tiles(const __grid_constant__ TiledBiasParams p) {
  __shared__ __align__(128) uint4 tiles[2][kBiasTileVectors];
  __shared__ Meeting stages[2];
  __shared__ WarpSums sums[kWarps];
  __shared__ WarpDiagonals diagonals[2];
  __shared__ int cells[kBucketWords];
  await_previous_kernel();
  Meetings meetings(p);
  if (meetings.first == meetings.end) return;
  for (int i = threadIdx.x; i < kBucketWords; i += kWarpgroup) copy_async(cells + i, p.bias.cells + i);
  for (int i = threadIdx.x; i < sizeof(sums) / sizeof(int4); i += kWarpgroup) reinterpret_cast<int4*>(sums)[i] = {};
  auto my_vectors = [&](int meeting) { return p.gradient_tiles + int64_t(meeting) * kBiasTileVectors + threadIdx.x; };
  auto start = [&](int meeting, int stage) {
    UNROLL for (int i = 0; i < kBiasTileVectors; i += kWarpgroup) copy_vector_async(shared_address(tiles[stage] + i + threadIdx.x), my_vectors(meeting) + i);
    meetings.fetch(p.bias, meeting, stages[stage]);
  };
  DiagonalSum position;
  int distance;
  meetings.walk(start, [&](int meeting, int stage) {
    if (meeting > meetings.first) position.add(p.bias, diagonals[stage ^ 1], distance);
    const Meeting& now = stages[stage];
    const Fragment at;
        UNROLL for (int i = 0; i < kBiasTileVectors; i += kWarpgroup) my_vectors(meeting)[i] = {};
    Buckets buckets;
    Scores gradients;
    buckets.find_few(now.query_times, now.key_times, false);
    if (!buckets.few) {
      UNROLL for (uint32_t& word : buckets.words) word = 0;
      UNROLL for (int i = 0; i < kTileValues; i++) {
        buckets.words[i / 4] += StepBias<true>{.cells = cells}.bucket_of(now.query_times[at.row(i)] - now.key_times[at.col(i)]) << i % 4 * 8;
      }
    }
    UNROLL for (int k = 0; k < kSlices; k++) {  // turned around, so that the rows are queries
      uint32_t pairs[4];
      ldmatrix<true>(pairs, shared_address(tiles[stage]) + Panels<2 * kTile>::offset(16 * k + at.lane / 16 * 8 + at.lane % 8, 2 * at.warp + at.lane / 8 % 2));
      UNROLL for (int i = 0; i < 4; i++) gradients[8 * k + 2 * i] = low_bf16(pairs[i]), gradients[8 * k + 2 * i + 1] = high_bf16(pairs[i]);
    }
    float by_diagonal[TileGradient::kDiagonalLaps];
    TileGradient{p.bias, sums[at.warp], gradients, 0.5f * p.alpha * p.scale}.add_all_but(by_diagonal, buckets, cells);
    UNROLL for (int lap = 0; lap < TileGradient::kDiagonalLaps; lap++) diagonals[stage][at.warp][32 * lap + at.lane] = by_diagonal[lap];
    distance = now.queries.position - now.keys.position;
  });
  flush_bias_gradient<kWarps>(p.bias, sums);  // which starts with a barrier
  position.add(p.bias, diagonals[~meetings.end & 1], distance);
  position.flush(p.bias);
}

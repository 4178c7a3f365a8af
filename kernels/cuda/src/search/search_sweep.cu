// Scores every item for every query, and keeps only each group of items' best score, or a count of the scores that
// reach a target's. Exclusions and terms are left to search.cu. The work does not depend on the scores or their order.
//
// A block's queries stay in shared memory. In each round a warp loads some items straight into registers,
// and multiplies them by one strip of 16 queries after another.
#include "search_scores.cuh"

constexpr int kWarps = 4, kThreads = kWarps * 32, kStrip = 16;

struct SweepParams {
  Search search;
  Matrix<float> maxima;  // a row for each query from first_query on, padded to whole rounds
  const Target* targets;
  int* ranks;
  int first_query, end_query;
  int block_queries;  // the most, in whole strips
  int fine;           // whether a group is a lane's run of items, or else all of a warp's
};

// A lane's scores of a run of neighbouring items, for two queries.
template <int Tiles>
struct Scores {
  static constexpr int kRun = 2 * Tiles;
  float sums[Tiles][4] = {};

  DEVICE float& at(int half, int i) { return sums[i / 2][2 * half + i % 2]; }
};

// A block's share of the queries, and of the rounds. Neighbouring blocks read the same items at about the same time.
struct Share {
  int first, count, round, round_step;

  DEVICE explicit Share(const SweepParams& p) {
    int live = max(min(p.search.extent.live_rows(), p.end_query) - p.first_query, 0), strips = (live + kStrip - 1) / kStrip;
    int parts = max((live + p.block_queries - 1) / p.block_queries, 1), part = blockIdx.x % parts;
    int start = part * (strips / parts) + min(part, strips % parts);
    first = p.first_query + start * kStrip;
    count = min((strips / parts + (part < strips % parts)) * kStrip, live - start * kStrip);
    round = blockIdx.x / parts, round_step = gridDim.x / parts;
    if (round >= round_step) count = 0;
  }
  DEVICE int padded_count() const { return (count + kStrip - 1) / kStrip * kStrip; }
};

// Gathers a round's maxima in shared memory, so that each query's are written together.
struct Maxima {
  const SweepParams& p;
  const Share& share;
  float4* staged;  // by warp if the groups are fine, and then by query

  DEVICE void start() {}

  template <int Tiles>
  DEVICE void add(Scores<Tiles>& scores, int row, uint32_t) {
    float best[2];
    UNROLL for (int half = 0; half < 2; half++) {
      best[half] = scores.at(half, 0);
      UNROLL for (int i = 1; i < scores.kRun; i++) best[half] = fmaxf(best[half], scores.at(half, i));  // which passes over NaN
    }
    int warp = threadIdx.x / 32, lane = threadIdx.x % 4;
    if (p.fine) {
      UNROLL for (int half = 0; half < 2; half++) (&staged[warp * p.block_queries + row + 8 * half].x)[lane] = best[half];
      return;
    }
    float mine = fmaxf(lane % 2 ? best[1] : best[0], __shfl_xor_sync(kAllLanes, lane % 2 ? best[0] : best[1], 1));
    mine = fmaxf(mine, __shfl_xor_sync(kAllLanes, mine, 2));
    if (lane < 2) (&staged[row + 8 * lane].x)[warp] = mine;
  }

  DEVICE void end_round(int round) {
    int shift = p.fine ? 2 : 0;
    __syncthreads();
    for (int i = threadIdx.x; i < share.count << shift; i += kThreads) {
      int row = i >> shift, part = i - (row << shift);
      reinterpret_cast<float4*>(p.maxima.row(share.first - p.first_query + row))[(round << shift) + part] = staged[part * p.block_queries + row];
    }
    __syncthreads();
  }

  DEVICE void end() {}
};

struct Counts {
  const SweepParams& p;
  const Share& share;
  float4* memory;

  DEVICE Target* targets() const { return reinterpret_cast<Target*>(memory); }
  DEVICE int4* counts() const { return reinterpret_cast<int4*>(memory + p.block_queries); }  // one for each of a row's lanes

  DEVICE void start() {
    for (int row = threadIdx.x; row < share.padded_count(); row += kThreads) {
      targets()[row] = p.targets[share.first + min(row, share.count - 1)];
      counts()[row] = {};
    }
  }

  template <int Tiles>
  DEVICE void add(Scores<Tiles>& scores, int row, uint32_t first_item) {
    UNROLL for (int half = 0; half < 2; half++) {
      Target target = targets()[row + 8 * half];
      float least = first_item <= target.last_tied ? target.score : target.above, count = 0;
      UNROLL for (int i = 0; i < scores.kRun; i++) {
        float reaches;  // a float, so that the adding is not left to the pipe that compares
        asm("set.ge.f32.f32 %0, %1, %2;" : "=f"(reaches) : "f"(scores.at(half, i)), "f"(least));
        count = i ? count + reaches : reaches;
      }
      atomicAdd(&counts()[row + 8 * half].x + threadIdx.x % 4, int(count));
    }
  }

  DEVICE void end_round(int) {}

  DEVICE void end() {
    __syncthreads();
    for (int row = threadIdx.x; row < share.count; row += kThreads) {
      int4 count = counts()[row];
      if (int total = count.x + count.y + count.z + count.w) atomicAdd(p.ranks + share.first + row, total);
    }
  }
};

// A warp's items of one round. They are dealt to the tiles so that each lane's sums are those of a run.
template <int Tiles>
struct Items {
  static constexpr int kRun = Scores<Tiles>::kRun, kPerWarp = 4 * kRun, kPerRound = kWarps * kPerWarp;
  uint32_t first;
  float biases[kRun];

  DEVICE uint32_t run() const { return first + threadIdx.x % 4 * kRun; }

  DEVICE void move_to(const Search& s, int round) {
    first = uint32_t(round) * kPerRound + threadIdx.x / 32 * kPerWarp;
    UNROLL for (int i = 0; i < kRun; i++) biases[i] = s.bias_of(run() + i);
  }

  DEVICE void fetch(const Search& s, uint4 (&vectors)[Tiles], int chunk) const {
    int column = threadIdx.x % 32 / 4;
    UNROLL for (int i = 0; i < Tiles; i++) vectors[i] = s.fetch_item(first + column / 2 * kRun + column % 2 + 2 * i, chunk);
  }

  // Applies a mask that all the queries have, once for them all.
  DEVICE void bar(const Search& s, const Rules& rules) {
    uint32_t bits = s.allowed_word(rules, run()) >> run() % 32;
    UNROLL for (int i = 0; i < kRun; i++) biases[i] = bits >> i & 1 ? biases[i] : NAN;
  }

  DEVICE uint2 allowed(const Search& s, const Rules* rules) const { return {s.allowed_word(rules[0], run()), s.allowed_word(rules[8], run())}; }

  // Turns dot products into scores. `rules` are those of the lane's first query.
  template <bool Masked>
  DEVICE void adjust(const Search& s, Scores<Tiles>& scores, const Rules* rules, uint2 allowed) const {
    UNROLL for (int half = 0; half < 2; half++) {
      uint32_t bits = (half ? allowed.y : allowed.x) >> run() % 32;
      UNROLL for (int i = 0; i < kRun; i++) {
        float score = fmaf(s.scale, scores.at(half, i), biases[i]);
        scores.at(half, i) = !Masked || bits >> i & 1 ? score : NAN;
      }
    }
    if (!Masked || !s.boosts) return;
    UNROLL for (int half = 0; half < 2; half++) {
      Span boosts = rules[8 * half].boosts;
#pragma unroll 1
      for (uint32_t b = boosts.first; b < boosts.end; b++) {
        float boost = s.boosts[b];
        uint32_t bits = s.word_of(s.boost_masks.ids[b], run()) >> run() % 32;
        UNROLL for (int i = 0; i < kRun; i++) if (bits >> i & 1) scores.at(half, i) += boost;
      }
    }
    __syncwarp();
  }
};

// A lane's part of a chunk of the strip that starts at the block's query `row`, as it is loaded.
struct FetchedQueries {
  uint4 vectors[2];

  DEVICE void fetch(const Search& s, const Share& share, int row, int chunk) {
    UNROLL for (int half = 0; half < 2; half++) {
      int mine = row + threadIdx.x % 32 / 4 + 8 * half;
      vectors[half] = Vector::fetch(s.queries.row(share.first + mine) + first_column(chunk), mine < share.count ? s.extent.cols - first_column(chunk) : 0);
    }
  }
  DEVICE QueryChunk arranged(const Search& s, int chunk) const { return QueryChunk::of(s.trim(vectors[0], chunk), s.trim(vectors[1], chunk)); }
};

// Multiplies rows of up to Chunks chunks.
template <int Tiles, int Chunks>
struct HeldProduct {
  static constexpr int kSharedVectors = Chunks * kChunk / kVector;  // for each query
  Items<Tiles> items;
  uint4 vectors[Chunks][Tiles];

  DEVICE static void stage(const Search& s, const Share& share, uint4* queries) {
    constexpr int kAtOnce = 4;
    for (int first = threadIdx.x / 32, end = share.padded_count() / kStrip * Chunks; first < end; first += kAtOnce * kWarps) {
      FetchedQueries fetched[kAtOnce];
      UNROLL for (int n = 0, i = first; n < kAtOnce; n++, i += kWarps) fetched[n].fetch(s, share, i / Chunks * kStrip, i % Chunks);
      UNROLL for (int n = 0, i = first; n < kAtOnce; n++, i += kWarps) {
        QueryChunk chunk = fetched[n].arranged(s, i % Chunks);
        UNROLL for (int half = 0; half < 2; half++) if (i < end) queries[(2 * i + half) * 32 + threadIdx.x % 32] = chunk.halves[half];
      }
    }
  }

  DEVICE void move_to(const Search& s, int round) {
    items.move_to(s, round);
    UNROLL for (int c = 0; c < Chunks; c++) items.fetch(s, vectors[c], c);
  }

  template <bool Masked, class Tally>
  DEVICE void score(const Search& s, const Share& share, const uint4* queries, const Rules* rules, Tally& tally) {
    UNROLL for (int c = 0; c < Chunks; c++) s.trim_all(vectors[c], c);
    queries += threadIdx.x % 32;
#pragma unroll 1
    for (int row = threadIdx.x % 32 / 4, left = share.count; left > 0; row += kStrip, left -= kStrip, queries += kStrip * kSharedVectors) {
      uint2 allowed = Masked ? items.allowed(s, rules + row) : uint2{};
      Scores<Tiles> scores;
      UNROLL for (int c = 0; c < Chunks; c++) QueryChunk{{queries[64 * c], queries[64 * c + 32]}}.multiply(scores.sums, vectors[c]);
      items.template adjust<Masked>(s, scores, rules + row, allowed);
      tally.add(scores, row, items.run());
    }
  }
};

// Multiplies rows that are too wide for the registers: both sides are read again for every few strips.
template <int Tiles>
struct StreamedProduct {
  static constexpr int kSharedVectors = 0;
  Items<Tiles> items;

  DEVICE static void stage(const Search&, const Share&, uint4*) {}
  DEVICE void move_to(const Search& s, int round) { items.move_to(s, round); }

  template <bool Masked, class Tally>
  DEVICE void score(const Search& s, const Share& share, const uint4*, const Rules* rules, Tally& tally) {
    constexpr int kMostStrips = 4;
    if (share.count <= kStrip) return score_strips<1, 6, Masked>(s, share, 0, rules, tally);
    for (int first = 0; first < share.count; first += kMostStrips * kStrip) score_strips<kMostStrips, 2, Masked>(s, share, first, rules, tally);
  }

  // It loads so many chunks at once.
  template <int Strips, int Chunks, bool Masked, class Tally>
  DEVICE void score_strips(const Search& s, const Share& share, int first, const Rules* rules, Tally& tally) {
    Scores<Tiles> scores[Strips];
#pragma unroll 1
    for (int chunk = 0; chunk * kChunk < s.extent.cols; chunk += Chunks) {
      uint4 vectors[Chunks][Tiles];
      FetchedQueries queries[Chunks][Strips];
      UNROLL for (int c = 0; c < Chunks; c++) {
        items.fetch(s, vectors[c], chunk + c);
        UNROLL for (int i = 0; i < Strips; i++) queries[c][i].fetch(s, share, first + i * kStrip, chunk + c);
      }
      UNROLL for (int c = 0; c < Chunks; c++) {
        s.trim_all(vectors[c], chunk + c);
        UNROLL for (int i = 0; i < Strips; i++) queries[c][i].arranged(s, chunk + c).multiply(scores[i].sums, vectors[c]);
      }
    }
    UNROLL for (int i = 0; i < Strips; i++) {
      if (first + i * kStrip >= share.count) break;
      int row = first + i * kStrip + threadIdx.x % 32 / 4;
      items.template adjust<Masked>(s, scores[i], rules + row, Masked ? items.allowed(s, rules + row) : uint2{});
      tally.add(scores[i], row, items.run());
    }
  }
};

template <class Product, class Tally>
DEVICE void sweep(const SweepParams& p) {
  extern __shared__ uint4 queries[];
  Rules* rules = reinterpret_cast<Rules*>(queries + p.block_queries * Product::kSharedVectors);
  const Search& s = p.search;
  Product product;
  constexpr int kPerRound = decltype(product.items)::kPerRound;
  if (p.end_query - p.first_query <= p.block_queries) s.prefetch(blockIdx.x * kPerRound, kPerRound);
  await_previous_kernel();
  Share share(p);
  int rounds = (s.item_count + kPerRound - 1) / kPerRound;
  if (share.count == 0 || share.round >= rounds) return;
  product.move_to(s, share.round);
  Product::stage(s, share, queries);
  bool varied = false;
  for (int row = threadIdx.x; s.mask_of && row < share.padded_count(); row += kThreads) {
    Rules mine = rules[row] = s.rules_of(share.first + min(row, share.count - 1));
    varied |= mine.mask_row != s.mask_of[share.first] || !mine.boosts.is_empty();
  }
  Tally tally{p, share, reinterpret_cast<float4*>(rules + p.block_queries)};
  tally.start();
  varied = __syncthreads_or(varied);
  for (int round = share.round; round < rounds; round += share.round_step) {
    if (varied) {
      product.template score<true>(s, share, queries, rules, tally);
    } else {
      if (s.mask_of) product.items.bar(s, rules[0]);
      product.template score<false>(s, share, queries, rules, tally);
    }
    if (round + share.round_step < rounds) product.move_to(s, round + share.round_step);
    tally.end_round(round);
  }
  tally.end();
}

// sweepForms in search_sweep.go lists these.
#define SWEEPS(name, blocks, ...)                                                                           \
  KERNEL(kThreads, blocks) search_maxima_##name(const __grid_constant__ SweepParams p) { sweep<__VA_ARGS__, Maxima>(p); } \
  KERNEL(kThreads, blocks) search_counts_##name(const __grid_constant__ SweepParams p) { sweep<__VA_ARGS__, Counts>(p); }

SWEEPS(64, 3, HeldProduct<8, 2>)
SWEEPS(128, 3, HeldProduct<4, 4>)
SWEEPS(256, 2, HeldProduct<4, 8>)
SWEEPS(512, 2, HeldProduct<2, 16>)
SWEEPS(wide, 2, StreamedProduct<4>)

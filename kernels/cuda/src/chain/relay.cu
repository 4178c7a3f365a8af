// Path: hopper
// Many chains of few rows in one launch: for a small request, the whole network. Each is a leg, and is cut into jobs of 16 rows.
// A block draws the number of its next job from a counter, gets ready for it, and starts once all jobs of earlier legs are done.
// Those have lower numbers, and so belong to blocks that are running: the launch ends however few of its blocks the card holds.
#include "relay_attention.cuh"

constexpr int kMaxLegs = 64;

struct TableLookup {
  Columns table;
  const int* ids;  // null if absent
  int64_t rows;

  // A token's values from a column on, or null if they are zeros.
  DEVICE bf16* find(int token, int col) const {
    int id = ids ? ids[token] : -1;
    return id >= 0 && id < rows && col < table.count ? global_at(table, id, col) : nullptr;
  }
};

// What makes the first round's result. Without one of the others, its residual is that.
enum Opening { kByRows, kByLookup, kByAttention };

// Memory that a later leg reads. A search may have pushed it out of the L2 cache.
struct Span {
  const void* data;
  int64_t bytes;
};

// As in ChainParams, but without dropout, and only the second round has a product.
struct alignas(16) Leg {
  Round rounds[kMaxRounds];
  ProductStage last;
  Columns weights[2];  // of that product, and of the last
  AttendingParams attention;
  TableLookup items, positions;
  Span later[3];
  Extent extent;
  float item_scale;
  int opening, splits, silu;
};

static_assert(sizeof(Leg) == 896, "as legParams in relay.go");

// A leg has `splits` jobs for each so many of its rows, or for each of its strips.
struct LegSize {
  Extent extent;
  int shift, splits;
};

// Both are 0 between launches. They lie in cache lines of their own.
struct RelayCounters {
  alignas(128) uint32_t drawn;
  alignas(128) uint32_t done;
};

struct RelayParams {
  const Leg* legs;
  RelayCounters* counters;
  LegSize sizes[kMaxLegs];
  int count;
};

// Which job a block has.
struct Turn {
  Leg leg;
  int jobs[kMaxLegs];
  int last_job, job, index, before;  // the last two are the job's leg, and the jobs of earlier ones
};

// relayBytes in relay.go mirrors its size. The widest weights take turns in one room.
template <int Width>
struct RelayMemory {
  static constexpr bool kShares = Width == 256;

  PaddedTile<Width> result, operand, weights[kShares ? 1 : 2][kRelayWarps];
  AttentionMemory attention;
};

template <int Width>
struct Relay {
  using Memory = RelayMemory<Width>;
  using Pass = RowPass<Width>;
  using Own = typename Pass::Own;
  using Product = WarpProduct<Width>;

  const RelayParams& p;
  Turn& turn;
  Memory& memory;
  const Leg& leg = turn.leg;
  uint32_t drawn;  // thread 0's, a job ahead

  DEVICE void draw() {
    if (threadIdx.x == 0) asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], 0xFFFFFFFE;" : "=r"(drawn) : "l"(&p.counters->drawn));
  }

  DEVICE void count_jobs() {
    UNROLL for (int i = 0; i < kMaxLegs; i += kRelayWarps) {
      int index = i + warp_uniform(threadIdx.x / 32);
      const LegSize& size = p.sizes[index];
      if (threadIdx.x % 32 == 0) turn.jobs[index] = ((size.extent.live_rows() + (1 << size.shift) - 1) >> size.shift) * size.splits;
    }
    __syncthreads();
    int total = __reduce_add_sync(kAllLanes, turn.jobs[threadIdx.x % 32] + turn.jobs[threadIdx.x % 32 + 32]);
    if (threadIdx.x == 0) turn.last_job = total - 1, turn.index = turn.before = 0;
  }

  // Thread 0 finds the leg of the job that it drew.
  DEVICE void find_leg() const {
    int index = turn.index, before = turn.before;
    while (index < p.count && drawn >= before + turn.jobs[index]) before += turn.jobs[index++];
    turn.job = drawn, turn.index = index, turn.before = before;
    if (drawn == turn.last_job + gridDim.x) p.counters->drawn = 0;  // every block draws one too many
  }

  DEVICE void await_jobs() {
    await_previous_kernel();
    if (threadIdx.x == 0) {
      for (int done = 0, count = turn.before; done < count;) asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(&p.counters->done) : "memory");
    }
    __syncthreads();
  }

  // The last job takes the count back to 0.
  DEVICE void report() const {
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("red.release.gpu.global.inc.u32 [%0], %1;" ::"l"(&p.counters->done), "r"(turn.last_job) : "memory");
  }

  template <class Await>
  DEVICE Own look_up(int row, Await await) const {
    bf16 *item = leg.items.find(row, Pass::col()), *position = leg.positions.find(row, Pass::col());
    await();
    Own items = item ? Own::at(item) : Own{}, sum = position ? Own::at(position) : Own{};
    UNROLL for (int i = 0; i < Pass::kCount; i += 2) sum.pairs[i / 2] = pack_bf16(fmaf(items[i], leg.item_scale, sum[i]), fmaf(items[i + 1], leg.item_scale, sum[i + 1]));
    return sum;
  }

  DEVICE StripAttention attention_of(const Strip& own) const {
    const StripSchedule schedule{leg.attention};
    return {leg.attention, schedule.header(), own, schedule.strips(1) + own.first_met};
  }

  // In the widest kernel attention is a leg of its own, with a job for each pair of slices.
  DEVICE void attend_alone(const Strip& own, int split) {
    const Columns out = leg.rounds[0].product.out;
    attention_of(own).run(split, 1, memory.attention, [&] { await_jobs(); }, [] {}, [&](int row, int col, uint32_t pair) {
      if (row < own.rows) *reinterpret_cast<uint32_t*>(global_at(out, own.row + row, col)) = pair;
    });
    draw();
  }

  DEVICE void run_chain(const Strip& own, int opening, int split) {
    // The warps past a short tile's rows repeat its last.
    const int warp = warp_uniform(threadIdx.x / 32), row = own.row + min(warp, int(own.rows) - 1), col = Pass::col();
    const Round& second = leg.rounds[1];
    const Product middle{memory.weights[0][warp], second.product, warp * kWarpCols};
    const Product last{memory.weights[!Memory::kShares][warp], leg.last, (split * kRelayWarps + warp) * kWarpCols};
    Pass passes[kMaxRounds] = {{leg.rounds[0], row, split == 0 && warp < own.rows}, {second, row, split == 0 && warp < own.rows}};
    const bool has_middle = second.product.steps > 0, last_waits = Memory::kShares && middle.exists;
    typename Product::Weights weights = {};
    auto load = [&] { passes[0].load(), passes[1].load(); };
    auto await = [&] { await_jobs(), load(); };
    auto take_middle = [&] {
      middle.load(weights);
      if (last_waits) last.copy(leg.weights[1]);
    };
    middle.copy(leg.weights[0]);
    if (!last_waits) last.copy(leg.weights[1]);

    Own bits = {};
    if (!Memory::kShares && opening == kByAttention) {
      auto put = [&](int row, int col, uint32_t pair) { Values<2>::at(&memory.result.rows[row][col]) = {pair}; };
      attention_of(own).run(0, leg.attention.pairs, memory.attention, [&] { await_jobs(); }, load, put);
      bits = Own::at(&memory.result.rows[warp][col]);
      take_middle();
    } else {
      take_middle();
      opening == kByLookup ? void(bits = look_up(row, await)) : await();
    }
    draw();
    Own::at(&memory.operand.rows[warp][col]) = passes[0].run(bits);
    if (has_middle) {
      const bool relu = second.relu;
      __syncthreads();
      middle.multiply(memory.operand, weights, [&](int half, float4 sums) {
        auto activated = [&](float value) { return relu && value < 0 ? 0 : value; };
        Values<4>::at(&memory.result.rows[Product::row(half)][middle.col()]) = {pack_bf16(activated(sums.x), activated(sums.y)), pack_bf16(activated(sums.z), activated(sums.w))};
      });
      __syncthreads();
      Own::at(&memory.operand.rows[warp][col]) = passes[1].run(Own::at(&memory.result.rows[warp][col]));
    }
    last.load(weights);
    const Columns out = leg.last.out;
    const bool silu = leg.silu;
    __syncthreads();
    last.multiply(memory.operand, weights, [&](int half, float4 sums) {
      auto activated = [&](float value) { return silu ? Silu(value / 2).value() : value; };
      const Values<4> values = {pack_bf16(activated(sums.x), activated(sums.y)), pack_bf16(activated(sums.z), activated(sums.w))};
      values.store(global_at(out, own.row + Product::row(half), last.col()), Product::row(half) < own.rows ? out.count - last.col() : 0);
    });
  }

  DEVICE void prefetch_later() const {
    for (const Span& span : leg.later) {
      if (span.bytes > 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(span.data), "r"(uint32_t(span.bytes)));
    }
  }

  DEVICE void run_job(uint32_t job) {
    const int opening = warp_uniform(leg.opening), tile = job / leg.splits, split = job % leg.splits;
    if (job == 0 && threadIdx.x == kRelayThreads - 1) prefetch_later();
    Strip own{tile * kTileRows};
    if (opening == kByAttention) {
      own = StripSchedule{leg.attention}.queries(tile);
    } else {
      own.rows = min(leg.extent.live_rows() - own.row, kTileRows);
    }
    if (RARELY(own.rows == 0)) {
      await_jobs(), draw();
    } else if (Memory::kShares && opening == kByAttention) {
      attend_alone(own, split);
    } else {
      run_chain(own, opening, split);
    }
  }

  DEVICE void run() {
    draw();
    for (count_jobs();; report()) {
      if (threadIdx.x == 0) find_leg();
      __syncthreads();
      const int index = turn.index, job = turn.job - turn.before;
      if (index == p.count) return await_previous_kernel();
      if (threadIdx.x < sizeof(Leg) / sizeof(uint4)) reinterpret_cast<uint4*>(&turn.leg)[threadIdx.x] = reinterpret_cast<const uint4*>(p.legs + index)[threadIdx.x];
      __syncthreads();
      run_job(job);
    }
  }
};

#define RELAY_KERNEL(width)                                                             \
  KERNEL(kRelayThreads, 1) relay_##width(const __grid_constant__ RelayParams p) {       \
    __shared__ Turn turn;                                                               \
    extern __shared__ __align__(16) uint8_t shared_memory[];                            \
    Relay<width>{p, turn, *reinterpret_cast<RelayMemory<width>*>(shared_memory)}.run(); \
  }
RELAY_KERNEL(64)
RELAY_KERNEL(128)
RELAY_KERNEL(256)

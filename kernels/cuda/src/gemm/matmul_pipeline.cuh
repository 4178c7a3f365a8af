// The persistent, warp-specialised body of every matrix product. One warp fills a ring of
// stages, each 128 bytes of K deep, and warpgroups multiply out of it. A Product supplies the
// operands' form, the scales that travel with a stage, and the loop over K.
#pragma once

#include "matmul_epilogue.cuh"
#include "matmul_loads.cuh"
#include "matmul_splits.cuh"

constexpr int kMaxStages = 16, kMaxConsumerWarps = 12;
constexpr int kSwizzleAlignment = 1024;

struct Barriers {
  Barrier full[kMaxStages], empty[kMaxStages], turn[2], residual[kMaxConsumerWarps], splits[kMaxConsumerWarps];
};

// Whether a stage's scales are copied without a wait, and not loaded several blocks at a time.
template <class T, int ScalesPerStage>
constexpr bool kCopiesScales = T::kWaitsOnMemory && ScalesPerStage > 0;

// Shared memory, and one warp's place in the ring. sharedBytes in matmul_plan.go mirrors the layout.
template <class T, int ScalesPerStage>
struct Ring {
  static constexpr int kABytes = T::kRows * kStepBytes, kBBytes = T::kCols * kStepBytes;

  const MatMulParams& p;
  uint8_t* memory;
  int stage = 0, parity = 0;
  uint32_t first_empty = 0;  // the barriers that this lane signals

  DEVICE Barriers& barriers() const { return *reinterpret_cast<Barriers*>(memory); }
  DEVICE Barrier& full() const { return barriers().full[stage]; }
  DEVICE float* scales() const { return reinterpret_cast<float*>(memory + sizeof(Barriers)) + stage * ScalesPerStage; }
  DEVICE uint8_t* buffers(int warp) const {
    int header = (int(sizeof(Barriers)) + p.stages * ScalesPerStage * 4 + kSwizzleAlignment - 1) & -kSwizzleAlignment;
    return memory + header + warp * p.buffers * kBufferBytes;
  }
  DEVICE uint8_t* first_a() const { return buffers(T::kConsumers / 32); }
  DEVICE uint8_t* first_b() const { return first_a() + p.stages * kABytes; }
  DEVICE int b_slot(int step) const { return T::kTeams > 1 && p.resident ? step : stage; }

  DEVICE void advance() {
    if (++stage == p.stages) stage = 0, parity ^= 1;
  }
  DEVICE void skip(int steps) {
    for (stage += steps; stage >= p.stages; stage -= p.stages) parity ^= 1;
  }
  DEVICE void await_empty() const { barriers().empty[stage].wait(parity ^ 1); }
  DEVICE void await_full() const { full().wait(parity); }

  // Each warp frees a stage in both blocks of a pair, since both write to it. Where lanes read scales, each frees it in its own block.
  static constexpr int kOwnArrivals = ScalesPerStage > 0 ? 32 : 1;
  DEVICE void start_releasing() { first_empty = address_in_block(barriers().empty, cluster_rank() ^ (threadIdx.x & p.paired)); }
  DEVICE void release(int used) const {
    if (kOwnArrivals > 1) barriers().empty[used].arrive();
    if (kOwnArrivals > 1 ? threadIdx.x % 32 == 1 && p.paired : threadIdx.x % 32 <= p.paired) arrive_at(first_empty + used * sizeof(Barrier));
  }

  // A warp initialises one barrier at a time, whatever its lanes do, so the warps share them out.
  DEVICE void init(int warp) const {
    constexpr int team_warps = T::kGroups * kWarpgroup / 32, stages_each = kMaxStages / 4;
    if (warp < T::kConsumers / 32 && elect_one()) {
      if (warp < 4) {
        UNROLL for (int i = 0; i < stages_each; i++) {
          barriers().full[warp * stages_each + i].init(ScalesPerStage ? 1 + 32 : 1);
          barriers().empty[warp * stages_each + i].init(team_warps * (kOwnArrivals + p.paired));
        }
      }
      if (T::kTeams > 1 && warp < T::kTeams) barriers().turn[warp].init(team_warps);
      barriers().residual[warp].init(1), barriers().splits[warp].init(1);
    }
    fence_barrier_init();
    __syncthreads();
    if (p.paired) sync_cluster();
  }
};

template <class T, class Product, class R>
DEVICE void produce(const MatMulParams& p, R ring) {
  await_previous_kernel();
  Plan<T, Product> plan(p);
  uint8_t *first_a = ring.first_a(), *first_b = ring.first_b();
  for (int index = plan.first; index < plan.jobs; index += plan.stride) {
    Job job = plan.job(index);
    bool needs_b = T::kTeams == 1 || !p.resident || index == plan.first;
    OperandLoader<Product::kMajorA, T::kRows> a(p.a, job.row, p.tile_rows, p.rows, false, p.streams_a);
    OperandLoader<Product::kMajorB, T::kCols> b(p.b, job.col, T::kCols, p.cols, p.paired, p.streams_b);
    int bytes = a.bytes() + (needs_b ? b.bytes() : 0);
    auto load_steps = [&](bool shared) {
      b.shared = shared;
      _Pragma("unroll 1") for (int step = 0; step < plan.steps; step++, ring.advance()) {
        int depth = job.depth + step * Product::kStepDepth;
        ring.await_empty();
        if (elect_one()) {
          ring.full().arrive_expecting(bytes);
          if (needs_b) b.load(first_b + ring.b_slot(step) * R::kBBytes, ring.full(), depth);
          a.load(first_a + ring.stage * R::kABytes, ring.full(), depth);
        }
        __syncwarp();
      }
    };
    p.paired ? load_steps(true) : load_steps(false);  // a branch at each step would slow a small tile
  }
  // The other block must not signal this one's barriers after it has gone.
  if (p.paired) {
    for (int i = 0; i < p.stages; i++, ring.advance()) ring.await_empty();
  }
}

// A stage's scales lie too far apart for the copy engine, so a second warp gathers them.
template <class T, class Product, class R>
DEVICE void gather_scales(const MatMulParams& p, R ring) {
  await_previous_kernel();
  Plan<T, Product> plan(p);
  for (int index = plan.first; index < plan.jobs; index += plan.stride) {
    Job job = plan.job(index);
    std::conditional_t<T::kWaitsOnMemory, typename Product::ScaleCopier, typename Product::ScaleSource> source{p, job};
    _Pragma("unroll 1") for (int step = 0; step < plan.steps; step++, ring.advance()) {
      auto block = [&] { return max(job.depth / Product::kStepDepth + step, 0) >> p.scale_step_shift; };
      if constexpr (T::kWaitsOnMemory) {
        ring.await_empty();
        source.copy(ring.scales(), block());
        ring.full().arrive_after_copies();
      } else {
        int wanted = block();
        source.fetch(wanted);
        ring.await_empty();
        source.store(ring.scales(), wanted);
        ring.full().arrive();
      }
    }
  }
  if (T::kWaitsOnMemory) await_all_copies();
}

// A large tile has no second team or block to cover its epilogue. Where there are registers for it, the tile
// is only rounded at its end, and stored during the next one's first steps.
template <class T, class Product>
constexpr bool kHoldsOutput = Product::kHoldsOutput && (T::kGroups == 2 || T::kGroups == 3 && T::kCols <= 160);

// What a Product's loop over K works with.
template <class T, class R>
struct Consumer {
  using Operand = Descriptor<kStepBytes>;

  R ring;
  Epilogue<T> epilogue;
  int team, group, steps;
  bool stores;  // and does not hand its sums to another block
  Operand first_a = describe(ring.first_a() + group * T::kSlabs * kSlabBytes), first_b = describe(ring.first_b());
  int prefetch_step = warp_uniform(stores && epilogue.prefetches() ? steps / 2 : -1);

  // The shuffle stops the compiler from working the address out again at every step.
  static DEVICE Operand describe(const uint8_t* tile) {
    uint64_t bits = Operand::of(tile, kSlabBytes).bits;
    return {bits & ~0xFFFFFFFFull | uint32_t(warp_uniform(bits))};
  }

  // The operands of the current stage: this warpgroup's slabs of A, and all of B.
  DEVICE Operand a() const { return first_a.plus_bytes(ring.stage * R::kABytes); }
  DEVICE Operand b(int step) const { return first_b.plus_bytes(ring.b_slot(step) * R::kBBytes); }

  // Call after issuing each step's products. Halfway, the last tile's stores have left the buffers.
  template <class Product>
  DEVICE void issued(int step) {
    if (!Product::kAddsToC && step == prefetch_step) epilogue.fetch_residual();
    if constexpr (kHoldsOutput<T, Product>) {
      // A chunk takes nearly a step to send. Where there are steps enough, the warpgroups take turns, so that one always multiplies.
      constexpr int kChunks = Epilogue<T>::kChunksAcross;
      epilogue.send_held(steps < T::kGroups * kChunks ? step : step % T::kGroups == group ? step / T::kGroups : kChunks);
    }
    if (T::kTeams > 1 && step == steps - 1 && threadIdx.x % 32 == 0) ring.barriers().turn[team ^ 1].arrive();
  }

  // Adds some steps to the sums on the tensor cores, keeping one step in flight behind the next.
  template <class Product>
  DEVICE void accumulate(typename T::Sums& sums, int begin, int end) {
    int step = begin, previous = 0;
    UNROLL for (int slab = 0; slab < T::kSlabs; slab++) pin(sums[slab]);
    _Pragma("unroll 1") do {  // a loop that might not run would make the compiler serialise the products
      ring.await_full();
      wgmma_begin();
      UNROLL for (int k = 0; k < kStepBytes / 32; k++) {
        UNROLL for (int slab = 0; slab < T::kSlabs; slab++) {
          Product::multiply(sums[slab], a().plus_bytes(slab * kSlabBytes).template step<Product::kMajorA>(k),
                            b(step).template step<Product::kMajorB>(k), !Product::kOverwritesSums || k > 0 || step > 0);
        }
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (step > begin) ring.release(previous);
      previous = ring.stage;
      issued<Product>(step);
      ring.advance();
    } while (++step < end);
    wgmma_wait();
    UNROLL for (int slab = 0; slab < T::kSlabs; slab++) pin(sums[slab]);
    ring.release(previous);
  }
};

template <class T, class Product, class R>
DEVICE void consume(const MatMulParams& p, R ring, int warp) {
  if (warp == 0 && elect_one()) {
    prefetch_map(p.c_map);
    if (p.pre) prefetch_map(p.pre_map);
    if (p.has_residual) prefetch_map(p.residual);
  }
  bool is_split = splits_in_cluster<T, Product>(p);
  SplitPlace place(p, warp);
  bool stores = !is_split || place.owner() == cluster_rank();
  ring.start_releasing();
  bool has_rows = T::kTeams > 1 || warp * kChunkRows < p.tile_rows;
  await_previous_kernel();
  Plan<T, Product> plan(p);
  if (is_split && plan.first >= plan.jobs) sync_cluster();  // as in add_splits
  Consumer<T, R> consumer{ring, {p, ring.buffers(warp), ring.barriers().residual[warp], has_rows ? plan.rows : 0},
                          T::kTeams > 1 ? warp / 4 / T::kGroups : 0, warp / 4 % T::kGroups, warp_uniform(plan.steps), stores};
  int turn_parity = consumer.team ^ 1;  // the first team's first turn needs no signal
  consumer.ring.skip(consumer.team * plan.steps);
  int stride = T::kTeams * plan.stride;
  Job ahead;  // each lane locates one of the next 32 jobs, which keeps divisions from between tiles
  for (int index = plan.first + consumer.team * plan.stride, lane = 0; index < plan.jobs; index += stride, lane = (lane + 1) % 32) {
    if (lane == 0) ahead = plan.job(min(index + int(threadIdx.x % 32) * stride, plan.jobs - 1));
    consumer.epilogue.row = __shfl_sync(kAllLanes, ahead.row, lane) + consumer.group * T::kSlabs * kSlab + warp % 4 * kChunkRows;
    consumer.epilogue.col = __shfl_sync(kAllLanes, ahead.col, lane);
    if constexpr (Product::kAddsToC) {
      int shift = __shfl_sync(kAllLanes, ahead.split, lane) * p.split_rows;
      consumer.epilogue.row += shift, consumer.epilogue.live_rows = plan.rows + shift;
    }
    constexpr bool kNeverHolds = kCopiesScales<T, Product::kScalesPerStage>;
    typename T::Sums sums;
    if constexpr (!Product::kOverwritesSums) consumer.epilogue.start(sums, Product::kStartsFromBias && stores ? p.bias : nullptr);
    if constexpr (T::kTeams > 1) {
      ring.barriers().turn[consumer.team].wait(turn_parity);
      turn_parity ^= 1;
    }
    Product::run(p, consumer, sums);
    if constexpr (T::kTeams > 1) consumer.ring.skip(plan.steps);
    if (is_split) {
      place.add_splits(sums[0], consumer.epilogue.row < consumer.epilogue.live_rows, ring.first_a(), ring.barriers().splits[warp]);
      if (!stores) break;
    }
    if constexpr (!Product::kStartsFromBias && !Product::kAddsToC) consumer.epilogue.add_bias(sums);
    if (Product::kAddsToC || Product::kMayStoreF32 && p.c_is_f32) {
      consumer.epilogue.template store_f32<Product::kAddsToC>(sums);
      if (!kNeverHolds) consumer.epilogue.hold_nothing();
    } else if (kHoldsOutput<T, Product> && index + stride < plan.jobs && consumer.epilogue.can_hold(plan.steps)) {
      consumer.epilogue.hold(sums);
    } else {
      consumer.epilogue.store_bf16(sums);
      if (!kNeverHolds) consumer.epilogue.hold_nothing();
    }
  }
  await_store_reads<0>();
}

template <class T, class Product>
DEVICE void matmul(const MatMulParams& p) {
  extern __shared__ __align__(kSwizzleAlignment) uint8_t shared_memory[];
  Ring<T, Product::kScalesPerStage> ring{p, shared_memory};
  constexpr int kWarpgroups = T::kConsumers / kWarpgroup, kFirstRegisters = (1 << 16) / T::kThreads & -8;
  constexpr int kProducerRegisters = kWarpgroups == 3 ? 32 : T::kCols * T::kSlabs <= 128 ? 88 : Product::kScalesPerStage > 0 ? 40 : 24;
  int warp = warp_uniform(threadIdx.x / 32);
  if (warp == T::kConsumers / 32 && elect_one()) {
    prefetch_map(p.a.whole), prefetch_map(p.b.whole);
    if (p.has_edge_a) prefetch_map(p.a.edge);
    if (p.has_edge_b) prefetch_map(p.b.edge);
  }
  ring.init(warp);
  if (warp >= T::kConsumers / 32) {
    if constexpr (T::kTradesRegisters) give_up_registers<kProducerRegisters>();
    if (warp == T::kConsumers / 32) produce<T, Product>(p, ring);
    if constexpr (Product::kScalesPerStage > 0) {
      if (warp == T::kConsumers / 32 + 1) gather_scales<T, Product>(p, ring);
    }
    if (splits_in_cluster<T, Product>(p)) sync_cluster();  // as in add_splits
  } else {
    if constexpr (T::kTradesRegisters) take_registers<kFirstRegisters + (kFirstRegisters - kProducerRegisters) / kWarpgroups>();
    consume<T, Product>(p, ring, warp);
  }
}

// Product is a template of the tile.
#define MATMUL_KERNEL_OF(name, Product, ...)                                                                      \
  KERNEL(__VA_ARGS__::kThreads, __VA_ARGS__::kMostBlocks) name(const __grid_constant__ MatMulParams p) { \
    matmul<__VA_ARGS__, Product<__VA_ARGS__>>(p);                                                                 \
  }
#define MATMUL_KERNEL(family, Product, rows, cols) MATMUL_KERNEL_OF(matmul_##family##_##rows##x##cols, Product, Single<rows, cols>)

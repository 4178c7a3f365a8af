// What the products that do a norm's work have in common. Blocks run in pairs. In each, a warp fills each ring
// of stages, and two warpgroups take 64 rows each through their registers.
#pragma once

#include "matmul_epilogue.cuh"
#include "matmul_loads.cuh"

constexpr int kFoldRows = 2 * kSlab, kFoldWarps = kFoldRows / kChunkRows, kFoldThreads = 3 * kWarpgroup;
constexpr int kPanelCols = kStepBytes / sizeof(bf16), kPanelBytes = kFoldRows * kStepBytes;

// The thirds of an STU's row.
enum Part { kU, kX, kGated };

struct FoldParams {
  TensorMap x, gate, residual;  // by panels
  TensorMap normed;             // by chunks
  MatMulParams product;         // without its A
  const float *weight, *bias;   // the norm's; either may be null
  int width, centred, has_gate;
  int keeps_normed, keeps_x;  // whether the norm's result is written, and the third of it that is x
  float eps;
};

// Rings are made of slots, each as large as a panel. The first SharedSlots are those of a ring that both blocks of the pair fill.
// Each warp has one, two or four buffers for its epilogue. foldLayout in fold.go mirrors this.
template <int Slots, int SharedSlots, int Buffers, int Terms, class Term = float>
struct FoldMemory {
  static constexpr int kSlots = Slots, kSharedSlots = SharedSlots, kBuffers = Buffers;

  uint8_t slots[Slots][kPanelBytes];
  uint8_t buffers[kFoldWarps][Buffers * kBufferBytes];
  Term weight[Terms], bias[Terms];
  Barrier full[Slots], empty[Slots], landed[kFoldWarps][2];
};

// One warp's place in a ring of the slots from First to End, whose stages take Span each. A stage is known by its first slot.
template <class Memory, int First, int End, int Span = 1>
struct FoldRing {
  static constexpr bool kShared = First < Memory::kSharedSlots;

  Memory& memory;
  int slot = First, parity = 0;
  // The first lane's are this block's barriers, and the second's its twin's. The shuffle stops the compiler from working them out again at every step.
  uint32_t empties = __shfl_sync(kAllLanes, address_in_block(memory.empty, cluster_rank() ^ threadIdx.x % 2), threadIdx.x % 32);

  DEVICE void advance() {
    if ((slot += Span) == End) slot = First, parity ^= 1;
  }

  // Has one lane of the loading warp call load(stage, barrier) on the next free stage.
  template <class Load>
  DEVICE void fill(int bytes, Load load) {
    memory.empty[slot].wait(parity ^ 1);
    if (elect_one()) memory.full[slot].arrive_expecting(bytes), load(memory.slots[slot], memory.full[slot]);
    __syncwarp();
    advance();
  }

  // The other block must not signal this one's barriers after it has gone.
  DEVICE void drain() {
    for (int i = First; kShared && i < End; i += Span, advance()) memory.empty[slot].wait(parity ^ 1);
  }

  DEVICE int take() {
    int stage = slot;
    memory.full[stage].wait(parity);
    advance();
    return stage;
  }

  // A stage as an operand of wgmma. If it is MN-major, its panels are slabs.
  DEVICE Descriptor<kStepBytes> operand(int stage) const {
    uint64_t first = Descriptor<kStepBytes>::of(memory.slots, kSlabBytes).bits;
    return {first & ~0xFFFFFFFFull | uint32_t(uint32_t(first) + stage * (kPanelBytes / 16))};
  }

  // Frees a stage. If only the tensor cores have read it, one lane arrives for all.
  // Without the fence, the copy engine can overwrite what the lanes have not yet loaded.
  template <bool LanesRead>
  DEVICE void release(int stage) const {
    if (LanesRead) fence_async_proxy(), memory.empty[stage].arrive();
    if (LanesRead && !kShared) return;
    int lane = threadIdx.x % 32;
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n@p mbarrier.arrive.shared::cluster.b64 _, [%0], 32;\n}" ::"r"(empties + stage * int(sizeof(Barrier))),
                 "r"(int(LanesRead ? lane == 1 : lane <= kShared))
                 : "memory");
  }
};

// Lets the two warpgroups take turns, of which the first has the first. Left alone they fall into step, and the tensor cores idle while both do other work.
struct Turns {
  bool is_first;

  DEVICE explicit Turns(int warp) : is_first(warp < kWarpgroup / 32) {
    if (!is_first) pass();
  }
  DEVICE void await() const { sync_threads(is_first ? 2 : 3, 2 * kWarpgroup); }
  DEVICE void pass() const { asm volatile("bar.arrive %0, %1;" ::"r"(is_first ? 3 : 2), "n"(2 * kWarpgroup) : "memory"); }
  DEVICE void end() const {
    if (is_first) await();
  }
};

// As store_in_block, for one word.
DEVICE void store_word_in_block(uint32_t to, uint32_t word, uint32_t done) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to), "r"(word), "r"(done) : "memory");
}

// The cycles that a block's products of bf16 take on the tensor cores.
DEVICE uint32_t product_cycles(uint32_t cols, uint32_t depth) {
  constexpr uint32_t kEachCycle = 2048;  // of the terms of their sums
  return cols * depth / (kEachCycle / kFoldRows);
}

// Pairs that start together all ask memory for their rows at once, and then all leave it idle. Those with a tile fewer than the first
// have time to spare, so their producers start one after another, over so many cycles. A tile must take longer than that.
DEVICE void stagger(uint32_t tiles, uint32_t cycles) {
  uint32_t pairs = cluster_count(), pair = cluster_index(), longer = tiles % pairs;
  if (tiles < pairs || longer == 0 || pair < longer) return;
  uint32_t start = clock(), wait = cycles / (pairs - longer + 1) * (pair - longer + 1);
  while (uint32_t(clock()) - start < wait) __nanosleep(200);
  __syncwarp();
}

// The first of this block's rows, where the pair's blocks lie one above the other.
DEVICE int top_row(int row_tile) { return (2 * row_tile + cluster_rank()) * kFoldRows; }

// The copy engine is slow at filling in rows that do not exist, so a block that has none loads its twin's.
DEVICE int loaded_row(int row_tile, int rows) { return top_row(row_tile) < rows ? top_row(row_tile) : 2 * row_tile * kFoldRows; }

// Gives the warps their roles. A Kernel has a Memory, and produce and consume, which take the live rows and the warp's number in its role.
template <class Kernel, class Params>
DEVICE void fold(const Params& params, const FoldParams& p) {
  using Memory = typename Kernel::Memory;
  static_assert(sizeof(Memory) <= kMaxSharedBytes);
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  Memory& memory = *reinterpret_cast<Memory*>(shared_memory);
  int warp = warp_uniform(threadIdx.x / 32);
  if (warp == kFoldWarps && elect_one()) prefetch_map(p.x), prefetch_map(p.product.b.whole), prefetch_map(p.product.c_map);
  if (warp < kFoldWarps && elect_one()) {
    for (int slot = warp; slot < Memory::kSlots; slot += kFoldWarps) {
      memory.full[slot].init(1), memory.empty[slot].init(kFoldWarps * 32 << (slot < Memory::kSharedSlots));
    }
    memory.landed[warp][0].init(1), memory.landed[warp][1].init(1);
  }
  fence_barrier_init();
  __syncthreads();
  sync_cluster();
  await_previous_kernel();
  int rows = warp_uniform(Extent{p.product.live, p.product.rows}.live_rows());
  if (warp >= kFoldWarps) {
    give_up_registers<24>();
    Kernel::produce(params, memory, rows, warp - kFoldWarps);
  } else {
    take_registers<240>();
    Kernel::consume(params, memory, rows, warp);
    await_store_reads<0>();
  }
}

#define FOLD_KERNEL(name, ...) \
  KERNEL(kFoldThreads, 1) name(const __grid_constant__ FoldParams p) { fold<__VA_ARGS__>(p, p); }

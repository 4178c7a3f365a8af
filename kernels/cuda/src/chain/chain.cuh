// A chain of products and norms in one launch. A block takes a tile of rows through all of it, and keeps them in
// shared memory from one stage to the next. Each thread has few values: one warp alone issues an instruction
// only every four or five cycles, so a launch lasts as long as a thread's path through the code.
#pragma once

#include "ampere.cuh"
#include "chain_rows.cuh"
#include "chain_weights.cuh"

constexpr int kThreads = kGroups * kWarpgroup, kHeaderBytes = 1024;

// The shuffle stops the compiler from working the address out again at every use.
DEVICE uint8_t* dynamic_shared_memory() {
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  return static_cast<uint8_t*>(__cvta_shared_to_generic(warp_uniform(shared_address(shared_memory))));
}

template <int Width, int Rows, bool Backward>
struct Chain {
  static constexpr int kPanelBytes = Rows * kPanelCols * sizeof(bf16), kSlots = 4;
  using Work = RowWork<Width, Rows * Width / kVector <= kThreads ? 1 : 2, Backward>;
  using Loads = typename Work::Loads;
  using Products = Multiplier<Rows, Backward>;
  using Sums = typename Products::Sums;

  const ChainParams& p;
  Products& products;
  // A panel of a product's result for each warpgroup, and then the panels of the next product's A.
  // While the first product streams, they are instead kSlots pairs of a panel of `in` and one of `scale`.
  uint32_t buffers;
  int first, rows;
  const bool stores = Backward || blockIdx.y == 0;

  // Shared memory holds the rings' barriers, the buffers and the rings. chainGrid in chain_launch.go mirrors that.
  static DEVICE Products multiplier(const ChainParams& p, uint8_t* shared_memory) {
    int group = warp_uniform(threadIdx.x / kWarpgroup);
    return {p, shared_memory + kHeaderBytes + p.buffers * kPanelBytes + group * p.stages * kBoxBytes,
            reinterpret_cast<Barrier*>(shared_memory) + group * kMaxStages, group};
  }

  DEVICE uint32_t result(int panel) const { return buffers + panel * kPanelBytes; }
  DEVICE uint32_t operand() const { return result(kGroups); }
  DEVICE uint32_t slot(uint32_t step) const { return buffers + step % kSlots * 2 * kPanelBytes; }

  // A thread has one vector of every kStreamedRows-th row of a streamed panel.
  static constexpr int kStreamedRows = kThreads / kPanelUnits, kStreamed = (Rows + kStreamedRows - 1) / kStreamedRows;
  static DEVICE int streamed_row(int i) { return threadIdx.x / kPanelUnits + i * kStreamedRows; }
  static DEVICE int streamed_col(int step) { return step * kPanelCols + threadIdx.x % kPanelUnits * kVector; }
  DEVICE uint32_t streamed(int step, int i) const { return slot(step) + swizzled(streamed_row(0), threadIdx.x % kPanelUnits) + i * kStreamedRows * 128; }

  DEVICE void fetch_streamed(int step) const {
    UNROLL for (int i = 0; i < kStreamed; i++) {
      int row = streamed_row(i), col = streamed_col(step);
      if (row < rows && col < p.in.count) copy_vector_async(streamed(step, i), p.in.at(first + row, col));
      if (row < rows && col < p.scale.count) copy_vector_async(streamed(step, i) + kPanelBytes, p.scale.at(first + row, col));
    }
    commit_copies();
  }

  // Going forward that is SwiGLU, and going backward SiLU's gradient.
  static DEVICE uint4 scaled(uint4 bits, uint4 by) {
    Vector values = Backward ? halved(bits) : widened(bits), pre = halved(by);
    UNROLL for (int i = 0; i < kVector; i++) values[i] = Backward ? Silu(pre[i]).twice_gradient(values[i]) : Silu(pre[i]).value() * values[i];
    return values.narrow();
  }

  DEVICE void multiply_streamed(const ProductStage& of, Sums& sums) {
    _Pragma("unroll 1") for (int step = 0; step < kSlots - 1; step++) fetch_streamed(step);
    _Pragma("unroll 1") for (int step = 0; step < of.steps; step++) {
      await_copies<kSlots - 2>();
      int count = p.in.count - streamed_col(step);
      bool ends = (step + 1) * kPanelCols > p.in.count;
      uint4 bits[kStreamed] = {};
      UNROLL for (int i = 0; i < kStreamed; i++) {
        if (!(p.scale || ends) || streamed_row(i) >= rows) break;
        bits[i] = load_shared(streamed(step, i));
        if (p.scale) bits[i] = scaled(bits[i], load_shared(streamed(step, i) + kPanelBytes));
        if (RARELY(ends)) bits[i] = Vector::trim(bits[i], count);
        store_shared(streamed(step, i), bits[i]);
      }
      fence_async_proxy();  // it would wait for the stores below
      __syncthreads();
      fetch_streamed(step + kSlots - 1);
      if (p.scaled && stores) {
        UNROLL for (int i = 0; i < kStreamed; i++) {
          store_bits(p.scaled.at(first + streamed_row(i), streamed_col(step)), bits[i], streamed_row(i) < rows ? count : 0, RARELY(ends));
        }
      }
      if (products.group < of.panels) products.multiply(sums, slot(step), 1);
    }
    __syncthreads();
  }

  template <bool Streams>
  DEVICE void product(const ProductStage& of) {
    bool takes_part = products.group < of.panels;
    float2 bias = Products::bias_of(of, products.group);
    Sums sums = {};
    if (Streams) multiply_streamed(of, sums);
    if (takes_part) {
      if (!Streams) products.multiply(sums, operand(), of.steps);
      Products::put(result(products.group), sums, bias);
    }
    __syncthreads();
  }

  // Brings the rows that later passes read as far as the L2 cache.
  DEVICE void prefetch(const Round& round) const {
    int row = threadIdx.x / (Width / kPanelCols), col = threadIdx.x % (Width / kPanelCols) * kPanelCols;
    auto ask = [&](const Columns& matrix) { prefetch_if(row < rows, matrix, first + row, col); };
    ask(round.residual), ask(round.norm.gate);
    if (Backward) ask(round.norm.x), ask(round.norm.residual);
  }

  // A pass takes so many rows.
  static constexpr int kPassRows = kThreads / Work::kLanes;
  static DEVICE int pass_row() { return threadIdx.x / Work::kLanes; }
  DEVICE Loads load(const Round& round, int row) const { return Work::load(round, first + row, row < rows); }

  DEVICE void passes(const Round& round, Loads loads, bool feeds_product) const {
    const Work work(round, stores);
    _Pragma("unroll 1") for (int row = pass_row(), top = warp_uniform(row); top < rows; row += kPassRows, top += kPassRows) {
      Loads next = Rows > kPassRows ? load(round, row + kPassRows) : Loads{};
      auto offset = [&](int v) { return Work::unit(v) / kPanelUnits * kPanelBytes + swizzled(row, Work::unit(v) % kPanelUnits); };
      typename Work::Bits bits;
      UNROLL for (int v = 0; v < Work::kVectors; v++) bits[v] = load_shared(result(0) + offset(v));
      work.run(bits, loads, first + row, row < rows);
      UNROLL for (int v = 0; v < Work::kVectors; v++) store_shared(operand() + offset(v), bits[v]);
      if (Rows <= kPassRows) break;
      loads = next;
    }
    if (feeds_product) fence_async_proxy(), __syncthreads();
  }

  // Unless two blocks share the registers, the first pass's loads overlap the product.
  template <bool Streams>
  DEVICE Loads product_and_loads(const Round& round) {
    constexpr bool kLoadsEarly = (Width != 64 || Rows != 64) && !(Streams && Rows == 128);
    Loads loads = kLoadsEarly ? load(round, pass_row()) : Loads{};
    if (round.product.steps > 0) product<Streams>(round.product);
    return kLoadsEarly ? loads : load(round, pass_row());
  }

  DEVICE void store_last(int panel, uint32_t staged) const {
    constexpr int kAtOnce = kWarpgroup / kPanelUnits;
    int row = threadIdx.x % kWarpgroup / kPanelUnits, col = streamed_col(panel), count = p.last.out.count - col;
    bool ragged = p.last.out.count % kVector != 0;
    bf16 *pre = p.pre.at(first + row, col), *out = p.last.out.at(first + row, col);
    staged += swizzled(row, threadIdx.x % kPanelUnits);
    _Pragma("unroll 1") for (; row < rows; row += kAtOnce, staged += kAtOnce * 128) {
      uint4 bits = load_shared(staged);
      store_bits(pre, bits, p.pre ? count : 0, RARELY(ragged));
      if (p.silu) bits = silu_of(bits);
      store_bits(out, bits, count, RARELY(ragged));
      if (Rows <= kAtOnce) break;
      pre += kAtOnce / sizeof(bf16) * p.pre.row_bytes, out += kAtOnce / sizeof(bf16) * p.last.out.row_bytes;
    }
    __syncwarp();
  }

  DEVICE void last_product() {
    // Two warpgroups start late, so that some store while others multiply.
    constexpr bool kStaggers = Width * Rows >= 128 * 128;
    const int group = products.group, own_first = products.first_of_last(), turn = 1 + kGroups + group % 2;
    _Pragma("unroll 1") for (int panel = own_first; panel < p.last.panels; panel += Products::every()) {
      float2 bias = Products::bias_of(p.last, panel);
      Sums sums = {};
      if (kStaggers && panel == own_first && group >= 2) sync_threads(turn, 2 * kWarpgroup);
      products.multiply(sums, operand(), p.last.steps);
      if (kStaggers && panel == own_first && group < 2 && panel + 2 < p.last.panels) asm volatile("bar.arrive %0, 256;" ::"r"(turn) : "memory");
      if (panel != own_first) products.sync();
      Products::put(result(group), sums, bias);
      products.sync();
      store_last(panel, result(group));
    }
  }

  // Goes on from the first round's product.
  DEVICE void finish(const Loads& loads) {
    bool has_second = p.rounds[1].product.steps > 0, has_last = !Backward && p.last.steps > 0;
    if (Rows > kPassRows) prefetch(p.rounds[0]);
    if (Rows > 16) prefetch(p.rounds[1]);
    passes(p.rounds[0], loads, has_second || has_last);
    if (has_second) passes(p.rounds[1], product_and_loads<false>(p.rounds[1]), has_last);
    if constexpr (!Backward) last_product();
  }
};

template <int Width, int Rows, bool Backward>
DEVICE void chain(const ChainParams& p) {
  using C = Chain<Width, Rows, Backward>;
  uint8_t* shared_memory = dynamic_shared_memory();
  if (!p.fixed) await_previous_kernel();

  // The live rows are spread evenly over as few whole waves as can take them.
  uint32_t live = warp_uniform(p.extent.live_rows()), blocks = gridDim.x == p.wave ? p.wave : ((max(live, 1) - 1) / (Rows * p.wave) + 1) * p.wave;
  int share = (live + blocks - 1) / blocks, first = blockIdx.x * share, rows = min(share, int(live) - first);
  auto products = C::multiplier(p, shared_memory);
  if (rows > 0) products.start();
  await_previous_kernel();
  if (rows <= 0) return;
  C block{p, products, shared_address(shared_memory) + kHeaderBytes, first, rows};
  block.finish(block.template product_and_loads<true>(p.rounds[0]));
}

// chainKernels in chain_launch.go mirrors these.
#define CHAIN_KERNEL(direction, backward, width, rows, blocks)                                                \
  KERNEL(kThreads, blocks) chain_##direction##_##width##x##rows(const __grid_constant__ ChainParams p) { \
    chain<width, rows, backward>(p);                                                                          \
  }
#define CHAIN_KERNELS(...)                                                                                          \
  CHAIN_KERNEL(__VA_ARGS__, 64, 16, 2) CHAIN_KERNEL(__VA_ARGS__, 64, 64, 2) CHAIN_KERNEL(__VA_ARGS__, 64, 128, 1)    \
  CHAIN_KERNEL(__VA_ARGS__, 128, 16, 2) CHAIN_KERNEL(__VA_ARGS__, 128, 64, 1) CHAIN_KERNEL(__VA_ARGS__, 128, 128, 1) \
  CHAIN_KERNEL(__VA_ARGS__, 256, 16, 2) CHAIN_KERNEL(__VA_ARGS__, 256, 64, 1) CHAIN_KERNEL(__VA_ARGS__, 256, 128, 1)

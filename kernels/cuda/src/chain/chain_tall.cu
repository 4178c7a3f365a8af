// Path: hopper
// A forward chain of many rows that starts with a norm. Here the rows are wgmma's 64, so a warp keeps its own 16 in registers
// from the first norm to the last store. Some warpgroups work so, and one more loads the weights for them all.
//
// Its code grows with the width, and what lies past 64 KB of it is slow to fetch. So it has no dropout, ReLU or learned norm.
#include "tall_rows.cuh"
#include "wgmma.cuh"

constexpr int kMostBiasCols = 2048;

struct TallParams {
  ChainParams chain;
  Columns inputs[2 * kMaxRounds];  // the residuals and gates, in the order of their use
  int input_count;
  int padded[kMaxRounds];  // whether some of a norm's columns hold no value
};

// Each warp has Slots inputs on their way.
template <int Width, int Workers, int Stages, int Slots>
struct Tall {
  static constexpr int kPanels = Width / kPanelCols, kPairs = kPanels * kPanelPairs, kWarps = 4 * Workers, kWaveRows = kWarps * kWarpRows;
  using Rows = WarpRows<kPanels>;
  using Values = float[2 * kPairs];

  struct Memory {
    uint8_t ring[Stages][Width * 128];  // a stage is 64 of K
    uint8_t inputs[kWarps][Slots][kPanels * kWarpBoxBytes], staged[kWarps][kWarpBoxBytes];
    float bias[Width], last_bias[kMostBiasCols];
    uint32_t keep[kMaxRounds][Width / 2];  // for each pair of a norm's columns, the bits that hold values
    Barrier filled[Stages], emptied[Stages], has_biases;
  };
  static_assert(sizeof(Memory) <= kMaxSharedBytes);

  // A product is made in chunks of Width columns.
  static DEVICE int last_chunks(const ChainParams& p) { return (p.last.panels + kPanels - 1) / kPanels; }

  static DEVICE void load_weights(const ChainParams& p, Memory& memory, int waves) {
    Cursor<Stages> at;
    _Pragma("unroll 1") for (; waves > 0; waves--) {
      _Pragma("unroll 1") for (int chunk = -1; chunk < last_chunks(p); chunk++) {
        _Pragma("unroll 1") for (int step = 0; step < (chunk < 0 ? p.rounds[1].product.steps : p.last.steps); step++, at.advance()) {
          memory.emptied[at.stage].wait(at.parity ^ 1);
          memory.filled[at.stage].arrive_expecting(sizeof memory.ring[0]);
          tma_load(memory.ring[at.stage], p.weights[chunk < 0 ? 1 : kMaxRounds], memory.filled[at.stage], step * kPanelCols, max(chunk, 0) * Width);
        }
      }
    }
  }

  // It takes a warp.
  static DEVICE void load_biases(const ChainParams& p, Memory& memory) {
    auto load = [](float* to, const ProductStage& of) {
      _Pragma("unroll 1") for (int col = threadIdx.x % 32 * 4; of.bias && col / Width * Width < of.out.count; col += 32 * 4) {
        copy_vector_async(shared_address(to + col), of.bias + col, min(max(of.out.count - col, 0), 4) * sizeof(float));
      }
    };
    load(memory.bias, p.rounds[1].product), load(memory.last_bias, p.last);
    memory.has_biases.arrive_after_copies();
    await_all_copies();
  }

  struct Worker {
    const TallParams& t;
    Memory& memory;
    const int end;  // of the block's rows
    int top;        // the first of them in this wave
    const ChainParams& p = t.chain;
    const int warp = warp_uniform(threadIdx.x / 32), group = warp / 4;
    Cursor<Stages> at;
    int slot = 0, next_input = 0, next_top = top;  // where the fetches have got to
    uint32_t bits[kPairs / 4][4];                  // the rows, as the next product's A

    DEVICE uint32_t& pair(int i) { return bits[i / 4][i % 4]; }
    DEVICE Rows rows_from(int top) const { return {top + warp * kWarpRows, min(end - top - warp * kWarpRows, kWarpRows)}; }

    DEVICE void fetch_next() {
      rows_from(next_top).fetch(shared_address(memory.inputs[warp][slot]), t.inputs[next_input]);
      if (++slot == Slots) slot = 0;
      if (++next_input == t.input_count) next_input = 0, next_top += kWaveRows;
    }

    // Calls use(i, pair) for all of the next input, and then fetches a later one in its place.
    template <class Use>
    DEVICE void take(Use use) {
      await_copies<Slots - 1>();
      __syncwarp();
      UNROLL for (int i = 0; i < kPairs; i += 4) {
        uint32_t pairs[4];
        ldmatrix(pairs, Rows::pairs_at(shared_address(memory.inputs[warp][slot]), i) + i / kPanelPairs * kWarpBoxBytes);
        UNROLL for (int n = 0; n < 4; n++) use(i + n, pairs[n]);
      }
      __syncwarp();
      fetch_next();
    }

    template <class Pair>
    DEVICE void store(const Columns& to, int first_col, Pair pair) const {
      rows_from(top).store(shared_address(memory.staged[warp]), to, first_col, pair);
    }

    // Two workers take turns at the tensor cores, so that one stores while the other multiplies.
    DEVICE bool takes_turns() const { return Workers == 2 && end - top > kWaveRows / 2; }
    DEVICE void await_turn() const { sync_threads(1 + group, 2 * kWarpgroup); }
    DEVICE void pass_turn() const { asm volatile("bar.arrive %0, %1;" ::"r"(2 - group), "n"(2 * kWarpgroup) : "memory"); }

    DEVICE void release(int stage) const { memory.emptied[stage].arrive_if(threadIdx.x % 32 == 0); }

    DEVICE void multiply(Values& sums, const ProductStage& of, const float* bias) {
      if (takes_turns()) await_turn();
      int before = 0;
      UNROLL for (int step = 0; step < kPanels; step++) {
        if (step > 0 && step >= of.steps) break;
        auto b = Descriptor<128>::of(memory.ring[at.stage]);
        memory.filled[at.stage].wait(at.parity);
        wgmma_begin();
        UNROLL for (int k = 0; k < 4; k++) wgmma<kMajorK>(sums, bits[4 * step + k], b.template step<kMajorK>(k), step + k > 0);
        wgmma_commit();
        if (step > 0) wgmma_wait<1>(), release(before);
        before = at.stage, at.advance();
      }
      if (takes_turns()) pass_turn();
      wgmma_wait(), pin(sums);
      release(before);
      if (!of.bias) return;
      UNROLL for (int i = 0; i < kPairs; i += 2) {
        const float2 terms = *reinterpret_cast<const float2*>(bias + pair_col(i));
        UNROLL for (int n = 0; n < 4; n++) sums[2 * i + n] += n % 2 ? terms.y : terms.x;
      }
    }

    // The last wave may have no rows for a worker.
    DEVICE void let_weights_pass() {
      _Pragma("unroll 1") for (int left = p.rounds[1].product.steps + last_chunks(p) * p.last.steps; left > 0; left--, at.advance()) {
        memory.filled[at.stage].wait(at.parity);
        release(at.stage);
      }
    }

    DEVICE void narrow(const Values& values) {
      UNROLL for (int i = 0; i < kPairs; i++) pair(i) = pack_bf16(values[2 * i], values[2 * i + 1]);
    }

    DEVICE void clear_padding(int round) {
      if (!t.padded[round]) return;
      UNROLL for (int i = 0; i < kPairs; i++) pair(i) &= memory.keep[round][pair_col(i) / 2];
    }

    DEVICE void normalise(int round) {
      const NormStage& norm = p.rounds[round].norm;
      Values values;
      float2 sums[4] = {};
      clear_padding(round);
      UNROLL for (int i = 0; i < 2 * kPairs; i++) {
        values[i] = i % 2 ? high_bf16(pair(i / 2)) : low_bf16(pair(i / 2));
        sums[i % 4] = {sums[i % 4].x + values[i], fmaf(values[i], values[i], sums[i % 4].y)};
      }
      auto factors_of = [&](float2 even, float2 odd) { return norm.factors(row_sums<4>({even.x + odd.x, even.y + odd.y})); };
      const NormFactors factors[] = {factors_of(sums[0], sums[1]), factors_of(sums[2], sums[3])};
      UNROLL for (int i = 0; i < 2 * kPairs; i++) values[i] = fmaf(values[i], factors[i / 2 % 2].inverse_norm, factors[i / 2 % 2].shift);
      if (norm.gate) take([&](int i, uint32_t gate) { values[2 * i] *= low_bf16(gate), values[2 * i + 1] *= high_bf16(gate); });
      narrow(values);
      clear_padding(round);
    }

    DEVICE void run_round(int index) {
      const Round& round = p.rounds[index];
      if (index == 0) {
        UNROLL for (int i = 0; i < kPairs; i++) pair(i) = 0;
      } else {
        Values sums;
        multiply(sums, round.product, memory.bias);
        narrow(sums);
      }
      if (round.residual) take([&](int i, uint32_t term) { asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(pair(i)) : "r"(term)); });
      if (round.product.out) store(round.product.out, 0, [&](int i) { return pair(i); });
      if (round.norm.kind != kNoNorm) normalise(index);
    }

    DEVICE void last_product(int first_col) {
      Values sums;
      multiply(sums, p.last, memory.last_bias + first_col);
      if (p.silu) {
        store(p.last.out, first_col, [&](int i) { return pack_bf16(Silu(sums[2 * i] / 2).value(), Silu(sums[2 * i + 1] / 2).value()); });
      } else {
        store(p.last.out, first_col, [&](int i) { return pack_bf16(sums[2 * i], sums[2 * i + 1]); });
      }
    }

    DEVICE void run() {
      _Pragma("unroll 1") for (int i = 0; i < Slots; i++) fetch_next();
      if (Workers == 2 && group == 1) pass_turn();
      memory.has_biases.wait(0);
      _Pragma("unroll 1") for (; top + group * 4 * kWarpRows < end; top += kWaveRows) {
        _Pragma("unroll 1") for (int round = 0; round <= (p.rounds[1].product.steps > 0); round++) run_round(round);
        _Pragma("unroll 1") for (int chunk = 0; chunk < last_chunks(p); chunk++) last_product(chunk * Width);
      }
      if (top < end) let_weights_pass();
    }
  };

  static DEVICE void run(const TallParams& t) {
    constexpr int kOfLoader = 24, kAtLaunch = 512 / (Workers + 1) / 8 * 8, kOfWorker = (kAtLaunch * (Workers + 1) - kOfLoader) / Workers / 8 * 8;
    extern __shared__ __align__(1024) uint8_t shared_memory[];
    Memory& memory = *reinterpret_cast<Memory*>(shared_memory);
    const ChainParams& p = t.chain;
    if (threadIdx.x == kWarps * 32) {
      UNROLL for (int stage = 0; stage < Stages; stage++) memory.filled[stage].init(1), memory.emptied[stage].init(kWarps);
      memory.has_biases.init(32);
    }
    if (const uint32_t round = threadIdx.x / (Width / 2), col = threadIdx.x * 2 % Width; round < kMaxRounds && t.padded[round]) {
      const uint32_t valid = p.rounds[round].norm.valid[col / 32] >> col % 32;
      memory.keep[round][col / 2] = ((valid & 1) | (valid & 2) << 15) * 0xFFFF;
    }
    fence_barrier_init();
    if (!p.fixed) await_previous_kernel();
    // The live rows are spread evenly over the blocks.
    const int live = warp_uniform(p.extent.live_rows()), share = (live + gridDim.x - 1) / gridDim.x, first = blockIdx.x * share, end = min(first + share, live);
    __syncthreads();
    if (const int warp = warp_uniform(threadIdx.x / 32); warp >= kWarps) {
      give_up_registers<kOfLoader>();
      if (warp == kWarps + 1) load_biases(p, memory);
      if (threadIdx.x == kWarps * 32) load_weights(p, memory, (end - first + kWaveRows - 1) / kWaveRows);
    } else {
      take_registers<kOfWorker>();
      await_previous_kernel();
      Worker{t, memory, end, first}.run();
    }
  }
};

// tallKernels in chain_tall.go mirrors the widths and workers.
#define TALL_KERNEL(width, workers, ...) \
  KERNEL((workers + 1) * kWarpgroup, 1) chain_tall_##width(const __grid_constant__ TallParams p) { Tall<width, workers, __VA_ARGS__>::run(p); }
TALL_KERNEL(64, 4, 8, 3)
TALL_KERNEL(128, 3, 5, 2)
TALL_KERNEL(256, 2, 4, 1)

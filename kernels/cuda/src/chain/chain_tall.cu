// Path: hopper
// A forward chain of many rows, each up to 256 wide, that starts with a norm. Here the rows are wgmma's 64, so a warp
// keeps its own 16 from the first norm to the last store. Two warpgroups take turns at the tensor cores, and a third loads the weights for both.
#include "ampere.cuh"
#include "chain_rows.cuh"
#include "wgmma.cuh"

constexpr int kWidth = kGroups * kPanelCols, kWorkers = 2, kWorkerWarps = 4 * kWorkers, kWarpRows = 16, kStages = 4;
constexpr int kStageBytes = kGroups * kBoxBytes;

// tallBytes in chain_tall.go mirrors this.
struct TallMemory {
  uint8_t ring[kStages][kStageBytes];  // a stage is 64 of K for 256 columns
  uint8_t operands[kWorkers][kGroups][kBoxBytes];
  uint8_t staged[kWorkerWarps][kWarpRows * 128];
  float biases[kWorkerWarps][kWidth];
  Barrier filled[kStages], emptied[kStages];
};

DEVICE int chunks_of(const ProductStage& of) { return of.steps > 0 ? (of.panels + kGroups - 1) / kGroups : 0; }

DEVICE void load_weights(const ChainParams& p, TallMemory& memory, int waves) {
  Cursor<kStages> at;
  auto load = [&](const TensorMap& weights, const ProductStage& of) {
    _Pragma("unroll 1") for (int chunk = 0; chunk < chunks_of(of); chunk++) {
      _Pragma("unroll 1") for (int step = 0; step < of.steps; step++, at.advance()) {
        memory.emptied[at.stage].wait(at.parity ^ 1);
        memory.filled[at.stage].arrive_expecting(kStageBytes);
        tma_load(memory.ring[at.stage], weights, memory.filled[at.stage], step * kPanelCols, chunk * kWidth);
      }
    }
  };
  _Pragma("unroll 1") for (int wave = 0; wave < waves; wave++) load(p.weights[1], p.rounds[1].product), load(p.weights[kMaxRounds], p.last);
}

struct Worker {
  using Work = RowWork<kWidth, kGroups, false>;
  using Sums = float[kWidth / 2];
  static constexpr int kPassRows = 32 / Work::kLanes, kOwnBarrier = 1, kTurnBarrier = kOwnBarrier + kWorkers;

  const ChainParams& p;
  TallMemory& memory;
  const int warp = warp_uniform(threadIdx.x / 32), group = warp / 4, lane = threadIdx.x % 32;
  const uint32_t operand = shared_address(memory.operands[group]) + warp % 4 * kWarpRows * 128;  // the warp's rows of it
  Cursor<kStages> at;
  int first, rows;

  DEVICE void sync() const { sync_threads(kOwnBarrier + group, kWarpgroup); }
  DEVICE void pass_turn() const { asm volatile("bar.arrive %0, %1;" ::"r"(kTurnBarrier + 1 - group), "n"(kWorkers * kWarpgroup) : "memory"); }

  // Brings a round's inputs as far as the L2 cache.
  DEVICE void prefetch(const Round& round, int first, int rows) const {
    UNROLL for (int row = lane / kGroups; row < kWarpRows; row += 32 / kGroups) {
      const int col = lane % kGroups * kPanelCols;
      prefetch_if(row < rows, round.residual, first + row, col), prefetch_if(row < rows, round.norm.gate, first + row, col);
    }
  }

  // Makes 256 columns of a product.
  DEVICE void multiply(Sums& sums, const ProductStage& of, int first_col) {
    float* bias = memory.biases[warp];
    if (of.bias) {
      __syncwarp();
      UNROLL for (int col = 4 * lane; col < kWidth; col += 4 * 32) {
        const int count = min(max(of.out.count - first_col - col, 0), 4);
        copy_vector_async(shared_address(bias + col), of.bias + (count > 0 ? first_col + col : 0), count * sizeof(float));
      }
    }
    sync_threads(kTurnBarrier + group, kWorkers * kWarpgroup);
    auto a = Descriptor<128>::of(memory.operands[group]);
    int before = 0;
    pin(sums);
    _Pragma("unroll 1") for (int step = 0; step < of.steps; step++, a = a.plus_bytes(kBoxBytes), before = at.stage, at.advance()) {
      auto b = Descriptor<128>::of(memory.ring[at.stage]);
      memory.filled[at.stage].wait(at.parity);
      wgmma_begin();
      UNROLL for (int k = 0; k < 4; k++) wgmma<kMajorK, kMajorK>(sums, a.step<kMajorK>(k), b.step<kMajorK>(k), true);
      wgmma_commit(), wgmma_wait<1>();
      memory.emptied[before].arrive_if(step > 0 && lane == 0);
    }
    pass_turn();
    wgmma_wait(), pin(sums);
    memory.emptied[before].arrive_if(lane == 0);
    if (!of.bias) return;
    await_all_copies();
    __syncwarp();
    UNROLL for (int i = 0; i < kWidth / 2; i += 4) {
      const float2 terms = reinterpret_cast<const float2*>(bias)[i + lane % 4];
      sums[i] += terms.x, sums[i + 1] += terms.y, sums[i + 2] += terms.x, sums[i + 3] += terms.y;
    }
  }

  // Rounds a panel of the sums, and turns it into rows.
  DEVICE void put(uint32_t to, const Sums& sums, int panel) const {
    UNROLL for (int unit = 0; unit < kPanelUnits; unit += 2) {
      const float* from = sums + 4 * (panel * kPanelUnits + unit);
      store_matrices(__cvta_shared_to_generic(to + swizzled(lane % 16, unit + lane / 16)), pack_bf16(from[0], from[1]), pack_bf16(from[2], from[3]),
                     pack_bf16(from[4], from[5]), pack_bf16(from[6], from[7]));
    }
  }

  DEVICE void run_round(const Round& round) {
    int row = lane / Work::kLanes;
    Work::Loads loads = Work::load(round, first + row, row < rows);
    const bool multiplies = round.product.steps > 0;
    if (multiplies) {
      Sums sums = {};
      multiply(sums, round.product, 0);
      sync();
      UNROLL for (int panel = 0; panel < kGroups; panel++) put(operand + panel * kBoxBytes, sums, panel);
      __syncwarp();
    } else {
      sync();
    }
    const Work work(round, true);
    _Pragma("unroll 1") for (int top = 0; top < rows; top += kPassRows, row += kPassRows) {
      const Work::Loads next = Work::load(round, first + row + kPassRows, row + kPassRows < rows);
      const uint32_t own = operand + swizzled(row, Work::unit(0));
      Work::Bits bits = {};
      UNROLL for (int v = 0; v < kGroups; v++) if (multiplies) bits[v] = load_shared(own + v * kBoxBytes);
      work.run(bits, loads, first + row, row < rows);
      UNROLL for (int v = 0; v < kGroups; v++) store_shared(own + v * kBoxBytes, bits[v]);
      loads = next;
    }
    fence_async_proxy(), sync();
  }

  DEVICE void store_last(const Sums& sums, int first_col) const {
    constexpr int kAtOnce = 32 / kPanelUnits, kEach = kWarpRows / kAtOnce;
    const uint32_t staged = shared_address(memory.staged[warp]);
    const int row = lane / kPanelUnits, own_col = first_col + lane % kPanelUnits * kVector;
    UNROLL for (int panel = 0; panel < kGroups; panel++) {
      const int col = own_col + panel * kPanelCols;
      uint4 bits[kEach];
      put(staged, sums, panel);
      __syncwarp();
      UNROLL for (int i = 0; i < kEach; i++) bits[i] = load_shared(staged + swizzled(row + i * kAtOnce, lane % kPanelUnits));
      __syncwarp();
      auto store = [&](const Columns& to) {
        UNROLL for (int i = 0; i < kEach; i++) {
          store_if(row + i * kAtOnce < rows & col < to.count, to.at(first + row + i * kAtOnce, own_col) + panel * kPanelCols, bits[i]);
        }
      };
      if (p.pre) store(p.pre);
      if (p.silu) {
        UNROLL for (uint4& some : bits) some = silu_of(some);
      }
      store(p.last.out);
    }
  }

  // The live rows are spread evenly over the warps of all waves.
  DEVICE void run(int live, int waves) {
    const int warps = gridDim.x * kWorkerWarps, share = (live + waves * warps - 1) / (waves * warps), stride = share * warps;
    auto rows_from = [&](int row) { return min(share, live - row); };
    first = (blockIdx.x * kWorkerWarps + warp) * share;
    if (group == 1) pass_turn();
    prefetch(p.rounds[0], first, rows_from(first));
    _Pragma("unroll 1") for (int wave = 0; wave < waves; wave++, first += stride) {
      rows = rows_from(first);
      prefetch(p.rounds[1], first, rows);
      _Pragma("unroll 1") for (int round = 0; round <= (p.rounds[1].product.steps > 0); round++) run_round(p.rounds[round]);
      _Pragma("unroll 1") for (int chunk = 0; chunk < chunks_of(p.last); chunk++) {
        if (chunk == min(1, chunks_of(p.last) - 1)) prefetch(p.rounds[0], first + stride, rows_from(first + stride));
        Sums sums = {};
        multiply(sums, p.last, chunk * kWidth);
        store_last(sums, chunk * kWidth);
      }
    }
  }
};

KERNEL((kWorkers + 1) * kWarpgroup, 1) chain_tall(const __grid_constant__ ChainParams p) {
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  TallMemory& memory = *reinterpret_cast<TallMemory*>(shared_memory);
  if (threadIdx.x < kStages) memory.filled[threadIdx.x].init(1), memory.emptied[threadIdx.x].init(kWorkerWarps);
  fence_barrier_init();
  __syncthreads();
  if (!p.fixed) await_previous_kernel();
  const int live = warp_uniform(p.extent.live_rows()), wave_rows = gridDim.x * kWorkerWarps * kWarpRows, waves = (live + wave_rows - 1) / wave_rows;
  if (warp_uniform(threadIdx.x / kWarpgroup) == kWorkers) {
    give_up_registers<40>();
    if (threadIdx.x == kWorkers * kWarpgroup) load_weights(p, memory, waves);
  } else {
    take_registers<232>();
    await_previous_kernel();
    if (waves > 0) Worker{p, memory}.run(live, waves);
  }
}

// A warpgroup's products. It makes one panel of a result at a time, transposed: its weights are wgmma's
// 64 rows, so that a tile can have as few as 16. They pass through a ring of its own, in boxes of 64×64.
#pragma once

#include "chain_params.cuh"
#include "matmul_widths.cuh"

constexpr int kMaxStages = 8;

template <int Rows, bool Backward>
struct Multiplier {
  using Sums = float[Rows / 2];

  const ChainParams& p;
  uint8_t* ring;
  Barrier* landed;
  int group;
  int stage = 0, parity = 0;
  int loaded = 0, last_panel = first_of_last(), last_step = 0;  // where the loads have got to
  const int first_boxes = boxes_of(0), round_boxes = first_boxes + boxes_of(1);

  DEVICE void sync() const { sync_threads(1 + group, kWarpgroup); }
  DEVICE int boxes_of(int round) const { return group < p.rounds[round].product.panels ? p.rounds[round].product.steps : 0; }

  // Of the last product, the warpgroup makes every so many panels.
  DEVICE int first_of_last() const { return blockIdx.y * kGroups + group; }
  static DEVICE int every() { return gridDim.y * kGroups; }

  DEVICE bool has_more() const { return loaded < round_boxes || !Backward && last_panel < p.last.panels; }

  // A barrier must follow.
  DEVICE void start() {
    if (threadIdx.x % kWarpgroup < p.stages) landed[threadIdx.x % kWarpgroup].init(1);
    fence_barrier_init();
    __syncwarp();
    _Pragma("unroll 1") for (int i = 0; i < p.stages && has_more(); i++) load_next(i);
  }

  // Every thread keeps count, and one of the first warp loads.
  DEVICE void load_next(int into) {
    bool in_round = Backward || loaded < round_boxes;
    int product = in_round ? loaded >= first_boxes : kMaxRounds, panel = in_round ? group : last_panel;
    int step = in_round ? loaded - (loaded >= first_boxes ? first_boxes : 0) : last_step;
    if (warp_uniform(threadIdx.x % kWarpgroup / 32) == 0 && elect_one()) {
      landed[into].arrive_expecting(kBoxBytes);
      tma_load(ring + into * kBoxBytes, p.weights[product], landed[into], (Backward ? panel : step) * kPanelCols, (Backward ? step : panel) * kPanelCols);
    }
    loaded++;
    if (!in_round && ++last_step == p.last.steps) last_step = 0, last_panel += every();
  }

  // Adds the products of the next boxes and as many neighbouring panels of activations.
  DEVICE void multiply(Sums& sums, uint32_t activations, int steps) {
    constexpr Major major = Backward ? kMajorMN : kMajorK;
    auto b = Descriptor<128>::of(__cvta_shared_to_generic(activations));
    int before = -1;
    pin(sums);
    _Pragma("unroll 1") for (int step = 0; step < steps; step++, b = b.plus_bytes(Rows * 128)) {
      auto a = Descriptor<128>::of(ring + stage * kBoxBytes, kBoxBytes);
      landed[stage].wait(parity);
      wgmma_begin();
      UNROLL for (int k = 0; k < 4; k++) wgmma<major, kMajorK>(sums, a.template step<major>(k), b.template step<kMajorK>(k), true);
      wgmma_commit();
      if (step > 0 && has_more()) wgmma_wait<1>(), sync(), load_next(before);
      before = stage;
      if (++stage == p.stages) stage = 0, parity ^= 1;
    }
    wgmma_wait(), pin(sums);
    if (has_more()) sync(), load_next(before);
  }

  // The terms of this thread's two columns in a panel.
  static DEVICE float2 bias_of(const ProductStage& of, int panel) {
    if (Backward || !of.bias) return {};
    int col = panel * kPanelCols + threadIdx.x % kWarpgroup / 32 * 16 + threadIdx.x % 32 / 4;
    return {col < of.out.count ? of.bias[col] : 0, col + 8 < of.out.count ? of.bias[col + 8] : 0};
  }

  // Rounds the sums, and turns them back into rows.
  static DEVICE void put(uint32_t panel, const Sums& sums, float2 bias) {
    uint32_t lane = threadIdx.x % 32, to = panel + swizzled(lane / 16 * 8 + lane % 8, threadIdx.x % kWarpgroup / 32 * 2 + lane / 8 % 2);
    UNROLL for (int row = 0; row < Rows; row += 16) {
      uint32_t pairs[4];
      UNROLL for (int i = 0; i < 4; i++) {
        float term = Backward ? -0.f : i % 2 ? bias.y : bias.x;
        pairs[i] = pack_bf16(sums[row / 2 + 2 * i] + term, sums[row / 2 + 2 * i + 1] + term);
      }
      asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(to + row * 128), "r"(pairs[0]), "r"(pairs[1]),
                   "r"(pairs[2]), "r"(pairs[3])
                   : "memory");
    }
  }
};

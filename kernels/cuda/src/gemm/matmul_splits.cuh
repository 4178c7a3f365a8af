// Where there are too few tiles for the card, the blocks of a cluster each multiply a part of one
// tile's K. Each warp's rows then have an owner among the blocks, which adds the others' sums to
// its own in a fixed order and runs the epilogue. Nothing passes through global memory.
#pragma once

#include "matmul_plan.cuh"

template <class T, class Product>
DEVICE bool splits_in_cluster(const MatMulParams& p) {
  return !Product::kAddsToC && T::kTeams == 1 && p.splits > 1;
}

// Where a warp's sums go. The warps are dealt to the blocks in turn.
struct SplitPlace {
  const MatMulParams& p;
  int warp, round;

  // The shuffle stops the compiler from putting off the division until the products have ended.
  DEVICE SplitPlace(const MatMulParams& p, uint32_t warp) : p(p), warp(warp), round(warp_uniform(warp / uint32_t(p.splits))) {}

  DEVICE int owner() const { return warp - round * p.splits; }

  // The sums land in the owner's ring, which is free since a cluster has only one tile.
  // landingBytes in matmul_plan.go mirrors the layout.
  template <int N>
  DEVICE void add_splits(float (&sums)[N], bool is_live, uint8_t* ring, Barrier& landed) const {
    constexpr int kVectors = N / 4, kWarpVectors = 32 * kVectors;
    int others = p.splits - 1, rank = cluster_rank();
    float4* parts = reinterpret_cast<float4*>(ring) + round * others * kWarpVectors + threadIdx.x % 32;
    if (is_live && rank == owner() && elect_one()) landed.arrive_expecting(others * kWarpVectors * sizeof(float4));
    sync_cluster();
    if (!is_live) return;
    if (rank != owner()) {
      uint32_t to = address_in_block(parts + (rank - (rank > owner())) * kWarpVectors, owner()), done = address_in_block(&landed, owner());
      UNROLL for (int i = 0; i < kVectors; i++) store_in_block(to + 32 * i * sizeof(float4), sums + 4 * i, done);
      return;
    }
    landed.wait(0);
    _Pragma("unroll 1") for (int other = 0; other < others; other++, parts += kWarpVectors) {
      UNROLL for (int i = 0; i < kVectors; i++) {
        float4 part = parts[32 * i];
        sums[4 * i] += part.x, sums[4 * i + 1] += part.y, sums[4 * i + 2] += part.z, sums[4 * i + 3] += part.w;
      }
    }
  }
};

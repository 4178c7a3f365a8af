// Thin wrappers of Hopper's PTX for what the blocks of a product's cluster share.
#pragma once

#include "bulk.cuh"

// Without clusters, each block is one.
DEVICE int cluster_index() { return __clusterIdx().x; }
DEVICE int cluster_count() { return __clusterGridDimInClusters().x; }
DEVICE int cluster_rank() { return __clusterRelativeBlockRank(); }

// The address of the same place in the cluster's block of the given rank.
DEVICE uint32_t address_in_block(const void* place, int rank) {
  uint32_t twin;
  asm volatile("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(twin) : "r"(shared_address(place)), "r"(rank));
  return twin;
}

DEVICE void arrive_at(uint32_t barrier) { asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory"); }

// Stores four values in another block, and counts their bytes on a barrier there.
DEVICE void store_in_block(uint32_t to, const float* values, uint32_t done) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(to),
               "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]), "r"(done)
               : "memory");
}

// Brings the steps of a product's operands into shared memory.
#pragma once

#include "matmul_plan.cuh"

// The lines of a streamed operand leave the L2 cache first, so they make room for each other and displace little else.
// The default is evict_unchanged. With evict_normal, lines that many blocks read are far slower.
DEVICE uint64_t cache_policy(bool streamed) {
  uint64_t first, unchanged;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_unchanged.b64 %0;" : "=l"(unchanged));
  return streamed ? first : unchanged;
}

// Loads a box. If it is shared, it lands in the same place, and signals the same barrier, in both blocks of a pair.
DEVICE void tma_load_box(void* to, const TensorMap& map, Barrier& done, int x, int y, bool shared, uint64_t policy) {
  if (shared) {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint "
        "[%0], [%1, {%3, %4}], [%2], %5, %6;" ::"r"(shared_address(to)),
        "l"(&map), "r"(shared_address(&done)), "r"(x), "r"(y), "h"(uint16_t(0b11)), "l"(policy)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
        "[%0], [%1, {%3, %4}], [%2], %5;" ::"r"(shared_address(to)),
        "l"(&map), "r"(shared_address(&done)), "r"(x), "r"(y), "l"(policy)
        : "memory");
  }
}

// One job's part of an operand, of at most Span rows or columns of C. If it is shared, each block of
// the pair loads half for both. The copy engine is several times slower at filling what lies outside
// a tensor than at loading, so that part is left as it was. It reaches only sums that are never stored.
template <Major M, int Span>
struct OperandLoader {
  static_assert(M == kMajorK || Span % kSlab == 0);

  const TensorMap* map;
  int first, inside;  // where the part starts, and how much of it the operand has
  int begin = 0;      // of this block's half
  bool shared;
  uint64_t policy;

  DEVICE OperandLoader(const OperandMaps& maps, int first, int span, int size, bool shared, bool streamed)
      : map(&maps.whole), first(first), inside(max(min(size - first, span), 0)), shared(shared), policy(cache_policy(streamed)) {
    int box = M == kMajorK ? span >> shared : kSlab;
    if (shared) begin = blockIdx.x % 2 * box;
    if (M == kMajorK && inside < begin + box) map = &maps.edge;
  }

  // What lands in this block at each step.
  DEVICE int bytes() const { return (M == kMajorK ? inside : (inside + kSlab - 1) & -kSlab) * kStepBytes; }

  DEVICE void load(uint8_t* stage, Barrier& done, int depth) const {
    if constexpr (M == kMajorK) {
      if (inside > begin) tma_load_box(stage + begin * kStepBytes, *map, done, depth, first + begin, shared, policy);
    } else {  // a box is no wider than its swizzle
      UNROLL for (int row = 0; row < Span; row += kSlab) {
        bool is_mine = row < inside && (!shared || row % (2 * kSlab) == begin);
        if (is_mine) tma_load_box(stage + row * kStepBytes, *map, done, first + row, depth, shared, policy);
      }
    }
  }
};

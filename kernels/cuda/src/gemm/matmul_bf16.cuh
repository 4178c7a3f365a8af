// bf16 products in the three layouts. The tensor cores read either index of an operand as the
// contiguous one, so nothing is transposed.
#pragma once

#include "matmul_pipeline.cuh"

template <Major A, Major B>
struct Bf16Product {
  static constexpr Major kMajorA = A, kMajorB = B;
  static constexpr int kStepDepth = kStepBytes / sizeof(bf16), kScalesPerStage = 0;
  static constexpr bool kAddsToC = A == kMajorMN, kStartsFromBias = !kAddsToC, kOverwritesSums = false;
  static constexpr bool kMayStoreF32 = true, kHoldsOutput = !kAddsToC;

  template <int N>
  static DEVICE void multiply(float (&sums)[N], uint64_t a, uint64_t b, bool add) {
    wgmma<A, B>(sums, a, b, add);
  }

  template <class C, class Sums>
  static DEVICE void run(const MatMulParams&, C& consumer, Sums& sums) {
    consumer.template accumulate<Bf16Product>(sums, 0, consumer.steps);
  }
};

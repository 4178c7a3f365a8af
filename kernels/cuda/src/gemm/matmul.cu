// Path: hopper
// bf16 products in the three layouts. The tensor cores read either index of an operand as the
// contiguous one, so nothing is transposed.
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

using NT = Bf16Product<kMajorK, kMajorK>;
using NN = Bf16Product<kMajorK, kMajorMN>;
using TN = Bf16Product<kMajorMN, kMajorMN>;

MATMUL_KERNEL(matmul_nt_small, Small, NT)
MATMUL_KERNEL(matmul_nt_alternating, Alternating, NT)
MATMUL_KERNEL(matmul_nt_wide, Wide, NT)
MATMUL_KERNEL(matmul_nn_small, Small, NN)
MATMUL_KERNEL(matmul_nn_alternating, Alternating, NN)
MATMUL_KERNEL(matmul_nn_wide, Wide, NN)
MATMUL_KERNEL(matmul_tn_small, Small, TN)
MATMUL_KERNEL(matmul_tn_square, Square, TN)
MATMUL_KERNEL(matmul_tn_wide, Wide, TN)

// Path: hopper
// Aᵀ·B, a weight's gradient.
#include "matmul_bf16.cuh"

template <class>
using TN = Bf16Product<kMajorMN, kMajorMN>;

MATMUL_KERNEL(tn, TN, 64, 64)
MATMUL_KERNEL(tn, TN, 64, 128)
MATMUL_KERNEL(tn, TN, 128, 128)
MATMUL_KERNEL(tn, TN, 128, 192)
MATMUL_KERNEL(tn, TN, 128, 256)

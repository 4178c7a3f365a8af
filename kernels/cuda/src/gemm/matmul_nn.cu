// Path: hopper
// A·B, an input's gradient.
#include "matmul_bf16.cuh"

template <class>
using NN = Bf16Product<kMajorK, kMajorMN>;

MATMUL_KERNEL(nn, NN, 64, 64)
MATMUL_KERNEL(nn, NN, 64, 128)
MATMUL_KERNEL(nn, NN, 128, 64)
MATMUL_KERNEL(nn, NN, 128, 128)
MATMUL_KERNEL(nn, NN, 128, 192)
MATMUL_KERNEL(nn, NN, 128, 256)
MATMUL_KERNEL(nn, NN, 192, 64)
MATMUL_KERNEL(nn, NN, 192, 128)
MATMUL_KERNEL(nn, NN, 192, 192)
MATMUL_KERNEL_OF(matmul_nn_alternating, NN, Alternating)

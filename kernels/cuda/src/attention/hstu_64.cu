// HSTU attention for heads of up to 64 columns.
#include "hstu.cuh"

HSTU_KERNELS(64, 1)
#if HOPPER
HSTU_KERNELS(64, 2)
HSTU_KERNEL(plain_forward_bf16, bf16, kPlainForward, 64, 1)
HSTU_KERNEL(plain_forward_f16, __half, kPlainForward, 64, 1)
HSTU_KERNEL(single_pass_bf16, bf16, kSinglePass, 64, 1)
HSTU_KERNEL(single_pass_f16, __half, kSinglePass, 64, 1)
#endif

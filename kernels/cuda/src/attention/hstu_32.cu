// HSTU attention for heads of up to 32 columns.
#include "hstu.cuh"

HSTU_KERNELS(32, 1)
#if HOPPER
HSTU_KERNELS(32, 2)
HSTU_KERNELS(32, 4)
HSTU_KERNEL(plain_forward_bf16, bf16, kPlainForward, 32, 1)
HSTU_KERNEL(plain_forward_f16, __half, kPlainForward, 32, 1)
HSTU_KERNEL(single_pass_bf16, bf16, kSinglePass, 32, 1)
HSTU_KERNEL(single_pass_f16, __half, kSinglePass, 32, 1)
#endif

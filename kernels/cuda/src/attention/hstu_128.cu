// HSTU attention for heads of up to 128 columns.
#include "hstu.cuh"

HSTU_KERNELS(128, 1)
#if HOPPER
HSTU_KERNEL(forward_e4m3, bf16, kForwardFP8, 128, 1)
HSTU_KERNEL(plain_forward_bf16, bf16, kPlainForward, 128, 1)
HSTU_KERNEL(plain_forward_f16, __half, kPlainForward, 128, 1)
HSTU_KERNEL(single_pass_bf16, bf16, kSinglePass, 128, 1)
HSTU_KERNEL(single_pass_f16, __half, kSinglePass, 128, 1)
#endif

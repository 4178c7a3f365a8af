// HSTU attention for heads of up to 128 columns.
#include "hstu.cuh"

HSTU_KERNELS(128, 1)
#if HOPPER
HSTU_KERNEL(forward_e4m3, bf16, kForwardFP8, 128, 1)
#endif

// HSTU attention for heads of up to 256 columns.
#include "hstu.cuh"

HSTU_KERNELS(256, 1)
#if HOPPER
HSTU_KERNEL(forward_e4m3, bf16, kForwardFP8, 256, 1)
#endif

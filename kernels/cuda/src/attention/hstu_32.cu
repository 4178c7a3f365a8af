// HSTU attention for heads of up to 32 columns.
#include "hstu.cuh"

HSTU_KERNELS(32, 1)
#if HOPPER
HSTU_KERNELS(32, 2)
HSTU_KERNELS(32, 4)
#endif

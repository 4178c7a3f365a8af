// HSTU attention for heads of up to 64 columns.
#include "hstu.cuh"

HSTU_KERNELS(64, 1)
#if HOPPER
HSTU_KERNELS(64, 2)
#endif

// Path: hopper
#include "chain.cuh"

CHAIN_KERNELS(forward, false)

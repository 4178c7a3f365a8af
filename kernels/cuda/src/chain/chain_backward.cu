// Path: hopper
#include "chain.cuh"

CHAIN_KERNELS(backward, true)

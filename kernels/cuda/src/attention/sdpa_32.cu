// Softmax attention for heads of up to 32 columns.
#include "sdpa.cuh"

SDPA_KERNELS(32)

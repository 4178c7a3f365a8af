// Softmax attention for heads of up to 64 columns.
#include "sdpa.cuh"

SDPA_KERNELS(64)

// Softmax attention for heads of up to 128 columns.
#include "sdpa.cuh"

SDPA_KERNELS(128)

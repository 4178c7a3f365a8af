// Softmax attention for heads of up to 256 columns.
#include "sdpa.cuh"

SDPA_KERNELS(256)

// Softmax attention for heads of up to 64 columns.
#include "sdpa.cuh"

SDPA_KERNELS(64)
#if HOPPER
SDPA_KERNEL(plain_forward_bf16, bf16, kPlainForward, 64)
SDPA_KERNEL(plain_forward_f16, __half, kPlainForward, 64)
SDPA_KERNEL(single_pass_bf16, bf16, kSinglePass, 64)
SDPA_KERNEL(single_pass_f16, __half, kSinglePass, 64)
#endif

// Softmax attention for heads of up to 32 columns.
#include "sdpa.cuh"

SDPA_KERNELS(32)
#if HOPPER
SDPA_KERNEL(plain_forward_bf16, bf16, kPlainForward, 32)
SDPA_KERNEL(plain_forward_f16, __half, kPlainForward, 32)
SDPA_KERNEL(single_pass_bf16, bf16, kSinglePass, 32)
SDPA_KERNEL(single_pass_f16, __half, kSinglePass, 32)
#endif

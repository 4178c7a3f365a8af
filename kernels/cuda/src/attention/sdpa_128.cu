// Softmax attention for heads of up to 128 columns.
#include "sdpa.cuh"

SDPA_KERNELS(128)
#if HOPPER
SDPA_KERNEL(plain_forward_bf16, bf16, kPlainForward, 128)
SDPA_KERNEL(plain_forward_f16, __half, kPlainForward, 128)
SDPA_KERNEL(single_pass_bf16, bf16, kSinglePass, 128)
SDPA_KERNEL(single_pass_f16, __half, kSinglePass, 128)
#endif

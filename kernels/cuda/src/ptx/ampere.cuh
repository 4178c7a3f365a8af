// Thin wrappers of Ampere's PTX for asynchronous copies and the tensor cores. Hopper has them too.
#pragma once

#include <cuda_fp16.h>

#include <type_traits>

#include "common.cuh"

// Starts copying the first `bytes` (0 to 16) of a vector to shared memory, and zeroing the rest.
// Both addresses are aligned to 16 bytes. With 0 bytes nothing is read.
DEVICE void copy_vector_async(uint32_t to, const void* from, int bytes = 16) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until all but this thread's latest commits have landed. Other threads' need a barrier too.
template <int Pending = 0>
DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Loads four 8×8 matrices of 16-bit values. Lane l gives the address of row l % 8 of matrix l / 8.
// It gets, of each matrix or of its transpose, row l / 4 and columns 2 × (l % 4) and the next.
template <bool Transposed = false>
DEVICE void ldmatrix(uint32_t (&pairs)[4], uint32_t row) {
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                 : "r"(row)
                 : "memory");
  }
}

// sums[16×8] += A[16×16] · B[8×16]ᵀ, for T bf16 or __half. With g = lane / 4 and t = 2 × (lane % 4),
// a lane holds columns t and t + 1 of these rows:
//   a[0]: row g;  a[1]: row g + 8;  a[2] and a[3]: the same, 8 columns on
//   b_low: row g;  b_high: the same, 8 columns on
//   sums[0, 1]: row g;  sums[2, 3]: row g + 8
template <class T>
DEVICE void mma(float* sums, const uint32_t (&a)[4], uint32_t b_low, uint32_t b_high) {
#define MMA(type)                                                                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "      \
      "{%0, %1, %2, %3};"                                                                                               \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))
  if constexpr (std::is_same_v<T, bf16>) {
    MMA("bf16");
  } else {
    static_assert(std::is_same_v<T, __half>);
    MMA("f16");
  }
#undef MMA
}

// Warpgroup matrix products: a 64×N accumulator in f32 registers, 16 of K a step.
//
// Thread t holds, for each group j of 8 columns, the values 4j to 4j + 3: at row
// 16·(t / 32) + (t % 32) / 4 and then 8 rows lower, columns 8j + 2·(t % 4) and the next.
#pragma once

#include <cuda_fp16.h>

#include <concepts>

#include "hopper.cuh"

// Which index of an operand is contiguous in shared memory.
enum Major { kMajorK = 0, kMajorMN = 1 };

// Locates an operand in a tile whose rows are RowBytes long (64 or 128) and swizzled by
// as many, as the copy engine writes them. An MN-major operand wider than one row
// continues `panel_bytes` further on.
template <int RowBytes>
struct Descriptor {
  uint64_t bits;

  static DEVICE Descriptor of(const void* tile, int panel_bytes = 16) {
    constexpr uint64_t swizzle = RowBytes == 128 ? 1 : 2, eight_rows = 8 * RowBytes / 16;
    return {swizzle << 62 | eight_rows << 32 | uint32_t(panel_bytes / 16 << 16 | shared_address(tile) % (1 << 18) / 16)};
  }
  DEVICE Descriptor plus_bytes(int bytes) const { return {bits & ~0xFFFFFFFFull | uint32_t(uint32_t(bits) + bytes / 16)}; }

  // The operand of the k-th product along K.
  template <Major M>
  DEVICE uint64_t step(int k) const {
    return plus_bytes(k * (M == kMajorK ? 32 : 16 * RowBytes)).bits;
  }
};

DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending = 0>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Stops the compiler from moving uses of an accumulator across a begin or a wait.
template <int N>
DEVICE void pin(float (&values)[N]) {
  UNROLL for (int i = 0; i < N; i++) asm volatile("" : "+f"(values[i])::"memory");
}

#define WGMMA_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define WGMMA_NAMES_32 WGMMA_NAMES_16 \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define WGMMA_NAMES_64 WGMMA_NAMES_32 \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47" \
  ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_NAMES_128 WGMMA_NAMES_64 \
  ", %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79" \
  ", %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95" \
  ", %96, %97, %98, %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111" \
  ", %112, %113, %114, %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"

#define WGMMA_BIND_4(d, i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define WGMMA_BIND_16(d, i) WGMMA_BIND_4(d, i), WGMMA_BIND_4(d, i + 4), WGMMA_BIND_4(d, i + 8), WGMMA_BIND_4(d, i + 12)
#define WGMMA_BIND_32(d, i) WGMMA_BIND_16(d, i), WGMMA_BIND_16(d, i + 16)
#define WGMMA_BIND_64(d, i) WGMMA_BIND_32(d, i), WGMMA_BIND_32(d, i + 32)
#define WGMMA_BIND_128(d, i) WGMMA_BIND_64(d, i), WGMMA_BIND_64(d, i + 64)

// Defines wgmma, d = a·b (+ d if `add`), for N columns in R registers: once with a in shared
// memory, once with a in registers. The last arguments number the operands after d's.
#define WGMMA_DEFINE_FOR(Type, name, N, R, p0, p1, p2, p3, p4, p5, p6)                              \
  template <Major A, Major B, std::same_as<Type> T = bf16>                                          \
  DEVICE void wgmma(float (&d)[R], uint64_t a, uint64_t b, bool add) {                              \
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %" #p2 ", 0;\n"                                  \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32" name name " {" WGMMA_NAMES_##R    \
                 "}, %" #p0 ", %" #p1 ", p, 1, 1, %" #p3 ", %" #p4 ";\n}"                           \
                 : WGMMA_BIND_##R(d, 0)                                                             \
                 : "l"(a), "l"(b), "r"(int(add)), "n"(int(A)), "n"(int(B)));                        \
  }                                                                                                 \
  template <Major B, std::same_as<Type> T = bf16>                                                   \
  DEVICE void wgmma(float (&d)[R], const uint32_t (&a)[4], uint64_t b, bool add) {                  \
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %" #p5 ", 0;\n"                                  \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32" name name " {" WGMMA_NAMES_##R    \
                 "}, {%" #p0 ", %" #p1 ", %" #p2 ", %" #p3 "}, %" #p4 ", p, 1, 1, %" #p6 ";\n}"     \
                 : WGMMA_BIND_##R(d, 0)                                                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(add)), "n"(int(B))); \
  }
#define WGMMA_DEFINE(...) WGMMA_DEFINE_FOR(bf16, ".bf16", __VA_ARGS__) WGMMA_DEFINE_FOR(__half, ".f16", __VA_ARGS__)

WGMMA_DEFINE(32, 16, 16, 17, 18, 19, 20, 21, 22)
WGMMA_DEFINE(64, 32, 32, 33, 34, 35, 36, 37, 38)
WGMMA_DEFINE(128, 64, 64, 65, 66, 67, 68, 69, 70)
WGMMA_DEFINE(256, 128, 128, 129, 130, 131, 132, 133, 134)

// The same for FP8, 32 of K a step. Both operands are K-major.
#define WGMMA_DEFINE_E4M3(N, R, p0, p1, p2, p3, p4, p5)                                           \
  DEVICE void wgmma_e4m3(float (&d)[R], const uint32_t (&a)[4], uint64_t b, bool add) {           \
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %" #p5 ", 0;\n"                                \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k32.f32.e4m3.e4m3 {" WGMMA_NAMES_##R "}, " \
                 "{%" #p0 ", %" #p1 ", %" #p2 ", %" #p3 "}, %" #p4 ", p, 1, 1;\n}"                \
                 : WGMMA_BIND_##R(d, 0)                                                           \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int(add)));            \
  }                                                                                               \
  DEVICE void wgmma_e4m3(float (&d)[R], uint64_t a, uint64_t b, bool add) {                       \
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %" #p2 ", 0;\n"                                \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k32.f32.e4m3.e4m3 {" WGMMA_NAMES_##R "}, " \
                 "%" #p0 ", %" #p1 ", p, 1, 1;\n}"                                                \
                 : WGMMA_BIND_##R(d, 0)                                                           \
                 : "l"(a), "l"(b), "r"(int(add)));                                                \
  }

WGMMA_DEFINE_E4M3(64, 32, 32, 33, 34, 35, 36, 37)
WGMMA_DEFINE_E4M3(128, 64, 64, 65, 66, 67, 68, 69)
WGMMA_DEFINE_E4M3(256, 128, 128, 129, 130, 131, 132, 133)

// wgmma for the widths between powers of two, which let a product's tiles fill whole waves.
#pragma once

#include "wgmma.cuh"

#define WGMMA_BIND_8(d, i) WGMMA_BIND_4(d, i), WGMMA_BIND_4(d, i + 4)
#define WGMMA_BIND_40(d, i) WGMMA_BIND_32(d, i), WGMMA_BIND_8(d, i + 32)
#define WGMMA_BIND_48(d, i) WGMMA_BIND_40(d, i), WGMMA_BIND_8(d, i + 40)
#define WGMMA_BIND_56(d, i) WGMMA_BIND_48(d, i), WGMMA_BIND_8(d, i + 48)
#define WGMMA_BIND_72(d, i) WGMMA_BIND_64(d, i), WGMMA_BIND_8(d, i + 64)
#define WGMMA_BIND_80(d, i) WGMMA_BIND_72(d, i), WGMMA_BIND_8(d, i + 72)
#define WGMMA_BIND_88(d, i) WGMMA_BIND_80(d, i), WGMMA_BIND_8(d, i + 80)
#define WGMMA_BIND_96(d, i) WGMMA_BIND_88(d, i), WGMMA_BIND_8(d, i + 88)
#define WGMMA_BIND_104(d, i) WGMMA_BIND_96(d, i), WGMMA_BIND_8(d, i + 96)
#define WGMMA_BIND_112(d, i) WGMMA_BIND_104(d, i), WGMMA_BIND_8(d, i + 104)
#define WGMMA_BIND_120(d, i) WGMMA_BIND_112(d, i), WGMMA_BIND_8(d, i + 112)

#define WGMMA_NAMES_8 "%0, %1, %2, %3, %4, %5, %6, %7"
#define WGMMA_NAMES_40 WGMMA_NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define WGMMA_NAMES_48 WGMMA_NAMES_40 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define WGMMA_NAMES_56 WGMMA_NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define WGMMA_NAMES_72 WGMMA_NAMES_64 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define WGMMA_NAMES_80 WGMMA_NAMES_72 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define WGMMA_NAMES_88 WGMMA_NAMES_80 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define WGMMA_NAMES_96 WGMMA_NAMES_88 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define WGMMA_NAMES_104 WGMMA_NAMES_96 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define WGMMA_NAMES_112 WGMMA_NAMES_104 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define WGMMA_NAMES_120 WGMMA_NAMES_112 ", %112, %113, %114, %115, %116, %117, %118, %119"

#define WGMMA_DEFINE_BOTH(N, R, p0, p1, p2, p3, p4, p5, p6)         \
  WGMMA_DEFINE_FOR(bf16, ".bf16", N, R, p0, p1, p2, p3, p4, p5, p6) \
  WGMMA_DEFINE_E4M3(N, R, p0, p1, p2, p3, p4, p5)

WGMMA_DEFINE_E4M3(32, 16, 16, 17, 18, 19, 20, 21)
WGMMA_DEFINE_BOTH(16, 8, 8, 9, 10, 11, 12, 13, 14)
WGMMA_DEFINE_BOTH(80, 40, 40, 41, 42, 43, 44, 45, 46)
WGMMA_DEFINE_BOTH(96, 48, 48, 49, 50, 51, 52, 53, 54)
WGMMA_DEFINE_BOTH(112, 56, 56, 57, 58, 59, 60, 61, 62)
WGMMA_DEFINE_BOTH(144, 72, 72, 73, 74, 75, 76, 77, 78)
WGMMA_DEFINE_BOTH(160, 80, 80, 81, 82, 83, 84, 85, 86)
WGMMA_DEFINE_BOTH(176, 88, 88, 89, 90, 91, 92, 93, 94)
WGMMA_DEFINE_BOTH(192, 96, 96, 97, 98, 99, 100, 101, 102)
WGMMA_DEFINE_BOTH(208, 104, 104, 105, 106, 107, 108, 109, 110)
WGMMA_DEFINE_BOTH(224, 112, 112, 113, 114, 115, 116, 117, 118)
WGMMA_DEFINE_BOTH(240, 120, 120, 121, 122, 123, 124, 125, 126)

// The rule that turns values into FP8 codes. Every step is rounded as on the CPU.
#pragma once

#include "common.cuh"

DEVICE float e4m3_scale(float amax) { return __fdiv_rn(fmaxf(amax, 1e-4f), 448.0f); }

DEVICE float largest_magnitude(const Vector& v) {
  float amax = 0;
  UNROLL for (int i = 0; i < kVector; i++) amax = fmaxf(amax, fabsf(v[i]));
  return amax;
}

// Four codes, the first in the lowest byte.
DEVICE uint32_t pack_e4m3(float a, float b, float c, float d) {
  uint32_t codes;
  asm("{\n.reg .b16 low, high;\ncvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\ncvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "mov.b32 %0, {low, high};\n}"
      : "=r"(codes)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return codes;
}

// Writes the codes of the first `count` values to an address aligned to 8 bytes.
DEVICE void store_e4m3(uint8_t* to, Vector v, float scale, int count) {
  float inverse = __frcp_rn(scale);
  UNROLL for (int i = 0; i < kVector; i++) v[i] = __fmul_rn(v[i], inverse);
  uint2 codes = make_uint2(pack_e4m3(v[0], v[1], v[2], v[3]), pack_e4m3(v[4], v[5], v[6], v[7]));
  if (count >= kVector) {
    *reinterpret_cast<uint2*>(to) = codes;
  } else {
    UNROLL for (int i = 0; i < kVector; i++) if (i < count) to[i] = (i < 4 ? codes.x : codes.y) >> i % 4 * 8;
  }
}

// The rule that turns values into FP8 codes. Every step is rounded as on the CPU.
#pragma once

#include "common.cuh"

DEVICE float e4m3_scale(float amax) { return __fdiv_rn(fmaxf(amax, 1e-4f), 448.0f); }

DEVICE float largest_magnitude(const Vector& v) {
  float amax = 0;
  UNROLL for (int i = 0; i < kVector; i++) amax = fmaxf(amax, fabsf(v[i]));
  return amax;
}

// The twin of number.ToE4M3, for cards that have no instruction for it.
DEVICE uint32_t to_e4m3(float value) {
  constexpr float kSmallestNormal = 0x1p-6f, kAligner = 0x1p14f;  // whose last place is the subnormals' spacing
  float magnitude = fminf(fabsf(value), 448.0f);
  uint32_t bits = __float_as_uint(magnitude);
  uint32_t code = magnitude < kSmallestNormal ? __float_as_uint(__fadd_rn(magnitude, kAligner)) & 0xFF
                                              : (bits + 0x7FFFF + (bits >> 20 & 1) - (127 - 7 << 23)) >> 20;
  return value == value ? code | __float_as_uint(value) >> 24 & 0x80 : 0x7F;
}

// Widens the code in the lowest byte, exactly.
DEVICE float from_e4m3(uint32_t code) {
  float value = __uint_as_float((code & 0x80) << 24 | (code & 0x7F) << 20) * 0x1p120f;
  return (code & 0x7F) == 0x7F ? NAN : value;
}

// Four codes, the first in the lowest byte.
DEVICE uint32_t pack_e4m3(float a, float b, float c, float d) {
#if HOPPER
  uint32_t codes;
  asm("{\n.reg .b16 low, high;\ncvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\ncvt.rn.satfinite.e4m3x2.f32 high, %4, %3;\n"
      "mov.b32 %0, {low, high};\n}"
      : "=r"(codes)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return codes;
#else
  return to_e4m3(a) | to_e4m3(b) << 8 | to_e4m3(c) << 16 | to_e4m3(d) << 24;
#endif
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

// Sums that give the same bits in any order, because their terms are rounded to integers first.
#pragma once

#include "common.cuh"

DEVICE uint32_t magnitude(float value) { return __float_as_uint(value) & 0x7FFFFFFF; }

// Powers of two that take terms up to some magnitude to integers of 30 bits, and back.
// If that magnitude is not finite, every sum comes back as NaN.
struct FixedPoint {
  float scale, unit;

  DEVICE explicit FixedPoint(uint32_t largest) {
    constexpr int kBias = 127, kPlaces = 29, kNotFinite = 255;
    int exponent = max(int(largest >> 23), kPlaces + 1);
    scale = __int_as_float(2 * kBias + kPlaces - exponent << 23);
    unit = exponent == kNotFinite ? NAN : __int_as_float(exponent - kPlaces << 23);
  }
};

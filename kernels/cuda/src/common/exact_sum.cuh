// A sum of floats that does not depend on their order: each is added, whole, to one of
// sixteen integers, chosen by its exponent. An integer holds 2^23 of the largest that it takes.
#pragma once

#include "common.cuh"

constexpr int kLimbs = 16;

DEVICE void add_exactly(int64_t* limbs, float value) {
  uint32_t bits = __float_as_uint(value), exponent = bits >> 23 & 0xFF;
  int64_t mantissa = exponent ? int64_t(bits & 0x7FFFFF | 0x800000) << exponent % 16 : 0;
  atomicAdd(reinterpret_cast<unsigned long long*>(limbs + exponent / 16), bits >> 31 ? -mantissa : mantissa);
}

DEVICE float exact_total(const int64_t* limbs) {
  double total = 0, unit = 0x1p-150;
  UNROLL for (int i = 0; i < kLimbs; i++, unit *= 0x1p16) total += limbs[i] * unit;
  return total;
}

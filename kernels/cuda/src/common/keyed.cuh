// The twin of the Go package internal/keyed.
#pragma once

#include "common.cuh"

struct Random {
  const int64_t* keys;
  uint32_t stream;

  DEVICE uint32_t row(int64_t index) const {
    uint64_t x = uint64_t(keys[index]) + stream + 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return uint32_t(x ^ x >> 31);
  }
};

DEVICE uint32_t draw(uint32_t row, int column) {
  uint32_t x = row + uint32_t(column) * 0x9E3779B9;
  x = (x ^ x >> 16) * 0x7FEB352D;
  x = (x ^ x >> 15) * 0x846CA68B;
  return x ^ x >> 16;
}

struct Dropout {
  Random random;  // without keys, nothing is dropped
  uint32_t threshold;
  float survivor_scale;

  // Kept apart from `apply`, so that the key's load overlaps the others.
  DEVICE uint32_t row(int64_t index) const { return random.keys ? random.row(index) : 0; }

  DEVICE void apply(Vector& v, uint32_t row, int col) const {
    if (!random.keys) return;
    UNROLL for (int i = 0; i < kVector; i++) v[i] = draw(row, col + i) >= threshold ? v[i] * survivor_scale : 0;
  }
};

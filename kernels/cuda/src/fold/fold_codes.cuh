// Two panels as one step of an FP8 product's A, in blocks of 1 × 128.
#pragma once

#include "e4m3.cuh"
#include "fold_moments.cuh"

DEVICE float fast_inverse(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

struct Codes {
  uint32_t quads[4][4];
  float scales[2];  // of the thread's two rows

  static DEVICE uint32_t larger_magnitudes(uint32_t a, uint32_t b) {
    asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
    return a;
  }

  // The largest magnitudes of the two rows, as a pair.
  static DEVICE uint32_t largest(const Panel<true>* panels) {
    uint32_t most[2] = {};
    UNROLL for (int i = 0; i < 32; i++) most[i % 2] = larger_magnitudes(most[i % 2], panels[i / 16].pairs[i / 4 % 4][i % 4]);
    uint32_t both = larger_magnitudes(__byte_perm(most[0], most[1], 0x5410), __byte_perm(most[0], most[1], 0x7632));
    UNROLL for (int distance = 1; distance < 4; distance *= 2) both = larger_magnitudes(both, __shfl_xor_sync(kAllLanes, both, distance));
    return both;
  }

  // The rule of e4m3_scale, but for the last bit.
  DEVICE void set_scales(uint32_t both) {
    UNROLL for (int half = 0; half < 2; half++) scales[half] = fmaxf(fabsf(half ? high_bf16(both) : low_bf16(both)), 1e-4f) * (1 / 448.0f);
    pin(scales);
  }

  DEVICE void encode(const Panel<true>* panels) {
    UNROLL for (int half = 0; half < 2; half++) {
      float inverse = fast_inverse(scales[half]);
      UNROLL for (int slice = 0; slice < 8; slice++) {
        float2 a = panels[slice / 4].get(slice % 4, half), b = panels[slice / 4].get(slice % 4, half + 2);
        quads[slice / 2][slice % 2 * 2 + half] = pack_e4m3(a.x * inverse, a.y * inverse, b.x * inverse, b.y * inverse);
      }
    }
    pin_words(quads);
  }

  // Issues sums = this·Bᵀ, or +=.
  template <int N>
  DEVICE void multiply(float (&sums)[N], Descriptor<kStepBytes> operand, bool add) const {
    pin(sums);
    wgmma_begin();
    UNROLL for (int k = 0; k < 4; k++) wgmma_e4m3(sums, quads[k], operand.step<kMajorK>(k), add || k > 0);
    wgmma_commit();
  }
};

// There are no registers for a second copy of 256 columns' sums. So they stay with the tensor cores, in units of the latest step's scales.
struct Units {
  struct Factors {
    float of[4];  // each 128 columns, in the thread's two rows
  } latest = {};

  // Returns what takes the sums to the units of another step, of a tile that starts at this column.
  DEVICE Factors change(const Codes& codes, const MatMulParams& p, int col, uint32_t step) {
    constexpr float kLeastScale = 0x1p-50f;  // stands for 0, by which the sums cannot be divided
    Factors factors;
    UNROLL for (int i = 0; i < 4; i++) {
      float b_scale = p.b_scales.of_row(min(col + i / 2 * 128, p.cols - 1))[step];
      float unit = codes.scales[i % 2] * (fabsf(b_scale) < kLeastScale ? kLeastScale : b_scale);
      factors.of[i] = latest.of[i] * fast_inverse(unit), latest.of[i] = unit;
    }
    return factors;
  }
};

DEVICE void rescale(float (&sums)[128], const Units::Factors& factors) {
  UNROLL for (int i = 0; i < 128; i++) sums[i] *= factors.of[i / 64 * 2 + i / 2 % 2];
  pin(sums);
}

// Takes a tile's sums out of their units, and adds the bias.
template <class T>
DEVICE void finish(const Epilogue<T>& epilogue, typename T::Sums& all, const Units& units) {
  auto& sums = all[0];
  if (!epilogue.p.bias || !epilogue.is_whole()) return rescale(sums, units.latest), epilogue.add_bias(all);
  const float* biases = epilogue.p.bias + epilogue.col + threadIdx.x % 4 * 2;
  UNROLL for (int j = 0; j < 32; j++) {
    float2 bias = __ldg(reinterpret_cast<const float2*>(biases + 8 * j));
    UNROLL for (int i = 0; i < 4; i++) sums[4 * j + i] = fmaf(sums[4 * j + i], units.latest.of[j / 16 * 2 + i / 2], i % 2 ? bias.y : bias.x);
  }
}

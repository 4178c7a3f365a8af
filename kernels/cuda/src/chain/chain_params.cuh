// What one launch of a chain does. chain_launch.go fills it in.
#pragma once

#include "hopper.cuh"
#include "keyed.cuh"

constexpr int kPanelCols = 64, kPanelUnits = kPanelCols / kVector, kBoxBytes = kPanelCols * kPanelCols * sizeof(bf16);
constexpr int kMaxRounds = 2, kGroups = 4;

// Where a vector lies in a panel of 64 columns, as the copy engine and the tensor cores want it.
DEVICE uint32_t swizzled(uint32_t row, uint32_t unit) { return row * 128 + (unit ^ row % 8) * 16; }

// A matrix of activations, whose rows start on 16 bytes. One without data is absent, or is not stored.
struct Columns {
  bf16* data;
  uint32_t row_bytes;
  int count;

  DEVICE bf16* at(uint32_t row, uint32_t col) const { return reinterpret_cast<bf16*>(reinterpret_cast<char*>(data + col) + uint64_t(row) * row_bytes); }
  DEVICE explicit operator bool() const { return data != nullptr; }
};

// A·B + bias, in so many panels of the result and steps of 64 along K. It is left out if those are 0.
struct ProductStage {
  const float* bias;
  Columns out;
  int panels, steps;  // with panels alone, attention or a lookup makes the result
};

enum NormKind { kNoNorm, kLayerNorm, kUnitNorm, kRMSNorm };

// A norm makes value × inverse_norm + shift of each value.
struct NormFactors {
  float inverse_norm, shift;
  bool floored;  // a unit norm that divided by eps
};

// out = dropout(gate ∘ (norm(in) ∘ weight + bias)). Going backward `in` is the gradient of that, and `out` that of x.
struct NormStage {
  Dropout dropout;
  const float *weight, *bias;
  Columns x, gate, residual, d_gate, out;
  uint32_t valid[kGroups * kPanelCols / 32];  // a bit for each column that holds a value, even without a norm
  int kind;
  float width, inverse_width;     // 1 for a unit norm
  float added_eps, most_inverse;  // eps is added to the variance, or else bounds a unit norm's factor

  // The sums of a row's values and of their squares are enough. The variance is a small difference only
  // if the values are alike, and then f32 holds both sums of 256 of them exactly, since they are bf16.
  DEVICE NormFactors factors(float2 sums) const {
    float sum = kind == kLayerNorm ? sums.x : 0, scaled = __fmul_rn(width, sums.y);
    float spread = fmaf(-sum, sum, scaled) + fmaf(width, sums.y, -scaled);
    float variance = fmaf((spread < 0 ? 0 : spread) * inverse_width, inverse_width, added_eps), inverse_norm;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse_norm) : "f"(variance));
    bool floored = inverse_norm > most_inverse;
    inverse_norm = floored ? most_inverse : inverse_norm;
    return {inverse_norm, -sum * inverse_width * inverse_norm, floored};
  }
};

// A product, and then row by row its out = dropout(relu(product)) + residual, and a norm of that.
// A first round without a product has the chain's input as its residual.
struct Round {
  ProductStage product;
  Dropout dropout;
  Columns residual;
  int relu, activates;  // by ReLU or dropout
  NormStage norm;
};

struct ChainParams {
  TensorMap weights[kMaxRounds + 1];  // of each round's product, and of the last one
  Round rounds[kMaxRounds];
  ProductStage last;          // of any width. gridDim.y splits its panels
  Columns pre;                // its result before SiLU
  Columns in, scale, scaled;  // the first round's A, of any width, is `in`, or that times SiLU or its slope at `scale`
  Extent extent;
  int silu;
  int buffers, stages;  // panels of activations in shared memory, and boxes in each warpgroup's ring
  int wave;             // blocks that run at once
  int fixed;            // the kernel before this one writes neither weights nor the count of live rows
};

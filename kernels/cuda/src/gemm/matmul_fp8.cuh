// FP8 products. The tensor cores keep only about 14 bits of an FP8 sum, so it is moved to f32
// registers as it grows.
#pragma once

#include "matmul_pipeline.cuh"

struct Fp8Product {
  static constexpr Major kMajorA = kMajorK, kMajorB = kMajorK;
  static constexpr int kStepDepth = kStepBytes;
  static constexpr bool kStartsFromBias = false, kMayStoreF32 = false;
};

// Path: ampere
// FP8 codes as bf16, for tensor cores that have no FP8.
#include "e4m3.cuh"
#include "place.cuh"

struct WidenParams {
  Matrix<uint8_t> codes;
  Matrix<bf16> out;
  Extent extent;
};

KERNEL(kThreads) widen_e4m3(const WidenParams p) {
  Place at(p.extent);
  if (at.count <= 0) return;
  uint2 codes = *reinterpret_cast<const uint2*>(p.codes.row(at.row) + at.col);
  Vector v;
  UNROLL for (int i = 0; i < kVector; i++) v[i] = from_e4m3((i < 4 ? codes.x : codes.y) >> i % 4 * 8);
  at.store(p.out, v);
}

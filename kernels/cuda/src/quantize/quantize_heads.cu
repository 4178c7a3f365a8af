// Conversion of attention's operands to FP8: one kernel finds each group's largest magnitudes, and
// a second writes the codes. Every head starts on a vector.
#include "e4m3.cuh"
#include "place.cuh"

constexpr int kRowsEach = 16;  // that a team walks, so that a large group takes few atomics

struct QuantizeHeadsParams {
  Matrix<bf16> x;
  Matrix<uint8_t> codes;
  Matrix<float> scales;
  Matrix<uint32_t> amaxes;  // by group and head, as bits, which order as the magnitudes do
  const int* groups;
  Extent extent;
  int heads, head_size, head_stride, all_heads;
  int team_bits;  // log₂ of the lanes that share a head, at most 5

  // A live row's group, or −1.
  DEVICE int group(int64_t row) const {
    int id = groups ? groups[row] : row;
    return uint32_t(id) < extent.rows ? id : -1;
  }
  DEVICE uint32_t* amax(int group, int head) const { return amaxes.row(group) + (all_heads ? 0 : head); }
};

KERNEL(kThreads) heads_amax(const QuantizeHeadsParams p) {
  await_previous_kernel();
  int members = 1 << p.team_bits, member = threadIdx.x & members - 1, live = p.extent.live_rows();
  int64_t team = global_thread() >> p.team_bits, top = team / p.heads * kRowsEach;
  int head = team % p.heads;
  float amaxes[kRowsEach] = {};
  _Pragma("unroll 1") for (int col = member * kVector; col < p.head_size; col += members * kVector) {
    uint4 bits[kRowsEach];
    UNROLL for (int i = 0; i < kRowsEach; i++) bits[i] = Vector::fetch(p.x.row(top + i) + head * p.head_stride + col, top + i < live);
    UNROLL for (int i = 0; i < kRowsEach; i++) amaxes[i] = fmaxf(amaxes[i], largest_magnitude(Vector::widen(bits[i], p.head_size - col)));
  }
  for (int distance = 1; distance < members; distance *= 2) {
    UNROLL for (float& amax : amaxes) amax = fmaxf(amax, __shfl_xor_sync(kAllLanes, amax, distance));
  }
  if (member > 0) return;

  int groups[kRowsEach + 1];
  UNROLL for (int i = 0; i <= kRowsEach; i++) groups[i] = i < kRowsEach && top + i < live ? p.group(top + i) : -1;
  float running = 0;
  UNROLL for (int i = 0; i < kRowsEach; i++) {
    running = fmaxf(running, amaxes[i]);
    if (groups[i] == groups[i + 1]) continue;
    if (groups[i] >= 0) atomicMax(p.amax(groups[i], head), __float_as_uint(running));
    running = 0;
  }
}

KERNEL(kThreads) heads_quantize(const QuantizeHeadsParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  uint4 bits = Vector::fetch(p.x.row(at.row) + at.col, at.count);
  int group = p.group(at.row), head = at.col / p.head_stride, in_head = at.col % p.head_stride;
  float scale = e4m3_scale(group >= 0 ? __uint_as_float(*p.amax(group, head)) : 0);
  store_e4m3(p.codes.row(at.row) + at.col, Vector::widen(bits, group >= 0 ? p.head_size - in_head : 0), scale, kVector);
  if (in_head == 0) p.scales.row(at.row)[head] = scale;
}

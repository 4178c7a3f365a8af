// Out = dropout(gate ∘ norm(x)) and its gradients. The backward kernel recomputes the
// row's statistics, which costs less than storing them.
#include "e4m3.cuh"
#include "keyed.cuh"
#include "row_team.cuh"

struct NormParams {
  Matrix<bf16> x, gate;
  Dropout dropout;
  Extent extent;
  int centred, head_size, head_stride;
  float inverse_width, eps;
};

// One thread's part of a row, as the norm sees it.
struct NormRow {
  RowTeam team;
  int count;                // of this thread's columns inside a live row
  uint32_t columns, valid;  // bit i: column i holds a value, in any live row and in this row
  uint32_t random;
  Vector unit, gate;
  float inverse_norm;
  bool floored;  // a unit norm that divided by eps

  DEVICE NormRow(const NormParams& p, int live) : team(p.extent.cols) {
    columns = 0;
    int in_head = team.col % p.head_stride;
    if (in_head + kVector <= p.head_size) {
      columns = 0xFF;
    } else {
      UNROLL for (int i = 0; i < kVector; i++) {
        columns |= uint32_t(in_head < p.head_size) << i;
        in_head = in_head + 1 == p.head_stride ? 0 : in_head + 1;
      }
    }
    columns &= (1 << min(max(p.extent.cols - team.col, 0), kVector)) - 1;
    move_down(p, 0, live);
  }

  DEVICE void move_down(const NormParams& p, int rows, int live) {
    team.row += rows, team.block_row += rows;
    count = team.row < live ? p.extent.cols - team.col : 0;
    valid = count > 0 ? columns : 0;
  }

  DEVICE uint4 fetch(Matrix<bf16> from) const { return Vector::fetch(from.row(team.row) + team.col, from ? count : 0); }
  DEVICE void store(Matrix<bf16> to, const Vector& v) const { v.store(to.row(team.row) + team.col, count); }

  DEVICE Vector masked(Vector v) const {
    if (valid == 0xFF) return v;
    UNROLL for (int i = 0; i < kVector; i++) v[i] = valid >> i & 1 ? v[i] : 0;
    return v;
  }
  DEVICE Vector widen(uint4 bits) const { return masked(Vector::widen(bits, kVector)); }

  DEVICE void normalise(const NormParams& p, uint4 x_bits, uint4 gate_bits) {
    random = count > 0 ? p.dropout.row(team.row) : 0;
    unit = widen(x_bits);
    gate = widen(gate_bits);
    if (p.centred) {
      float mean = team.sum(unit.sum()) * p.inverse_width;
      UNROLL for (float& value : unit.values) value -= mean;
      unit = masked(unit);
    }
    float squares = team.sum(unit.dot(unit));
    floored = !p.centred && sqrtf(squares) < p.eps;
    inverse_norm = floored ? 1 / p.eps : rsqrtf(p.centred ? squares * p.inverse_width + p.eps : squares);
    UNROLL for (float& value : unit.values) value *= inverse_norm;
  }
};

struct NormForwardParams {
  NormParams norm;
  Matrix<bf16> out;
  Matrix<uint8_t> codes;
  Matrix<float> scales;
  int64_t scale_members;  // threads that share a scale, at most
};

DEVICE void emit(const NormForwardParams& p, const NormRow& row) {
  const RowTeam& team = row.team;
  Vector out = row.unit;
  if (p.norm.gate) {
    UNROLL for (int i = 0; i < kVector; i++) out[i] *= row.gate[i];
  }
  p.norm.dropout.apply(out, row.random, team.col);
  if (p.out) row.store(p.out, out);
  if (!p.codes) return;

  out = row.widen(out.narrow());  // the codes are those of the rounded output
  int members = min(team.size, int(p.scale_members));
  float amax[] = {largest_magnitude(out)};
  RowTeam::reduce(amax, members, [](float a, float b) { return fmaxf(a, b); });
  if (row.count <= 0) return;
  float scale = e4m3_scale(amax[0]);
  store_e4m3(p.codes.row(team.row) + team.col, out, scale, row.count);
  if ((team.member & members - 1) == 0) p.scales.row(team.row)[team.member >> __ffs(members) - 1] = scale;
}

// A block takes every gridDim.x-th group of rows, and reads one while it works on the one before.
KERNEL(kMaxTeam, 2) norm_forward(const NormForwardParams p) {
  await_previous_kernel();
  int live = p.norm.extent.live_rows();
  NormRow row(p.norm, live);
  int step = gridDim.x * (blockDim.x >> __ffs(row.team.size) - 1);
  uint4 x_bits = row.fetch(p.norm.x), gate_bits = row.fetch(p.norm.gate);
  while (row.team.block_row < live) {
    NormRow next = row;
    next.move_down(p.norm, step, live);
    uint4 next_x = next.fetch(p.norm.x), next_gate = next.fetch(p.norm.gate);
    row.normalise(p.norm, x_bits, gate_bits);
    emit(p, row);
    row = next, x_bits = next_x, gate_bits = next_gate;
  }
}

struct NormBackwardParams {
  NormParams norm;
  Matrix<bf16> d_out, residual, d_x, d_gate;
};

KERNEL(kMaxTeam) norm_backward(const NormBackwardParams p) {
  await_previous_kernel();
  int live = p.norm.extent.live_rows();
  NormRow row(p.norm, live);
  if (row.team.block_row >= live) return;
  uint4 d_out_bits = row.fetch(p.d_out), residual_bits = row.fetch(p.residual);
  row.normalise(p.norm, row.fetch(p.norm.x), row.fetch(p.norm.gate));
  Vector d_unit = row.widen(d_out_bits);
  p.norm.dropout.apply(d_unit, row.random, row.team.col);
  if (p.norm.gate) {
    Vector d_gate;
    UNROLL for (int i = 0; i < kVector; i++) d_gate[i] = d_unit[i] * row.unit[i], d_unit[i] *= row.gate[i];
    row.store(p.d_gate, d_gate);
  }
  float sums[] = {d_unit.sum(), d_unit.dot(row.unit)};
  row.team.sum_each(sums);
  float mean = p.norm.centred ? sums[0] * p.norm.inverse_width : 0;
  float along = p.norm.centred ? sums[1] * p.norm.inverse_width : row.floored ? 0 : sums[1];
  Vector d_x = Vector::widen(residual_bits, kVector);
  UNROLL for (int i = 0; i < kVector; i++) d_x[i] += (d_unit[i] - mean - row.unit[i] * along) * row.inverse_norm;
  row.store(p.d_x, row.masked(d_x));
}

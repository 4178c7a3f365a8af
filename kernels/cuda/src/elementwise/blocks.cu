// What blocks do to each element alone: activations and rotary positions.
#include "keyed.cuh"
#include "place.cuh"

enum Activation { kIdentity, kReLU, kSiLU };

struct ActivationParams {
  Matrix<bf16> x, gate;
  Dropout dropout;
  Extent extent;
  int64_t function;

  DEVICE float value(float z) const { return function == kSiLU ? Silu(0.5f * z).value() : function == kReLU && z <= 0 ? 0 : z; }
  DEVICE float gradient(float z, float upstream) const {
    return function == kSiLU ? Silu(0.5f * z).twice_gradient(0.5f * upstream) : function == kReLU && z <= 0 ? 0 : upstream;
  }
};

// An absent matrix reads as zeros.
DEVICE uint4 fetch(const Place& at, Matrix<bf16> from) { return Vector::fetch(from.row(at.row) + at.col, from ? at.count : 0); }

struct ActivateParams {
  ActivationParams in;
  Matrix<bf16> residual, out;
};

KERNEL(kThreads) activate(const ActivateParams p) {
  await_previous_kernel();
  Place at(p.in.extent);
  if (at.count <= 0) return;
  uint4 x_bits = fetch(at, p.in.x), gate_bits = fetch(at, p.in.gate), residual_bits = fetch(at, p.residual);
  uint32_t random = p.in.dropout.row(at.row);
  Vector out = Vector::widen(x_bits, kVector), gate = Vector::widen(gate_bits, kVector), residual = Vector::widen(residual_bits, kVector);
  UNROLL for (int i = 0; i < kVector; i++) out[i] = p.in.value(out[i]) * (p.in.gate ? gate[i] : 1);
  p.in.dropout.apply(out, random, at.col);
  UNROLL for (int i = 0; i < kVector; i++) out[i] += residual[i];
  at.store(p.out, out);
}

struct ActivateBackwardParams {
  ActivationParams in;
  Matrix<bf16> d_out, d_x, d_gate;
};

KERNEL(kThreads) activate_backward(const ActivateBackwardParams p) {
  await_previous_kernel();
  Place at(p.in.extent);
  if (at.count <= 0) return;
  uint4 x_bits = fetch(at, p.in.x), gate_bits = fetch(at, p.in.gate), d_out_bits = fetch(at, p.d_out);
  uint32_t random = p.in.dropout.row(at.row);
  Vector x = Vector::widen(x_bits, kVector), gate = Vector::widen(gate_bits, kVector), grad = Vector::widen(d_out_bits, kVector);
  p.in.dropout.apply(grad, random, at.col);
  if (p.in.gate) {
    Vector d_gate;
    UNROLL for (int i = 0; i < kVector; i++) d_gate[i] = grad[i] * p.in.value(x[i]), grad[i] *= gate[i];
    at.store(p.d_gate, d_gate);
  }
  UNROLL for (int i = 0; i < kVector; i++) grad[i] = p.in.gradient(x[i], grad[i]);
  at.store(p.d_x, grad);
}

struct RotateParams {
  Matrix<bf16> x, out;
  Extent extent;
  const int* positions;
  int head_size, head_stride;
  float log2_ratio;  // of the frequencies of neighbouring columns
  float half_turns;  // for each position, at the first column: ±1/π
};

KERNEL(kThreads) rotate_pairs(const RotateParams p) {
  await_previous_kernel();
  Place at(p.extent);
  if (at.count <= 0) return;
  Vector v = at.load(p.x);
  float fastest = p.positions[at.row] * p.half_turns;
  int in_head = at.col % p.head_stride;
  UNROLL for (int i = 0; i < kVector; i += 2) {
    if (in_head + 1 < p.head_size) {
      float sin, cos, a = v[i], b = v[i + 1];
      sincospif(fastest * exp2f(in_head * p.log2_ratio), &sin, &cos);
      v[i] = a * cos - b * sin, v[i + 1] = a * sin + b * cos;
    } else {
      v[i] = in_head < p.head_size ? v[i] : 0, v[i + 1] = 0;
    }
    in_head = in_head + 2 == p.head_stride ? 0 : in_head + 2;
  }
  at.store(p.out, v);
}

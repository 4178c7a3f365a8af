// Norms with learned terms, alone or as the gate of an STU layer, and their gradients.
// A thread has two vectors of a row, so that up to 512 columns are summed within a warp.
#include <initializer_list>

#include "e4m3.cuh"
#include "keyed.cuh"
#include "row_team.cuh"

constexpr int kShares = 2, kThreads = kMaxTeam / kShares;
constexpr int kScaleCols = 128, kScaleMembers = kScaleCols / kVector;

#define EACH_SHARE UNROLL for (int s = 0; s < kShares; s++)
#define EACH_VALUE UNROLL for (int i = 0; i < kVector; i++)

struct AffineParams {
  Matrix<bf16> x, gate;
  const float *weight, *bias;
  Dropout dropout;
  Extent extent;
  int centred, head_size, head_stride;
  float inverse_width, eps;
};

// One thread's columns, in whichever row its team is at. Where all are known to hold values that
// are kept, they are Plain, and need no masks or partial stores.
template <bool Plain = false>
struct Shares {
  const AffineParams& p;
  RowTeam team;
  uint32_t padding[kShares];  // bit i: column i holds no value
  bool live;

  DEVICE explicit Shares(const AffineParams& p) : p(p), team((p.extent.cols + kShares - 1) / kShares) {
    if (!Plain) EACH_SHARE {
      padding[s] = 0xFF << min(max(inside(s), 0), kVector) & 0xFF;
      if (p.head_size == p.head_stride) continue;
      _Pragma("unroll 1") for (int i = 0; i < kVector; i++) padding[s] |= uint32_t((col(s) + i) % p.head_stride >= p.head_size) << i;
    }
  }

  DEVICE int col(int s) const { return team.col + s * team.size * kVector; }
  DEVICE int inside(int s) const { return Plain ? kVector : p.extent.cols - col(s); }
  DEVICE int count(int s) const { return Plain || live ? inside(s) : 0; }

  DEVICE Vector masked(int s, Vector v) const {
    if (!Plain && padding[s]) EACH_VALUE v[i] = padding[s] >> i & 1 ? 0 : v[i];
    return v;
  }
  // An absent matrix reads as zeros.
  DEVICE uint4 fetch(int s, Matrix<bf16> from) const { return Vector::fetch(from.row(team.row) + col(s), from ? count(s) : 0); }
  DEVICE Vector widen(int s, uint4 bits) const { return masked(s, Vector::widen(bits, kVector)); }
  DEVICE Vector learned(int s, const float* from) const { return from ? masked(s, Vector::load(from + col(s), inside(s))) : Vector{}; }
  DEVICE void store(int s, Matrix<bf16> to, const Vector& v) const { v.store(to.row(team.row) + col(s), count(s)); }

  DEVICE uint32_t random() const { return !Plain && live ? p.dropout.row(team.row) : 0; }
  DEVICE Vector dropped(int s, int part, uint32_t random, Vector v) const {
    if (!Plain) p.dropout.apply(v, random, part * p.extent.cols + col(s));
    return v;
  }

  // Returns the inverse of the divisor.
  DEVICE float normalise(Vector (&unit)[kShares], const uint4 (&bits)[kShares]) const {
    EACH_SHARE unit[s] = widen(s, bits[s]);
    if (p.centred) {
      float mean = team.sum(unit[0].sum() + unit[1].sum()) * p.inverse_width;
      EACH_SHARE {
        EACH_VALUE unit[s][i] -= mean;
        unit[s] = masked(s, unit[s]);
      }
    }
    float inverse = rsqrtf(team.sum(unit[0].dot(unit[0]) + unit[1].dot(unit[1])) * p.inverse_width + p.eps);
    if (!live) inverse = 0;  // without eps, a dead row's zeros would become NaN
    EACH_SHARE EACH_VALUE unit[s][i] *= inverse;
    return inverse;
  }
};

struct AffineForwardParams {
  AffineParams norm;
  Matrix<bf16> out[3];  // its thirds, or only the first; any may be absent
  Matrix<uint8_t> codes;
  Matrix<float> scales;
};

// Writes one part of the result in both its forms.
template <class Row>
DEVICE void emit(const AffineForwardParams& p, const Row& row, int part, uint32_t random, Vector (&v)[kShares]) {
  EACH_SHARE v[s] = row.dropped(s, part, random, v[s]);
  if (p.out[part]) EACH_SHARE row.store(s, p.out[part], v[s]);
  if (!p.codes) return;

  float amax[kShares];
  EACH_SHARE v[s] = Vector::widen(v[s].narrow(), kVector), amax[s] = largest_magnitude(v[s]);  // the codes are those of the rounded output
  if (row.team.size < kScaleMembers) amax[0] = amax[1] = fmaxf(amax[0], amax[1]);
  RowTeam::reduce(amax, min(row.team.size, kScaleMembers), [](float a, float b) { return fmaxf(a, b); });
  EACH_SHARE {
    if (row.count(s) <= 0) continue;
    int col = part * p.norm.extent.cols + row.col(s);
    float scale = e4m3_scale(amax[s]);
    store_e4m3(p.codes.row(row.team.row) + col, v[s], scale, row.count(s));
    if (col % kScaleCols == 0) p.scales.row(row.team.row)[col / kScaleCols] = scale;
  }
}

// fetch_x(row, bits) gives the thread its shares of x.
template <bool Gated, bool Plain, class Fetch>
DEVICE void forward_rows(const AffineForwardParams& p, int live, Fetch fetch_x) {
  Shares<Plain> row(p.norm);
  row.live = Plain || row.team.row < live;
  uint4 x_bits[kShares], gate_bits[kShares];
  EACH_SHARE gate_bits[s] = Gated ? row.fetch(s, p.norm.gate) : uint4{};
  fetch_x(row, x_bits);
  uint32_t random = row.random();
  Vector y[kShares], part[kShares];
  if (Gated && (p.out[1] || p.codes)) {
    EACH_SHARE part[s] = row.widen(s, x_bits[s]);
    emit(p, row, 1, random, part);
  }
  row.normalise(y, x_bits);
  EACH_SHARE {
    Vector weight = row.learned(s, p.norm.weight), bias = row.learned(s, p.norm.bias);
    EACH_VALUE y[s][i] = fmaf(y[s][i], weight[i], bias[i]);
  }
  if (Gated) {
    EACH_SHARE {
      part[s] = row.widen(s, gate_bits[s]);
      EACH_VALUE part[s][i] = Silu(0.5f * part[s][i]).value(), y[s][i] *= part[s][i];
    }
    emit(p, row, 0, random, part);
  }
  emit(p, row, Gated ? 2 : 0, random, y);
}

DEVICE bool is_plain(const AffineParams& norm, const RowTeam& team, int live) {
  return norm.extent.cols == team.size * kShares * kVector && norm.head_size == norm.head_stride && !norm.dropout.random.keys &&
         (live - team.block_row) * team.size >= blockDim.x;
}

template <bool Gated>
DEVICE void forward(const AffineForwardParams& p) {
  await_previous_kernel();
  const AffineParams& norm = p.norm;
  const RowTeam team = Shares<true>(norm).team;
  int live = norm.extent.live_rows();
  if (team.block_row >= live) return;
  auto fetch_x = [&](const auto& row, uint4 (&bits)[kShares]) { EACH_SHARE bits[s] = row.fetch(s, norm.x); };
  is_plain(norm, team, live) ? forward_rows<Gated, true>(p, live, fetch_x) : forward_rows<Gated, false>(p, live, fetch_x);
}

KERNEL(kThreads, 4) affine_norm_forward(const AffineForwardParams p) { forward<false>(p); }
KERNEL(kThreads, 3) gated_norm_forward(const AffineForwardParams p) { forward<true>(p); }

// x is still the f32 parts of attention's split jobs, which just add.
struct JoiningParams {
  AffineForwardParams forward;
  Matrix<float> parts;
  int splits, split_rows;
  float scale;
};

KERNEL(kThreads, 1) gated_norm_joining(const JoiningParams p) {
  constexpr int kAtOnce = 8;  // parts whose loads are in flight together
  const AffineParams& norm = p.forward.norm;
  const RowTeam team = Shares<true>(norm).team;
  if (int col = threadIdx.x * kShares * kVector; blockIdx.x == 0 && col < norm.extent.cols) {  // they would be a second wait for memory
    for (const float* terms : {norm.weight, norm.bias}) {
      if (terms) asm volatile("prefetch.global.L2 [%0];" ::"l"(terms + col));
    }
  }
  await_previous_kernel();
  int live = norm.extent.live_rows();
  if (team.block_row >= live) return;
  auto join = [&](const auto& row, uint4 (&bits)[kShares]) {
    Vector sums[kShares] = {};
    _Pragma("unroll 1") for (int first = 0; first < p.splits; first += kAtOnce) {
      Vector parts[kAtOnce][kShares];
      UNROLL for (int part = 0; part < kAtOnce; part++) EACH_SHARE {
        const float* from = p.parts.row(int64_t(first + part) * p.split_rows + row.team.row) + row.col(s);
        parts[part][s] = first + part < p.splits && row.count(s) > 0 ? Vector::load(from, kVector) : Vector{};
      }
      UNROLL for (int part = 0; part < kAtOnce; part++) EACH_SHARE EACH_VALUE sums[s][i] += parts[part][s][i];
    }
    EACH_SHARE {
      EACH_VALUE sums[s][i] *= p.scale;
      bits[s] = sums[s].narrow();
      row.store(s, norm.x, sums[s]);
    }
  };
  is_plain(norm, team, live) ? forward_rows<true, true>(p.forward, live, join) : forward_rows<true, false>(p.forward, live, join);
}

struct AffineBackwardParams {
  AffineParams norm;
  Matrix<bf16> d_out[3], residual, d_x, d_gate;
  Matrix<float> d_weight, d_bias;
  int split_rows;  // see splitSum in split_sum.go
};

// Each thread's sums over its rows, for the weight and the bias. They lie in shared memory to leave
// the registers to loads in flight; [share][half of the vector][thread] is free of bank conflicts.
struct ColumnSums {
  float4 halves[kShares][2][kThreads];

  DEVICE void clear() {
    EACH_SHARE halves[s][0][threadIdx.x] = halves[s][1][threadIdx.x] = float4{};
  }

  DEVICE void add(int s, const Vector& v) {
    UNROLL for (int half = 0; half < 2; half++) {
      float4& sum = halves[s][half][threadIdx.x];
      sum = make_float4(sum.x + v[4 * half], sum.y + v[4 * half + 1], sum.z + v[4 * half + 2], sum.w + v[4 * half + 3]);
    }
  }

  // Adds up the block's teams, in order.
  DEVICE void add_to(float* total, int cols, int team_size) const {
    for (int col = threadIdx.x; col < cols; col += kThreads) {
      int vector = col / kVector;
      float sum = 0;
      for (int thread = vector % team_size; thread < kThreads; thread += team_size) {
        sum += reinterpret_cast<const float*>(&halves[vector / team_size][col / 4 % 2][thread])[col % 4];
      }
      atomicAdd(total + col, sum);
    }
  }
};

// A block takes every gridDim.x-th group of rows.
template <bool Gated>
DEVICE void backward(const AffineBackwardParams& p) {
  __shared__ ColumnSums d_weight, d_bias;
  d_weight.clear(), d_bias.clear();
  await_previous_kernel();
  Shares<> row(p.norm);
  RowTeam& team = row.team;
  int live = p.norm.extent.live_rows(), step = gridDim.x * (kThreads / team.size);
  if (team.block_row >= live) return;
  for (; team.block_row < live; team.block_row += step, team.row += step) {
    constexpr int kLast = Gated ? 2 : 0;
    row.live = team.row < live;
    uint4 x_bits[kShares], gate_bits[kShares], d_out_bits[3][kShares], residual_bits[kShares];
    EACH_SHARE {
      x_bits[s] = row.fetch(s, p.norm.x), residual_bits[s] = row.fetch(s, p.residual);
      gate_bits[s] = Gated ? row.fetch(s, p.norm.gate) : uint4{};
      UNROLL for (int part = 0; part <= kLast; part++) d_out_bits[part][s] = row.fetch(s, p.d_out[part]);
    }
    uint32_t random = row.random();
    auto d_out = [&](int part, int s) { return row.dropped(s, part, random, row.widen(s, d_out_bits[part][s])); };

    Vector unit[kShares], grad[kShares];
    float inverse = row.normalise(unit, x_bits), sums[2] = {};
    EACH_SHARE {
      Vector weight = row.learned(s, p.norm.weight), term;
      grad[s] = d_out(kLast, s);
      if (Gated) {
        Vector bias = row.learned(s, p.norm.bias), gate = row.widen(s, gate_bits[s]), d_gate = d_out(0, s);
        EACH_VALUE {
          Silu u(0.5f * gate[i]);
          d_gate[i] = u.twice_gradient(0.5f * fmaf(grad[s][i], fmaf(unit[s][i], weight[i], bias[i]), d_gate[i]));
          grad[s][i] *= u.value();
        }
        row.store(s, p.d_gate, d_gate);
      }
      if (p.d_bias) d_bias.add(s, grad[s]);
      EACH_VALUE term[i] = grad[s][i] * unit[s][i], grad[s][i] *= weight[i];
      d_weight.add(s, term);
      sums[0] += grad[s].sum(), sums[1] += grad[s].dot(unit[s]);
    }
    team.sum_each(sums);
    float mean = p.norm.centred ? sums[0] * p.norm.inverse_width : 0, along = sums[1] * p.norm.inverse_width;
    EACH_SHARE {
      Vector d_x = Vector::widen(residual_bits[s], kVector), direct = Gated ? d_out(1, s) : Vector{};
      EACH_VALUE d_x[i] += direct[i] + (grad[s][i] - mean - unit[s][i] * along) * inverse;
      row.store(s, p.d_x, row.masked(s, d_x));
    }
  }
  __syncthreads();
  d_weight.add_to(p.d_weight.row(blockIdx.x * p.split_rows), p.norm.extent.cols, team.size);
  if (p.d_bias) d_bias.add_to(p.d_bias.row(blockIdx.x * p.split_rows), p.norm.extent.cols, team.size);
}

KERNEL(kThreads, 2) affine_norm_backward(const AffineBackwardParams p) { backward<false>(p); }
KERNEL(kThreads, 2) gated_norm_backward(const AffineBackwardParams p) { backward<true>(p); }

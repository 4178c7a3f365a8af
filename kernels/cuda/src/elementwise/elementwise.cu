// Kernels that visit each element once.
#include "place.cuh"

struct CopyParams {
  Matrix<void> from, to;
  Extent extent;
  int from_is_f32, to_is_f32;
};

template <class T>
DEVICE Matrix<T> typed(Matrix<void> m) {
  return {static_cast<T*>(m.data), m.stride};
}

KERNEL(kThreads) copy(const CopyParams p) {
  await_previous_kernel();
  Place at(p.extent);
  Vector v = p.from_is_f32 ? at.load(typed<float>(p.from)) : at.load(typed<bf16>(p.from));
  p.to_is_f32 ? at.store(typed<float>(p.to), v) : at.store(typed<bf16>(p.to), v);
}

struct BinaryParams {
  Matrix<bf16> a, b, out;
  Extent extent;
};

template <class Function>
DEVICE void binary(const BinaryParams& p, Function function) {
  await_previous_kernel();
  Place at(p.extent);
  uint4 a_bits = Vector::fetch(p.a.row(at.row) + at.col, at.count), b_bits = Vector::fetch(p.b.row(at.row) + at.col, at.count);
  Vector a = Vector::widen(a_bits, kVector), b = Vector::widen(b_bits, kVector);
  UNROLL for (int i = 0; i < kVector; i++) a[i] = function(a[i], b[i]);
  at.store(p.out, a);
}

KERNEL(kThreads) add(const BinaryParams p) {
  binary(p, [](float a, float b) { return a + b; });
}

KERNEL(kThreads) silu_backward(const BinaryParams p) {
  binary(p, [](float pre, float upstream) { return Silu(0.5f * pre).twice_gradient(0.5f * upstream); });
}

struct ColumnSumParams {
  Matrix<bf16> x;
  Matrix<float> sum;
  Extent extent;
  int split_rows;  // see splitSum in split_sum.go
};

// A block takes 64 columns of every gridDim.y-th group of 32 rows.
KERNEL(kThreads) column_sum(const ColumnSumParams p) {
  constexpr int kCols = 64, kAcross = kCols / kVector, kDown = kThreads / kAcross;
  __shared__ float partial[kDown][kCols + 1];
  await_previous_kernel();
  int first_col = blockIdx.x * kCols, col = threadIdx.x % kAcross * kVector, count = p.extent.cols - first_col - col;
  int live = p.extent.live_rows();
  Vector sum{};
#pragma unroll 4
  for (int64_t row = blockIdx.y * kDown + threadIdx.x / kAcross; row < live; row += gridDim.y * kDown) {
    Vector v = Vector::widen(Vector::fetch(p.x.row(row) + first_col + col, count), kVector);
    UNROLL for (int i = 0; i < kVector; i++) sum[i] += v[i];
  }
  UNROLL for (int i = 0; i < kVector; i++) partial[threadIdx.x / kAcross][col + i] = sum[i];
  __syncthreads();
  if (threadIdx.x < min(kCols, p.extent.cols - first_col)) {
    float total = 0;
    UNROLL for (int row = 0; row < kDown; row++) total += partial[row][threadIdx.x];
    atomicAdd(p.sum.row(blockIdx.y * p.split_rows) + first_col + threadIdx.x, total);
  }
}

struct AddSplitsParams {
  Matrix<float> parts, sum;
  int rows, cols, splits, split_rows;
};

KERNEL(kThreads) add_splits(const AddSplitsParams p) {
  await_previous_kernel();
  int64_t row = global_thread() / p.cols, col = global_thread() % p.cols;
  if (row >= p.rows) return;
  float total = 0;
#pragma unroll 16
  for (int split = 0; split < p.splits; split++) total += p.parts.row(row + split * p.split_rows)[col];
  p.sum.row(row)[col] += total;
}

struct AdamWParams {
  Matrix<float> weights, grads, mean, variance;
  Matrix<bf16> working;
  Extent extent;
  const float* step;
  float beta1, beta2, eps, weight_decay;
};

KERNEL(kThreads) adamw(const AdamWParams p) {
  await_previous_kernel();
  Place at(p.extent);
  Vector weight = at.load(p.weights), grad = at.load(p.grads), mean = at.load(p.mean), variance = at.load(p.variance);
  float rate = p.step[0], mean_scale = rate / p.step[1], deviation_scale = 1 / sqrtf(p.step[2]);
  UNROLL for (int i = 0; i < kVector; i++) {
    mean[i] = p.beta1 * mean[i] + (1 - p.beta1) * grad[i];
    variance[i] = p.beta2 * variance[i] + (1 - p.beta2) * grad[i] * grad[i];
    float deviation;  // sqrtf and division take a slow path on the zeros of untouched rows
    asm("sqrt.approx.f32 %0, %1;" : "=f"(deviation) : "f"(variance[i]));
    weight[i] = weight[i] * (1 - rate * p.weight_decay) - __fdividef(mean_scale * mean[i], deviation * deviation_scale + p.eps);
  }
  at.store(p.weights, weight);
  uint32_t touched = 0;  // in a large table many rows are not, and need no clearing
  UNROLL for (float value : grad.values) touched |= __float_as_uint(value);
  if (touched) at.store(p.grads, Vector{});
  at.store(p.mean, mean);
  at.store(p.variance, variance);
  if (p.working) at.store(p.working, weight);
}

// Copies bytes at any alignment. A row is `groups` groups, each of `bytes` bytes and then,
// in the destination, zeros up to its group stride.
struct RepackParams {
  Matrix<uint8_t> from, to;
  int64_t rows, groups, bytes, from_group_stride, to_group_stride;
};

KERNEL(kThreads) repack(const RepackParams p) {
  await_previous_kernel();
  int64_t row_bytes = p.groups * p.to_group_stride, step = int64_t(gridDim.x) * kThreads;
  for (int64_t index = global_thread(); index < p.rows * row_bytes; index += step) {
    int64_t row = index / row_bytes, col = index % row_bytes, group = col / p.to_group_stride, byte = col % p.to_group_stride;
    p.to.row(row)[col] = byte < p.bytes ? p.from.row(row)[group * p.from_group_stride + byte] : 0;
  }
}

struct ZeroParams {
  uint4* data;
  int64_t vectors;
};

KERNEL(kThreads) zero(const ZeroParams p) {
  await_previous_kernel();
  if (global_thread() < p.vectors) p.data[global_thread()] = make_uint4(0, 0, 0, 0);
}

struct PauseParams {
  int64_t nanoseconds;
};

KERNEL(1) pause(const PauseParams p) {
  await_previous_kernel();
  auto now = [] {
    int64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  };
  for (int64_t end = now() + p.nanoseconds; now() < end;) {
  }
}

// Conversions to FP8.
#include "e4m3.cuh"

constexpr int kThreads = 256;
constexpr int kTile = 128;

struct Quantized {
  Matrix<uint8_t> codes;
  Matrix<float> scales;
  int block_rows;
};

struct QuantizeParams {
  Matrix<void> x;
  Quantized out, transposed;
  Extent extent;
  float bound;  // infinite if there is none

  template <class T>
  DEVICE const T* at(int64_t row, int col) const {
    return static_cast<const T*>(x.data) + row * x.stride + col;
  }
  DEVICE float scale(float amax) const { return e4m3_scale(fminf(amax, bound)); }
};

// Magnitudes order as their bits do.
DEVICE float warp_amax(float amax) { return __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(amax))); }

DEVICE void store_codes(uint8_t* to, Vector v, float inverse, int count) {
  UNROLL for (int i = 0; i < kVector; i++) v[i] = __fmul_rn(v[i], inverse);
  uint2 codes = make_uint2(pack_e4m3(v[0], v[1], v[2], v[3]), pack_e4m3(v[4], v[5], v[6], v[7]));
  if (count >= kVector) {
    *reinterpret_cast<uint2*>(to) = codes;
  } else {
    _Pragma("unroll 1") for (int i = 0; i < count; i++) to[i] = (i < 4 ? codes.x : codes.y) >> i % 4 * 8;
  }
}

// A thread's 8×8 values, as they were loaded: bf16 stays packed, so that more blocks fit a multiprocessor.
template <class T>
struct Patch {
  Vector rows[kVector];

  DEVICE void fetch(int i, const float* from, int count) { rows[i] = Vector::load(from, count); }
  DEVICE void trim(int) {}
  DEVICE Vector row(int i) const { return rows[i]; }
  DEVICE void narrow_again() {}
};

template <>
struct Patch<bf16> {
  uint4 rows[kVector];

  DEVICE void fetch(int i, const bf16* from, int count) { rows[i] = Vector::fetch(from, count); }
  DEVICE void trim(int cols) {
    UNROLL for (uint4& bits : rows) bits = Vector::widen(bits, cols).narrow();
  }
  DEVICE Vector row(int i) const { return Vector::widen(rows[i], kVector); }
  // Stops the compiler from keeping the values that it has widened so far.
  DEVICE void narrow_again() {
    UNROLL for (uint4& bits : rows) asm volatile("" : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w));
  }
};

// Reads a tile of 128×128 once and writes it in either orientation or both. A thread holds 8×8
// values and a warp 32×64, so that it writes whole 32-byte sectors both ways.
template <class T>
DEVICE void quantize_tile(const QuantizeParams& p) {
  constexpr int kPatches = kTile / kVector, kWarps = kThreads / 32;
  // A line is one of the tile's rows or, from kTile on, of its columns.
  __shared__ __align__(16) float patch_amax[kPatches][2 * kTile + 4], inverses[2 * kTile], warp_amaxes[kWarps];

  await_previous_kernel();
  int tiles_across = (p.extent.cols + kTile - 1) / kTile, live = p.extent.live_rows();
  int top = blockIdx.x / tiles_across * kTile, left = blockIdx.x % tiles_across * kTile;
  if (top >= live) return;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int down = warp / 2 * 4 + lane / 8, across = warp % 2 * 8 + lane % 8;
  int row = top + down * kVector, col = left + across * kVector, cols = p.extent.cols - col;

  Patch<T> patch;
  UNROLL for (int i = 0; i < kVector; i++) patch.fetch(i, p.at<T>(row + i, col), row + i < live ? cols : 0);
  if (cols < kVector) patch.trim(cols);
  auto column = [&](int j) {
    Vector v;
    UNROLL for (int i = 0; i < kVector; i++) v[i] = patch.row(i)[j];
    return v;
  };

  Vector row_amaxes, column_amaxes{};
  UNROLL for (int i = 0; i < kVector; i++) {
    Vector v = patch.row(i);
    row_amaxes[i] = largest_magnitude(v);
    UNROLL for (int j = 0; j < kVector; j++) column_amaxes[j] = fmaxf(column_amaxes[j], fabsf(v[j]));
  }
  row_amaxes.store(&patch_amax[across][down * kVector], kVector);
  column_amaxes.store(&patch_amax[down][kTile + across * kVector], kVector);
  __syncthreads();

  // Each thread now finds the scale of one line.
  bool is_row = threadIdx.x < kTile;
  const Quantized& to = is_row ? p.out : p.transposed;
  float amax = 0;
  UNROLL for (int i = 0; i < kPatches; i++) amax = fmaxf(amax, patch_amax[i][threadIdx.x]);
  if (p.out.block_rows == kTile || p.transposed.block_rows == kTile) {
    warp_amaxes[warp] = warp_amax(amax);
    __syncthreads();
    if (to.block_rows == kTile) {
      UNROLL for (int i = 0; i < kWarps / 2; i++) amax = fmaxf(amax, warp_amaxes[i]);
    }
  }
  float scale = p.scale(amax);
  inverses[threadIdx.x] = __frcp_rn(scale);
  int line = (is_row ? top : left) + threadIdx.x % kTile;
  if (to.codes && line < (is_row ? live : p.extent.cols) && (to.block_rows == 1 || line % kTile == 0)) {
    to.scales.row(to.block_rows == 1 ? line : line / kTile)[(is_row ? left : top) / kTile] = scale;
  }
  __syncthreads();

  if (p.out.codes) {
    patch.narrow_again();
    UNROLL for (int i = 0; i < kVector; i++) {
      if (row + i < live) store_codes(p.out.codes.row(row + i) + col, patch.row(i), inverses[down * kVector + i], cols);
    }
  }
  if (p.transposed.codes) {
    patch.narrow_again();
    UNROLL for (int j = 0; j < kVector; j++) {
      if (j < cols) {
        store_codes(p.transposed.codes.row(col + j) + row, column(j), inverses[kTile + across * kVector + j], p.extent.rows - row);
      }
    }
  }
}

KERNEL(kThreads, 3) quantize_tile_bf16(const __grid_constant__ QuantizeParams p) { quantize_tile<bf16>(p); }
KERNEL(kThreads, 2) quantize_tile_f32(const __grid_constant__ QuantizeParams p) { quantize_tile<float>(p); }

// Blocks too large for registers are read twice, the second time from the caches: a whole row by
// each warp, or 256×256 by all the warps together.
template <class T>
DEVICE void quantize_large(const QuantizeParams& p) {
  constexpr int kWarps = kThreads / 32, kSide = 32 * kVector;
  __shared__ float warp_amaxes[kWarps];

  await_previous_kernel();
  bool square = p.out.block_rows == kSide;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, live = p.extent.live_rows();
  int blocks_across = square ? (p.extent.cols + kSide - 1) / kSide : 1;
  int block_row = square ? blockIdx.x / blocks_across : blockIdx.x * kWarps + warp, block_col = blockIdx.x % blocks_across;
  int top = block_row * p.out.block_rows;
  if (top >= live) return;

  // A warp's pieces of 256 values follow each other along its row, or down the square.
  int first_row = square ? top + warp : top, first_col = block_col * kSide + lane * kVector;
  int row_step = square ? kWarps : 0, col_step = square ? 0 : kSide;
  int pieces = square ? (min(live - top, kSide) - warp + kWarps - 1) / kWarps : (p.extent.cols + kSide - 1) / kSide;
  auto for_vectors = [&](auto visit) {
    _Pragma("unroll 4") for (int i = 0; i < pieces; i++) {
      int row = first_row + i * row_step, col = first_col + i * col_step;
      visit(Vector::load(p.at<T>(row, col), p.extent.cols - col), row, col);
    }
  };

  float amax = 0;
  for_vectors([&](const Vector& v, int, int) { amax = fmaxf(amax, largest_magnitude(v)); });
  amax = warp_amax(amax);
  if (square) {
    warp_amaxes[warp] = amax;
    __syncthreads();
    amax = warp_amax(warp_amaxes[lane % kWarps]);
  }
  float scale = p.scale(amax), inverse = __frcp_rn(scale);
  if (lane == 0 && first_row == top) p.out.scales.row(block_row)[block_col] = scale;
  for_vectors([&](const Vector& v, int row, int col) { store_codes(p.out.codes.row(row) + col, v, inverse, p.extent.cols - col); });
}

KERNEL(kThreads) quantize_large_bf16(const QuantizeParams p) { quantize_large<bf16>(p); }
KERNEL(kThreads) quantize_large_f32(const QuantizeParams p) { quantize_large<float>(p); }

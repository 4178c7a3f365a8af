// Path: ampere
// Matrix products on mma.sync. A block of four warps takes one tile of C through a ring of stages
// that cp.async fills. FP8 operands arrive widened to bf16, and their scales are applied here.
#include "ampere.cuh"

constexpr int kThreads = 128;
constexpr int kStepDepth = 32;        // of one stage: two slices of 16
constexpr int kRingBytes = 48 << 10;  // so that two blocks fit on any card's multiprocessor
static_assert(kRingBytes <= kMaxSharedBytes);

struct Scales {
  Matrix<const float> values;
  int row_shift, step_shift;  // log₂ of the rows and of the steps that share a scale

  DEVICE float at(int row, int step) const { return values.row(row >> row_shift)[step >> step_shift]; }
};

struct MatMulParams {
  Matrix<const bf16> a, b, residual;
  Matrix<void> c;
  Matrix<bf16> pre;
  Scales a_scales, b_scales;
  const float* bias;
  const int* live;
  int rows, cols, depth;
  int c_is_f32, silu;
  int adds_to_c;   // in which case `live` counts K, and gridDim.y splits it
  int split_rows;  // from one split's rows of C to the next's
};

enum Side { kA, kB };

// One operand's part of the ring: Span rows or columns of C by a step of K, kept as it lies in memory.
template <Side S, int Span, bool ByDepth>
struct Operand {
  static constexpr int kRows = ByDepth ? kStepDepth : Span, kUnits = (ByDepth ? Span : kStepDepth) / kVector;
  static constexpr int kRowBytes = kUnits * 16, kBytes = kRows * kRowBytes, kRowsAtOnce = kThreads / kUnits;
  static constexpr int kFragments = Span / 2 / 16;  // in a warp's half

  const bf16* from;
  int64_t stride;
  int rows_left, cols_left;  // from this thread's first vector
  uint32_t write_offset, read_offset;

  // The swizzle spreads one unit of any eight neighbouring rows over all the banks.
  static DEVICE uint32_t offset(int row, int unit) { return row * kRowBytes + (unit ^ (kUnits == 4 ? row / 2 % 4 : row % 8)) * 16; }

  // What lies past span_end or depth_end is read as zero.
  DEVICE Operand(Matrix<const bf16> matrix, int first, int span_end, int depth, int depth_end, int half) : stride(matrix.stride) {
    int row = threadIdx.x / kUnits, unit = threadIdx.x % kUnits;
    write_offset = offset(row, unit);
    row += ByDepth ? depth : first;
    int col = (ByDepth ? first : depth) + unit * kVector;
    from = matrix.row(row) + col;
    rows_left = (ByDepth ? depth_end : span_end) - row;
    cols_left = (ByDepth ? span_end : depth_end) - col;

    // The four matrices of a fragment come in the order in which mma takes them.
    int line = threadIdx.x % 8, low = threadIdx.x / 8 % 2, high = threadIdx.x / 16 % 2;
    int along_span = half * (Span / 2 / 8) + (S == kA ? low : high), along_depth = S == kA ? high : low;
    read_offset = ByDepth ? offset(8 * along_depth + line, along_span) : offset(8 * along_span + line, along_depth);
  }

  DEVICE void copy_next_step(uint32_t stage) {
    int bytes = min(max(cols_left, 0), kVector) * sizeof(bf16);
    UNROLL for (int row = 0; row < kRows; row += kRowsAtOnce) {
      copy_vector_async(stage + write_offset + row * kRowBytes, from + row * stride, row < rows_left ? bytes : 0);
    }
    from += ByDepth ? kStepDepth * stride : kStepDepth;
    (ByDepth ? rows_left : cols_left) -= kStepDepth;
  }

  DEVICE void read(uint32_t (&fragments)[kFragments][4], uint32_t stage, int slice) const {
    UNROLL for (int i = 0; i < kFragments; i++) {
      ldmatrix<ByDepth>(fragments[i], stage + (read_offset ^ (ByDepth ? i : slice) * 32) + (ByDepth ? slice : i) * 16 * kRowBytes);
    }
  }
};

// A warp's quarter of a tile, in the pieces of 16×8 that mma makes.
template <int Rows, int Cols>
struct Sums {
  static constexpr int kDown = Rows / 16, kAcross = Cols / 8;
  static constexpr int kPitch = Cols + 8;  // of the strip, free of bank conflicts
  using Strip = float[16][kPitch];

  float values[kDown][kAcross][4] = {};

  static DEVICE int lane() { return threadIdx.x % 32; }

  DEVICE void multiply(const uint32_t (&a)[kDown][4], const uint32_t (&b)[kAcross / 2][4]) {
    UNROLL for (int i = 0; i < kDown; i++) {
      UNROLL for (int j = 0; j < kAcross; j++) mma<bf16>(values[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
    }
  }

  // Adds the product of one block of codes times its scales, and clears it.
  DEVICE void absorb(Sums& block, const MatMulParams& p, int row, int col, int step) {
    float a_scales[kDown][2], b_scales[kAcross][2];
    UNROLL for (int n = 0; n < 2; n++) {
      UNROLL for (int i = 0; i < kDown; i++) a_scales[i][n] = p.a_scales.at(min(row + 16 * i + lane() / 4 + 8 * n, p.rows - 1), step);
      UNROLL for (int j = 0; j < kAcross; j++) b_scales[j][n] = p.b_scales.at(min(col + 8 * j + lane() % 4 * 2 + n, p.cols - 1), step);
    }
    UNROLL for (int i = 0; i < kDown; i++) {
      UNROLL for (int j = 0; j < kAcross; j++) {
        UNROLL for (int n = 0; n < 4; n++) {
          values[i][j][n] = fmaf(block.values[i][j][n], a_scales[i][n / 2] * b_scales[j][n % 2], values[i][j][n]);
          block.values[i][j][n] = 0;
        }
      }
    }
  }

  // Takes the first `rows` rows to C. They pass through shared memory in strips, so that a
  // warp's accesses are neighbours.
  DEVICE void finish(const MatMulParams& p, Strip& strip, int64_t row, int col, int rows) const {
    _Pragma("unroll 1") for (int top = 0; top < min(rows, Rows); top += 16) {
      __syncwarp();
      UNROLL for (int i = 0; i < kDown; i++) {
        if (16 * i != top) continue;
        UNROLL for (int j = 0; j < kAcross; j++) {
          UNROLL for (int n = 0; n < 2; n++) {
            *reinterpret_cast<float2*>(&strip[lane() / 4 + 8 * n][8 * j + lane() % 4 * 2]) = {values[i][j][2 * n], values[i][j][2 * n + 1]};
          }
        }
      }
      __syncwarp();
      p.adds_to_c ? add(p, strip, row + top, col, rows - top) : store(p, strip, row + top, col, rows - top);
    }
  }

  static DEVICE void add(const MatMulParams& p, const Strip& strip, int64_t row, int col, int rows) {
    _Pragma("unroll 4") for (int y = 0; y < min(rows, 16); y++) {
      float* to = static_cast<float*>(p.c.data) + (row + y) * p.c.stride + col;
      UNROLL for (int first = 0; first < Cols; first += 32) {
        if (int x = first + lane(); col + x < p.cols) atomicAdd(to + x, strip[y][x]);
      }
    }
  }

  static DEVICE void store(const MatMulParams& p, const Strip& strip, int64_t row, int col, int rows) {
    constexpr int kRowsAtOnce = 32 / kAcross, kPasses = 16 / kRowsAtOnce;
    int first_y = lane() / kAcross, x = lane() % kAcross * kVector;
    col += x;
    int count = p.cols - col;
    Vector bias = Vector::load(p.bias + col, p.bias ? count : 0);
    uint4 residuals[kPasses];
    UNROLL for (int pass = 0; pass < kPasses; pass++) {
      int y = first_y + pass * kRowsAtOnce;
      residuals[pass] = Vector::fetch(p.residual.row(row + y) + col, p.residual && y < rows ? count : 0);
    }
    UNROLL for (int pass = 0; pass < kPasses; pass++) {
      int y = first_y + pass * kRowsAtOnce;
      if (y >= rows || count <= 0) break;
      Vector v = Vector::load(&strip[y][x], kVector), residual = Vector::widen(residuals[pass], kVector);
      UNROLL for (int i = 0; i < kVector; i++) v[i] += bias[i];
      if (p.pre) v.store(p.pre.row(row + y) + col, count);
      if (p.silu) {
        UNROLL for (float& value : v.values) value = Silu(0.5f * value).value();
      }
      UNROLL for (int i = 0; i < kVector; i++) v[i] += residual[i];
      int64_t index = (row + y) * p.c.stride + col;
      p.c_is_f32 ? v.store(static_cast<float*>(p.c.data) + index, count) : v.store(static_cast<bf16*>(p.c.data) + index, count);
    }
  }
};

// The block's tile. Tiles are walked in bands, column by column, to share the L2 cache.
DEVICE int2 tile_of_block(uint32_t tiles_down, uint32_t tiles_across) {
  constexpr uint32_t kBand = 8;
  uint32_t top = blockIdx.x / (kBand * tiles_across) * kBand, height = min(kBand, tiles_down - top);
  uint32_t index = blockIdx.x - top * tiles_across;
  return make_int2(index / height, top + index % height);
}

DEVICE int ceil_div(uint32_t n, uint32_t unit) { return (n + unit - 1) / unit; }

template <int Rows, int Cols, bool AByDepth, bool BByDepth, bool Scaled>
DEVICE void matmul(const MatMulParams& p) {
  using A = Operand<kA, Rows, AByDepth>;
  using B = Operand<kB, Cols, BByDepth>;
  using WarpSums = Sums<Rows / 2, Cols / 2>;
  constexpr int kStageBytes = A::kBytes + B::kBytes, kStages = kRingBytes / kStageBytes;
  __shared__ __align__(128) union {
    uint8_t ring[kStages][kStageBytes];
    typename WarpSums::Strip strips[kThreads / 32];
  } shared;

  int live = Extent{p.live, p.adds_to_c ? p.depth : p.rows}.live_rows();
  int rows = p.adds_to_c ? p.rows : live, depth = p.adds_to_c ? live : p.depth;
  int all_steps = ceil_div(depth, kStepDepth), steps_each = ceil_div(all_steps, gridDim.y);
  int first_step = blockIdx.y * steps_each, end_step = min(first_step + steps_each, all_steps);
  int2 tile = tile_of_block(ceil_div(p.rows, Rows), ceil_div(p.cols, Cols));
  int row = tile.y * Rows, col = tile.x * Cols, warp = threadIdx.x / 32;
  if (row >= rows || p.adds_to_c && first_step >= end_step) return;

  int depth_end = min(end_step * kStepDepth, depth);
  A a(p.a, row, rows, first_step * kStepDepth, depth_end, warp / 2);
  B b(p.b, col, p.cols, first_step * kStepDepth, depth_end, warp % 2);
  row += warp / 2 * (Rows / 2), col += warp % 2 * (Cols / 2);

  // Steps past the end are copied too, as zeros, which keeps the loop free of branches.
  auto fill = [&](uint32_t stage) {
    a.copy_next_step(stage);
    b.copy_next_step(stage + A::kBytes);
    commit_copies();
  };
  uint32_t a_slices[2][A::kFragments][4], b_slices[2][B::kFragments][4];
  auto read = [&](uint32_t stage, int slice) {
    a.read(a_slices[slice], stage, slice);
    b.read(b_slices[slice], stage + A::kBytes, slice);
  };
  const uint32_t ring = shared_address(shared.ring);
  _Pragma("unroll 1") for (int i = 0; i < kStages; i++) fill(ring + i * kStageBytes);
  await_copies<kStages - 1>();
  __syncthreads();

  // Each slice is read while the one before it is multiplied. So one barrier a step, after
  // the second slice is read, both frees its stage and shows that the next has landed.
  WarpSums sums, block;
  uint32_t stage = ring;
  read(stage, 0);
  _Pragma("unroll 1") for (int step = first_step; step < end_step; step++) {
    read(stage, 1);
    (Scaled ? block : sums).multiply(a_slices[0], b_slices[0]);
    await_copies<kStages - 2>();
    __syncthreads();
    uint32_t freed = stage;
    stage = stage == ring + (kStages - 1) * kStageBytes ? ring : stage + kStageBytes;
    read(stage, 0);
    fill(freed);
    (Scaled ? block : sums).multiply(a_slices[1], b_slices[1]);
    if (Scaled && (step + 1 == end_step || (step ^ step + 1) >> p.a_scales.step_shift)) sums.absorb(block, p, row, col, step);
  }
  await_copies();
  __syncthreads();
  sums.finish(p, shared.strips[warp], row + int64_t(blockIdx.y) * p.split_rows, col, rows - row);
}

// The table in matmul_ampere.go mirrors these.
#define MATMUL_KERNEL(name, blocks, ...) \
  KERNEL(kThreads, blocks) name(const __grid_constant__ MatMulParams p) { matmul<__VA_ARGS__>(p); }

MATMUL_KERNEL(matmul_ampere_nt_small, 4, 64, 64, false, false, false)
MATMUL_KERNEL(matmul_ampere_nt_large, 2, 128, 128, false, false, false)
MATMUL_KERNEL(matmul_ampere_nn_small, 4, 64, 64, false, true, false)
MATMUL_KERNEL(matmul_ampere_nn_large, 2, 128, 128, false, true, false)
MATMUL_KERNEL(matmul_ampere_tn_small, 4, 64, 64, true, true, false)
MATMUL_KERNEL(matmul_ampere_tn_large, 2, 128, 128, true, true, false)
MATMUL_KERNEL(matmul_ampere_scaled_small, 3, 64, 64, false, false, true)
MATMUL_KERNEL(matmul_ampere_scaled_large, 2, 128, 64, false, false, true)

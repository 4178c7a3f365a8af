// Path: hopper
// The weight and bias gradients of many narrow layers in one launch: C += Aᵀ·B, and the sums of A's columns.
// Each is too small to fill the card by itself. A block takes a tile of one, and gridDim.y splits the rows.
#include "ampere.cuh"
#include "chain_params.cuh"
#include "matmul_widths.cuh"

constexpr int kMaxSumJobs = 48;

struct SumJob {
  Columns a, b;
  Matrix<float> c;
  float* column_sums;
  int end_tile, tiles_across;  // tiles are numbered through all the jobs
};

struct SumsParams {
  Extent extent;
  SumJob jobs[kMaxSumJobs];
};

// Starts copying 64 rows of some panels of a matrix, as the copy engine would lay them out.
template <int Panels, int Threads>
DEVICE void copy_boxes(uint32_t to, const Columns& matrix, int first_row, int end_row, int first_col) {
  int row = threadIdx.x / 8, unit = threadIdx.x % 8;
  to += swizzled(row, unit);
  UNROLL for (int n = 0; n < Panels; n++) {
    int col = first_col + n * kPanelCols + unit * kVector, bytes = min(max(matrix.count - col, 0), kVector) * sizeof(bf16);
    UNROLL for (int down = 0; down < kPanelCols; down += Threads / 8) {
      copy_vector_async(to + n * kBoxBytes + down * 128, matrix.at(first_row + row + down, col), first_row + row + down < end_row ? bytes : 0);
    }
  }
}

template <int Groups, int Panels, int Stages>
DEVICE void sums(const SumsParams& p) {
  constexpr int kThreads = Groups * kWarpgroup, kStageBytes = (Groups + Panels) * kBoxBytes, kOnesBytes = 16 * 128;
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  uint8_t *ones = shared_memory, *ring = ones + kOnesBytes;  // the product with ones sums A's columns
  for (int i = threadIdx.x; i < kOnesBytes / 4; i += kThreads) reinterpret_cast<uint32_t*>(ones)[i] = pack_bf16(1, 1);
  int index = 0, tile = blockIdx.x, group = warp_uniform(threadIdx.x / kWarpgroup);
  while (tile >= p.jobs[index].end_tile) index++;
  const SumJob& job = p.jobs[index];
  tile = job.end_tile - 1 - tile;
  int top = tile / job.tiles_across * Groups * kPanelCols, left = tile % job.tiles_across * Panels * kPanelCols;

  await_previous_kernel();
  int live = warp_uniform(p.extent.live_rows()), share = (live + gridDim.y * kPanelCols - 1) / (gridDim.y * kPanelCols) * kPanelCols;
  int first = blockIdx.y * share, end = min(first + share, live);
  if (first >= end) return;
  auto fill = [&](int stage, int row) {
    if (row < end) {
      uint32_t to = shared_address(ring) + stage * kStageBytes;
      copy_boxes<Groups, kThreads>(to, job.a, row, end, top);
      copy_boxes<Panels, kThreads>(to + Groups * kBoxBytes, job.b, row, end, left);
    }
    commit_copies();
  };
  _Pragma("unroll 1") for (int i = 0; i < Stages - 1; i++) fill(i, first + i * kPanelCols);

  float products[Panels * kPanelCols / 2] = {}, column_sums[8] = {};
  _Pragma("unroll 1") for (int row = first, stage = 0; row < end; row += kPanelCols, stage = stage + 1 == Stages ? 0 : stage + 1) {
    await_copies<Stages - 2>();
    fence_async_proxy();
    __syncthreads();
    auto boxes = Descriptor<128>::of(ring + stage * kStageBytes, kBoxBytes), a = boxes.plus_bytes(group * kBoxBytes);
    pin(products), pin(column_sums), wgmma_begin();
    UNROLL for (int k = 0; k < 4; k++) {
      wgmma<kMajorMN, kMajorMN>(products, a.template step<kMajorMN>(k), boxes.plus_bytes(Groups * kBoxBytes).template step<kMajorMN>(k), true);
      wgmma<kMajorMN, kMajorK>(column_sums, a.template step<kMajorMN>(k), Descriptor<128>::of(ones).bits, true);
    }
    wgmma_commit();
    fill(stage == 0 ? Stages - 1 : stage - 1, row + (Stages - 1) * kPanelCols);
    wgmma_wait(), pin(products), pin(column_sums);
  }

  UNROLL for (int half = 0; half < 2; half++) {
    int row = top + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half, col = left + threadIdx.x % 4 * 2;
    if (row >= job.a.count) break;
    if (job.column_sums && col == 0) atomicAdd(job.column_sums + row, column_sums[2 * half]);
    float* to = job.c.row(row) + col;
    UNROLL for (int j = 0; j < Panels * kPanelCols; j += 8) {
      float2 pair = {products[j / 2 + 2 * half], products[j / 2 + 2 * half + 1]};
      if (col + j + 1 < job.b.count) {
        atomicAdd(reinterpret_cast<float2*>(to + j), pair);
      } else if (col + j < job.b.count) {
        atomicAdd(to + j, pair.x);
      }
    }
  }
}

// sumKernels in chain_sums.go mirrors these.
KERNEL(kWarpgroup, 3) chain_sums_64(const __grid_constant__ SumsParams p) { sums<1, 1, 4>(p); }
KERNEL(2 * kWarpgroup, 2) chain_sums_128(const __grid_constant__ SumsParams p) { sums<2, 2, 3>(p); }
KERNEL(2 * kWarpgroup, 1) chain_sums_256(const __grid_constant__ SumsParams p) { sums<2, 4, 4>(p); }

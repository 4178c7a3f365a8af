// Path: hopper
// The weight and bias gradients of many narrow layers in one launch: C += Aᵀ·B, and the sums of A's columns.
// Each is too small to fill the card by itself. A block takes a tile of one, and gridDim.y splits the rows.
// Its last warpgroup fills a ring of stages, out of which the others multiply.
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

// Starts copying 64 rows of some panels of a matrix, as the copy engine would lay them out. It takes a warpgroup.
template <int Panels>
DEVICE void copy_boxes(uint32_t to, const Columns& matrix, int first_row, int end_row, int first_col) {
  constexpr int kDown = kWarpgroup / kPanelUnits;
  const int row = threadIdx.x % kWarpgroup / kPanelUnits, unit = threadIdx.x % kPanelUnits, col = first_col + unit * kVector;
  to += swizzled(row, unit);
  UNROLL for (int down = 0; down < kPanelCols; down += kDown) {
    const bf16* from = matrix.at(first_row + row + down, col);
    const int count = first_row + row + down < end_row ? matrix.count - col : 0;
    UNROLL for (int n = 0; n < Panels; n++) {
      copy_vector_async(to + n * kBoxBytes + down * 128, from + n * kPanelCols, min(max(count - n * kPanelCols, 0), kVector) * sizeof(bf16));
    }
  }
}

template <int Groups, int Panels, int Stages>
DEVICE void sums(const SumsParams& p) {
  constexpr int kThreads = (Groups + 1) * kWarpgroup, kStageBytes = (Groups + Panels) * kBoxBytes, kOnesBytes = 16 * 128;
  __shared__ Barrier filled[Stages], emptied[Stages];
  extern __shared__ __align__(1024) uint8_t shared_memory[];
  uint8_t *ones = shared_memory, *ring = ones + kOnesBytes;  // the product with ones sums A's columns
  for (int i = threadIdx.x; i < kOnesBytes / 4; i += kThreads) reinterpret_cast<uint32_t*>(ones)[i] = pack_bf16(1, 1);
  if (threadIdx.x < Stages) filled[threadIdx.x].init(kWarpgroup), emptied[threadIdx.x].init(Groups * kWarpgroup);
  fence_async_proxy();
  __syncthreads();
  int index = 0, tile = blockIdx.x, group = warp_uniform(threadIdx.x / kWarpgroup);
  while (tile >= p.jobs[index].end_tile) index++;
  const SumJob& job = p.jobs[index];
  tile = job.end_tile - 1 - tile;
  int top = tile / job.tiles_across * Groups * kPanelCols, left = tile % job.tiles_across * Panels * kPanelCols;

  await_previous_kernel();
  int live = warp_uniform(p.extent.live_rows()), share = (live + gridDim.y * kPanelCols - 1) / (gridDim.y * kPanelCols) * kPanelCols;
  int first = blockIdx.y * share, end = min(first + share, live);
  if (first >= end) return;
  Cursor<Stages> at;
  if (group == Groups) {
    _Pragma("unroll 1") for (int row = first; row < end; row += kPanelCols, at.advance()) {
      uint32_t to = shared_address(ring) + at.stage * kStageBytes;
      emptied[at.stage].wait(at.parity ^ 1);
      copy_boxes<Groups>(to, job.a, row, end, top);
      copy_boxes<Panels>(to + Groups * kBoxBytes, job.b, row, end, left);
      filled[at.stage].arrive_after_copies();
    }
    return await_all_copies();
  }

  float products[Panels * kPanelCols / 2] = {}, column_sums[8] = {};
  pin(products), pin(column_sums);
  _Pragma("unroll 1") for (int row = first, before = 0; row < end; row += kPanelCols, before = at.stage, at.advance()) {
    filled[at.stage].wait(at.parity);
    fence_async_proxy();
    auto boxes = Descriptor<128>::of(ring + at.stage * kStageBytes, kBoxBytes), a = boxes.plus_bytes(group * kBoxBytes);
    wgmma_begin();
    UNROLL for (int k = 0; k < 4; k++) {
      wgmma<kMajorMN, kMajorMN>(products, a.template step<kMajorMN>(k), boxes.plus_bytes(Groups * kBoxBytes).template step<kMajorMN>(k), true);
      wgmma<kMajorMN, kMajorK>(column_sums, a.template step<kMajorMN>(k), Descriptor<128>::of(ones).bits, true);
    }
    wgmma_commit(), wgmma_wait<1>();
    emptied[before].arrive_if(row > first);
  }
  wgmma_wait(), pin(products), pin(column_sums);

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
KERNEL(2 * kWarpgroup, 3) chain_sums_64(const __grid_constant__ SumsParams p) { sums<1, 1, 4>(p); }
KERNEL(3 * kWarpgroup, 1) chain_sums_128(const __grid_constant__ SumsParams p) { sums<2, 2, 6>(p); }
KERNEL(3 * kWarpgroup, 1) chain_sums_256(const __grid_constant__ SumsParams p) { sums<2, 4, 4>(p); }

// What a matrix product is told, and how its blocks divide the work.
#pragma once

#include "matmul_cluster.cuh"
#include "matmul_widths.cuh"

constexpr int kStepBytes = 128;  // of K in one stage: a swizzled row, and a block of FP8 scales
constexpr int kSlab = 64;        // rows of one wgmma
constexpr int kSlabBytes = kSlab * kStepBytes;

// A block's consumers are Teams teams, which take tiles in turn so that one's epilogue runs
// beside the other's products. A team is Groups warpgroups, each with Slabs slabs of Cols columns.
template <int Teams, int Groups, int Slabs, int Cols>
struct Tile {
  static constexpr int kTeams = Teams, kGroups = Groups, kSlabs = Slabs, kCols = Cols;
  static constexpr int kRows = Groups * Slabs * kSlab;
  static constexpr int kConsumers = Teams * Groups * kWarpgroup;
  static constexpr bool kWaitsOnMemory = kConsumers == kWarpgroup;  // and not on the tensor cores
  static constexpr bool kTradesRegisters = kConsumers > kWarpgroup;
  static constexpr int kThreads = kConsumers + (kTradesRegisters ? kWarpgroup : 64);
  static constexpr int kMostBlocks = kTradesRegisters ? 1 : Cols <= 64 ? 3 : 2;  // on a multiprocessor

  using Sums = float[Slabs][Cols / 2];
};

// tile in matmul_tiles.go mirrors these.
template <int Rows, int Cols>
using Single = Tile<1, Rows / kSlab, 1, Cols>;
using Alternating = Tile<2, 1, 2, 128>;

struct Scales {
  Matrix<const float> values;
  int row_shift;  // log₂ of the rows that share a scale

  DEVICE const float* of_row(int row) const { return values.row(row >> row_shift); }
};

struct OperandMaps {
  TensorMap whole, edge;  // the second's box has just the rows that are left after the last whole one
};

struct MatMulParams {
  OperandMaps a, b;
  TensorMap residual;
  TensorMap c_map, pre_map;  // without the columns past the last whole 16 bytes
  Matrix<void> c, pre;
  Scales a_scales, b_scales;
  const float* bias;
  const int* live;
  int rows, cols, depth;
  int split_rows;  // from one split's rows of C to the next's
  int c_is_f32, silu, has_residual;
  int scale_step_shift;  // log₂ of the steps that share a scale
  int tile_rows;  // those of a tile or, where as many tiles still cover C, fewer
  int splits;     // of K. Each adds to C or, if C is overwritten, a cluster of so many blocks shares a tile
  int split_steps, longer_splits;  // of such a cluster: each block's steps, and the blocks that take one more
  int has_edge_a, has_edge_b;
  int streams_a, streams_b;        // whether the operand is read only once, and so should leave the L2 cache first
  int band;      // rows of tiles that are walked together, column by column, to share the L2 cache
  int stages;    // of the ring
  int buffers;   // of each warp's epilogue: 1, 2 or 4
  int paired;    // whether blocks are clusters of two, one above the other, that share the loads of B
  int resident;  // whether a block stays in one column of tiles, and keeps all K of its B
};

// Where a piece of work starts in C and along K.
struct Job {
  int row, col, depth, split;
};

// Cuts the live part of a product into jobs of `steps` steps each. A cluster takes every
// stride-th job from `first` on.
template <class T, class Product>
struct Plan {
  const MatMulParams& p;
  int rows, row_tiles, col_tiles, steps, first_depth = 0, jobs, first, stride;

  static DEVICE int ceil_div(uint32_t n, uint32_t unit) { return (n + unit - 1) / unit; }

  DEVICE explicit Plan(const MatMulParams& p) : p(p), first(cluster_index()), stride(cluster_count()) {
    constexpr int step = Product::kStepDepth;
    int live = warp_uniform(Extent{p.live, Product::kAddsToC ? p.depth : p.rows}.live_rows());
    rows = Product::kAddsToC ? p.rows : live;
    row_tiles = (ceil_div(rows, T::kRows) + p.paired) >> p.paired;
    col_tiles = ceil_div(p.cols, T::kCols);
    jobs = row_tiles * col_tiles;
    if constexpr (Product::kAddsToC) {
      // The steps are counted back from the end of what is live. The surplus falls before
      // the start of the operands, where the copy engine reads zeros.
      int all_steps = ceil_div(live, step), end = Product::kMajorA == kMajorK ? all_steps * step : live;
      steps = max(ceil_div(all_steps, p.splits), 1);
      int splits = ceil_div(all_steps, steps);
      first_depth = end - splits * steps * step;
      jobs *= splits;
    } else {
      int split = p.paired ? 0 : cluster_rank();
      steps = p.split_steps + (split < p.longer_splits);
      first_depth = (split * p.split_steps + min(split, p.longer_splits)) * step;
    }
  }

  DEVICE Job job(uint32_t index) const {
    uint32_t split = Product::kAddsToC ? index / (row_tiles * col_tiles) : 0;
    index -= split * row_tiles * col_tiles;
    uint32_t top = 0;
    if (row_tiles > p.band) top = index / (p.band * col_tiles) * p.band;
    uint32_t height = min(p.band, row_tiles - int(top));
    index -= top * col_tiles;
    int row_tile = ((top + index % height) << p.paired) + (blockIdx.x & p.paired);
    return {row_tile * p.tile_rows, int(index / height) * T::kCols, first_depth + int(split) * steps * Product::kStepDepth, int(split)};
  }
};

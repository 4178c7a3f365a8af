// A warp's 16 rows of a tall chain, which lie in registers as wgmma takes and gives them, and their way to and from memory.
#pragma once

#include "ampere.cuh"
#include "chain_rows.cuh"

constexpr int kWarpRows = 16, kWarpBoxBytes = kWarpRows * 128, kPanelPairs = kPanelCols / 4;

// A thread has pairs of neighbouring values. Pair i is values 2i and 2i + 1 of a product's sums, and lies in the thread's row i % 2.
DEVICE int pair_col(int i) { return i / 2 * kVector + threadIdx.x % 4 * 2; }

// Rows pass through boxes of 16×64 in shared memory that are the warp's own. In global memory a lane has a vector of every fourth row.
template <int Panels>
struct WarpRows {
  static constexpr int kDown = 32 / kPanelUnits, kEach = kWarpRows / kDown;

  int first, count;

  static DEVICE int lane_row() { return threadIdx.x % 32 / kPanelUnits; }
  static DEVICE int lane_unit() { return threadIdx.x % kPanelUnits; }

  // The lane's address for ldmatrix and stmatrix, which move the four pairs from i on.
  static DEVICE uint32_t pairs_at(uint32_t box, int i) { return box + swizzled(threadIdx.x % 16, threadIdx.x % 32 / 16) ^ i % kPanelPairs * 8; }

  // Starts copying the rows to neighbouring boxes, with zeros past their end.
  DEVICE void fetch(uint32_t boxes, const Columns& matrix) const {
    const int col = lane_unit() * kVector;
    _Pragma("unroll 1") for (int row = lane_row(); row < count; row += kDown) {
      const bf16* from = matrix.at(first + row, col);
      UNROLL for (int panel = 0; panel < Panels; panel++) {
        const int bytes = min(max(matrix.count - col - panel * kPanelCols, 0), kVector) * sizeof(bf16);
        copy_vector_async(boxes + panel * kWarpBoxBytes + swizzled(row, lane_unit()), from + panel * kPanelCols, bytes);
      }
    }
    commit_copies();
  }

  // Stores pair(i) for each i, from a column of the matrix on. A panel's pairs are made while the one before passes through the box.
  template <class Pair>
  DEVICE void store(uint32_t box, const Columns& matrix, int first_col, Pair pair) const {
    const int cols = matrix.count - first_col, col = lane_unit() * kVector;
    bf16* to[kEach];
    UNROLL for (int n = 0; n < kEach; n++) to[n] = matrix.at(first + lane_row() + n * kDown, first_col + col);
    uint32_t pairs[kPanelPairs];
    auto make = [&](int panel) {
      UNROLL for (int i = 0; i < kPanelPairs; i++) pairs[i] = pair(panel * kPanelPairs + i);
    };
    make(0);
    UNROLL for (int panel = 0; panel < Panels; panel++) {
      const bool stages = panel == 0 || panel * kPanelCols < cols;
      __syncwarp();
      UNROLL for (int i = 0; i < kPanelPairs; i += 4) {
        if (stages) store_matrices(__cvta_shared_to_generic(pairs_at(box, i)), pairs[i], pairs[i + 1], pairs[i + 2], pairs[i + 3]);
      }
      __syncwarp();
      uint4 bits[kEach];
      UNROLL for (int n = 0; n < kEach; n++) bits[n] = load_shared((box + swizzled(lane_row(), lane_unit()) ^ n % 2 * kDown * 16) + n * kDown * 128);
      if (panel + 1 < Panels) make(panel + 1);
      UNROLL for (int n = 0; n < kEach; n++) {
        store_if(lane_row() + n * kDown < count & panel * kPanelCols + col + kVector <= cols, to[n] + panel * kPanelCols, bits[n]);
      }
    }
    // If the rows end inside a vector, that is still in the box.
    if (const int row = threadIdx.x % 32, unit = matrix.count / kVector; cols < Panels * kPanelCols && row < count) {
      store_part(matrix.at(first + row, unit * kVector), load_shared(box + swizzled(row, unit % kPanelUnits)), cols % kVector);
    }
  }
};

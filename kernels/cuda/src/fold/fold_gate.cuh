// An STU's gated norm and the product that reads it. The row [u, x, u ∘ norm(x)] is made on its way through the registers.
// The steps of x come first and yield the norm's sums. Then each step of u is followed by that of u ∘ norm(x).
// B has one ring. The rows, which take far longer to arrive, have another, where the residual follows them.
#pragma once

#include "fold_rows.cuh"

using T = Single<kFoldRows, 256>;
using Sums = float[T::kCols / 2];
constexpr int kTerms = 256;  // of the norm, which travel with the steps that need them and take these places in turn

DEVICE void bulk_load(void* to, const void* from, int bytes, Barrier& done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes), "r"(shared_address(&done))
               : "memory");
}

DEVICE float2 silu(float2 pair, int, int) { return {Silu(0.5f * pair.x).value(), Silu(0.5f * pair.y).value()}; }

// The norm of a panel of x, times u. The panel's terms start at that place.
template <class P, class Memory>
DEVICE P gated(P x, const P& u, const RowNorm& norm, const Memory& memory, int terms) {
  x.update([&](float2 pair, int slice, int i) { return norm.apply(pair, i, memory.weight + terms + x.col(slice, i), memory.bias + terms + x.col(slice, i)); });
  x.multiply_by(u);
  x.pin();
  return x;
}

// A Form has the rings, says where a block's tile lies and which steps it makes, and multiplies.
template <class Form>
struct GateProduct {
  using Memory = typename Form::Memory;
  static constexpr int kPanels = Form::kPanels, kDepth = kPanels * kPanelCols;

  // Neighbouring pairs take the same rows, which then meet in the L2 cache.
  template <class Visit>
  static DEVICE void for_tiles(const MatMulParams& p, uint32_t rows, Visit visit) {
    constexpr uint32_t kRows = kFoldRows << !Form::kSideBySide, kCols = T::kCols << Form::kSideBySide;
    uint32_t col_tiles = (p.cols + kCols - 1) / kCols, tiles = (rows + kRows - 1) / kRows * col_tiles;
    _Pragma("unroll 1") for (uint32_t tile = cluster_index(); tile < tiles; tile += cluster_count()) {
      int row_tile = tile / col_tiles, col = tile % col_tiles * kCols;
      Form::kSideBySide ? visit(row_tile * kRows, row_tile * kRows, col + cluster_rank() * T::kCols) : visit(top_row(row_tile), loaded_row(row_tile, rows), col);
    }
  }

  // Visits the steps that this block makes.
  template <class Visit>
  static DEVICE void for_steps(int width, Visit visit) {
    int start = Form::kSideBySide ? cluster_rank() * kDepth : 0, stride = kDepth << Form::kSideBySide;
    _Pragma("unroll 1") for (int first = start; first < width; first += stride) visit(kX, first);
    _Pragma("unroll 1") for (int first = start; first < width; first += stride) visit(kU, first), visit(kGated, first);
  }

  static DEVICE void load_weights(const FoldParams& p, Memory& memory, int rows) {
    typename Form::WeightRing ring{memory};
    for_tiles(p.product, rows, [&](int, int, int col) {
      OperandLoader<kMajorK, T::kCols> b(p.product.b, col, T::kCols, p.product.cols, ring.kShared, false);
      for_steps(p.width, [&](Part part, int first) {
        UNROLL for (int twins = 0; twins <= Form::kSideBySide; twins++) {
          ring.fill(b.bytes(), [&](uint8_t* stage, Barrier& done) { b.load(stage, done, part * p.width + (first ^ twins * kDepth)); });
        }
      });
    });
    ring.drain();
  }

  static DEVICE void load_rows(const FoldParams& p, Memory& memory, int rows) {
    typename Form::RowRing ring{memory};
    int place = 0;
    for_tiles(p.product, rows, [&](int, int row, int col) {
      for_steps(p.width, [&](Part part, int first) {
        constexpr int kTermBytes = kDepth * sizeof(float);
        int terms = part != kGated ? 0 : p.bias ? 2 : 1;
        ring.fill(kPanels * kPanelBytes + terms * kTermBytes, [&](uint8_t* stage, Barrier& done) {
          UNROLL for (int i = 0; i < kPanels; i++) tma_load(stage + i * kPanelBytes, part == kU ? p.gate : p.x, done, first + i * kPanelCols, row);
          if (terms > 0) bulk_load(memory.weight + place, p.weight + first, kTermBytes, done);
          if (terms > 1) bulk_load(memory.bias + place, p.bias + first, kTermBytes, done);
        });
        if (part == kGated) place = (place + kDepth) % kTerms;
      });
      _Pragma("unroll 1") for (int first = col; p.product.has_residual && first < col + T::kCols; first += kDepth) {
        int panels = min(max(p.product.cols - first + kPanelCols - 1, 0) / kPanelCols, kPanels);
        ring.fill(panels * kPanelBytes, [&](uint8_t* stage, Barrier& done) {
          for (int i = 0; i < panels; i++) tma_load(stage + i * kPanelBytes, p.residual, done, first + i * kPanelCols, row);
        });
      }
    });
  }

  static DEVICE void produce(const FoldParams& p, Memory& memory, int rows, int warp) {
    if (warp == 0) load_weights(p, memory, rows);
    if (warp == 1) load_rows(p, memory, rows);
  }

  static DEVICE void add_residual(typename Form::RowRing& ring, Sums& sums) {
    UNROLL for (int first = 0; first < T::kCols; first += kDepth) {
      int stage = ring.take();
      UNROLL for (int panel = 0; panel < kPanels; panel++) {
        Panel<> residual;
        residual.load(ring.memory.slots[stage + panel], Panel<Form::kCodes>::row(threadIdx.x % 16));
        float* to = sums + (first + panel * kPanelCols) / 2;
        UNROLL for (int i = 0; i < 16; i++) to[2 * i] += residual.get(i / 4, i % 4).x, to[2 * i + 1] += residual.get(i / 4, i % 4).y;
      }
      pin(sums);
      ring.template release<true>(stage);
    }
  }

  static DEVICE void consume(const FoldParams& p, Memory& memory, int rows, int warp) {
    static_assert(kTerms == T::kConsumers);
    if (!p.bias) memory.bias[threadIdx.x] = 0, sync_threads(1, T::kConsumers);
    Epilogue<T> epilogue = epilogue_of<T, Form::kCodes>(p, memory, rows, warp);
    Form form{p, memory, warp};
    for_tiles(p.product, rows, [&](int row, int, int col) {
      epilogue.row = row + warp * kChunkRows, epilogue.col = col;
      T::Sums sums = {};
      form.multiply(epilogue, sums[0]);
      epilogue.add_bias(sums);
      if (p.product.has_residual) add_residual(form.rows, sums[0]);
      epilogue.store_as_is(sums, p.product.c_map, p.product.c);
    });
    form.end();
  }
};

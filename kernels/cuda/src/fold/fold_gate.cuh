// An STU's gated norm and the product that reads it. The row [u, x, u ∘ norm(x)] is made on its way through the registers.
// The steps of x come first and yield the norm's sums. Then each step of u is followed by that of u ∘ norm(x).
// The rows, which take long to arrive, have one ring. B has another, where the residual follows it and so does not hold up the next tile's rows.
#pragma once

#include "fold_moments.cuh"

using T = Single<kFoldRows, 256>;
using Sums = float[T::kCols / 2];
constexpr int kTerms = 256;  // of the norm, which travel with the steps that need them and take these places in turn

DEVICE void bulk_load(void* to, const void* from, int bytes, Barrier& done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes), "r"(shared_address(&done))
               : "memory");
}

DEVICE void silu(Panel<>& panel) {
  UNROLL for (int i = 0; i < 16; i++) {
    uint32_t &pair = panel.pairs[i / 4][i % 4], halves = multiply_pairs(pair, kHalves);
    pair = pack_bf16(Silu(low_bf16(halves)).value(), Silu(high_bf16(halves)).value());
  }
  panel.pin();
}

// Codes are coarse enough for this to work on pairs.
DEVICE void silu(Panel<true>& panel) {
  UNROLL for (int i = 0; i < 16; i++) {
    uint32_t &pair = panel.pairs[i / 4][i % 4], halves = multiply_pairs(pair, kHalves), tanhs;
    asm("tanh.approx.bf16x2 %0, %1;" : "=r"(tanhs) : "r"(halves));
    pair = fma_pairs(halves, tanhs, halves);
  }
  panel.pin();
}

// The norm of a panel of x, times u. The panel's terms start at that place.
template <class P, class Memory>
DEVICE P gated(P x, const P& u, const RowNorm& norm, const Memory& memory, int terms) {
  norm.apply(x, memory.weight + terms, memory.bias + terms);
  x.multiply_by(u);
  x.pin();
  return x;
}

// A Form has the rings, says where a block's tile lies and which steps it makes, and multiplies.
template <class Form>
struct GateProduct {
  using Memory = typename Form::Memory;
  static constexpr int kPanels = Form::kPanels, kDepth = kPanels * kPanelCols;
  static constexpr uint32_t kRows = kFoldRows << !Form::kSideBySide, kCols = T::kCols << Form::kSideBySide;  // of a pair's tile

  static DEVICE uint32_t col_tiles(const MatMulParams& p) { return (p.cols + kCols - 1) / kCols; }
  static DEVICE uint32_t tiles(const MatMulParams& p, uint32_t rows) { return (rows + kRows - 1) / kRows * col_tiles(p); }

  // Neighbouring pairs take the same rows, which then meet in the L2 cache.
  template <class Visit>
  static DEVICE void for_tiles(const MatMulParams& p, uint32_t rows, Visit visit) {
    uint32_t across = col_tiles(p), count = tiles(p, rows);
    _Pragma("unroll 1") for (uint32_t tile = cluster_index(); tile < count; tile += cluster_count()) {
      int row_tile = tile / across, col = tile % across * kCols;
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
    for_tiles(p.product, rows, [&](int, int row, int col) {
      OperandLoader<kMajorK, T::kCols> b(p.product.b, col, T::kCols, p.product.cols, ring.kShared, false);
      for_steps(p.width, [&](Part part, int first) {
        UNROLL for (int twins = 0; twins <= Form::kSideBySide; twins++) {
          ring.fill(b.bytes(), [&](uint8_t* stage, Barrier& done) { b.load(stage, done, part * p.width + (first ^ twins * kDepth)); });
        }
      });
      _Pragma("unroll 1") for (int first = col; p.product.has_residual && first < col + T::kCols; first += 2 * kPanelCols) {
        int panels = min(max(p.product.cols - first + kPanelCols - 1, 0) / kPanelCols, 2);
        ring.fill(panels * kPanelBytes, [&](uint8_t* stage, Barrier& done) {
          for (int i = 0; i < panels; i++) tma_load_box(stage + i * kPanelBytes, p.residual, done, first + i * kPanelCols, row, false, cache_policy(true));
        });
      }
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
    });
  }

  static DEVICE void produce(const FoldParams& p, Memory& memory, int rows, int warp) {
    stagger(tiles(p.product, rows), product_cycles(T::kCols, 3 * p.width));  // FP8 tiles too take longer than that
    if (warp == 0) load_weights(p, memory, rows);
    if (warp == 1) load_rows(p, memory, rows);
  }

  // Rounds the sums, adds the residual, and stores them.
  static DEVICE void store(const FoldParams& p, typename Form::WeightRing& ring, Epilogue<T>& epilogue, const Sums& sums) {
    bool is_whole = epilogue.is_whole();
    UNROLL for (int first = 0; first < T::kCols; first += 2 * kPanelCols) {
      Panel<> panels[2];
      UNROLL for (int i = 0; i < 32; i++) panels[i / 16].pairs[i / 4 % 4][i % 4] = pack_bf16(sums[first / 2 + 2 * i], sums[first / 2 + 2 * i + 1]);
      if (p.product.has_residual) {
        int stage = ring.take();
        UNROLL for (int panel = 0; panel < 2; panel++) {
          Panel<> residual;
          residual.load(ring.memory.slots[stage + panel], Panel<Form::kCodes>::row(threadIdx.x % 16));
          panels[panel].add(residual);
        }
        ring.template release<true>(stage);
      }
      if (is_whole) {
        store_two_panels<2>(epilogue, panels[0].pairs[0], first);
      } else if (epilogue.row < epilogue.live_rows) {
        await_store_reads<0>();
        UNROLL for (int i = 0; i < 2; i++) {
          uint8_t* buffer = epilogue.fill(epilogue.acquire(), panels[i].pairs[0]);
          epilogue.template send<bf16>(buffer, p.product.c_map, p.product.c, epilogue.row, epilogue.col + first + i * kPanelCols);
        }
      }
    }
    // Panel::store takes the buffers one at a time. An empty commit makes it wait for both.
    if (elect_one()) commit_stores();
    __syncwarp();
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
      store(p, form.weights, epilogue, sums[0]);
    });
    form.end();
  }
};

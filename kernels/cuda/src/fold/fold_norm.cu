// Path: hopper
// A norm and the product that reads it. A warpgroup normalises its rows once, in registers, and keeps them there
// as bf16 or as FP8 codes while all the weights stream past.
#include "fold_codes.cuh"

template <int Panels>
struct Bf16Rows {
  using T = Single<kFoldRows, 128>;
  static constexpr int kPanels = Panels, kSteps = Panels, kSlots = 11, kSpan = 1;
  static constexpr bool kCodes = false;

  Panel<> panels[Panels];

  DEVICE void set(const Panel<>* normed, int last) { panels[last] = normed[last], panels[last].pin(); }

  // Calls issued(step) while each step runs.
  template <class Ring, class Issued>
  DEVICE void multiply(Ring& ring, Turns& turns, const Epilogue<T>& epilogue, T::Sums& all, Issued issued) {
    auto& sums = all[0];
    epilogue.start(all, epilogue.p.bias);
    turns.await();
    int previous = 0;
    pin(sums);
    UNROLL for (int step = 0; step < kSteps; step++) {
      int stage = ring.take();
      panels[step].multiply(sums, ring.operand(stage));
      wgmma_wait<1>();
      if (step > 0) ring.template release<false>(previous);
      previous = stage;
      issued(step);
    }
    wgmma_wait();
    pin(sums);
    ring.template release<false>(previous);
  }
};

// Codes in blocks of 1 × 128, for weights in blocks of 128 × 128.
template <int Panels>
struct Fp8Rows {
  using T = Single<kFoldRows, 256>;
  static constexpr int kPanels = Panels, kSteps = Panels / 2, kSlots = 10, kSpan = 2;
  static constexpr bool kCodes = true;

  Codes codes[kSteps];

  // Call as each panel is done.
  DEVICE void set(const Panel<true>* normed, int last) {
    if (last % 2 == 1) codes[last / 2].set_scales(Codes::largest(normed + last - 1)), codes[last / 2].encode(normed + last - 1);
  }

  template <class Ring, class Issued>
  DEVICE void multiply(Ring& ring, Turns& turns, const Epilogue<T>& epilogue, T::Sums& all, Issued issued) {
    auto& sums = all[0];
    Units units;
    UNROLL for (int step = 0; step < kSteps; step++) {
      Units::Factors factors = units.change(codes[step], epilogue.p, epilogue.col, step);
      if (step > 0) rescale(sums, factors);
      int stage = ring.take();
      if (step == 0) turns.await();
      codes[step].multiply(sums, ring.operand(stage), step > 0);
      issued(step);
      wgmma_wait();
      pin(sums);
      ring.template release<false>(stage);
    }
    rescale(sums, units.latest);
    epilogue.add_bias(all);
  }
};

// A pair's even share of the tiles, row after row. Rows that two pairs share are normalised by both.
struct Share {
  int row_tile, col_tile, col_tiles, left;

  DEVICE Share(const MatMulParams& p, uint32_t rows, uint32_t tile_cols) : col_tiles((p.cols + tile_cols - 1) / tile_cols) {
    uint32_t tiles = (rows + 2 * kFoldRows - 1) / (2 * kFoldRows) * col_tiles, pairs = cluster_count(), pair = cluster_index();
    uint32_t first = tiles / pairs * pair + min(pair, tiles % pairs);
    row_tile = first / col_tiles, col_tile = first % col_tiles, left = tiles / pairs + (pair < tiles % pairs);
  }

  DEVICE void next_rows() { row_tile++, col_tile = 0; }
  // Reports whether the same rows have another tile.
  DEVICE bool next_cols() { return --left > 0 && ++col_tile < col_tiles; }
};

template <class Rows>
struct NormProduct {
  using T = typename Rows::T;
  // A stage is a step of B, or as many panels of x or of the gate as fit.
  static constexpr int kSpan = Rows::kSpan;
  using Memory = FoldMemory<Rows::kSlots, Rows::kSlots, 2, 512>;
  using Ring = FoldRing<Memory, 0, Rows::kSlots, kSpan>;

  static DEVICE void produce(const FoldParams& p, Memory& memory, int rows, int warp) {
    if (warp > 0) return;
    Ring ring{memory};
    for (Share share(p.product, rows, T::kCols); share.left > 0; share.next_rows()) {
      int row = loaded_row(share.row_tile, rows);
      _Pragma("unroll 1") for (int i = 0; i < Rows::kPanels << p.has_gate; i += kSpan) {
        const TensorMap& map = i < Rows::kPanels ? p.x : p.gate;
        ring.fill(kSpan * kPanelBytes, [&](uint8_t* stage, Barrier& done) {
          UNROLL for (int j = 0; j < kSpan; j++) tma_load(stage + j * kPanelBytes, map, done, (i % Rows::kPanels + j) * kPanelCols, row);
        });
      }
      do {
        OperandLoader<kMajorK, T::kCols> b(p.product.b, share.col_tile * T::kCols, T::kCols, p.product.cols, true, false);
        _Pragma("unroll 1") for (int step = 0; step < Rows::kSteps; step++) {
          ring.fill(b.bytes(), [&](uint8_t* stage, Barrier& done) { b.load(stage, done, step * kPanelCols << Rows::kCodes); });
        }
      } while (share.next_cols());
    }
    ring.drain();
  }

  static DEVICE void normalise(const FoldParams& p, Ring& ring, Rows& a) {
    Panel<Rows::kCodes> x[Rows::kPanels];
    RowNorm norm;
    int stage;
    UNROLL for (int i = 0; i < Rows::kPanels; i++) {
      if (i % kSpan == 0) stage = ring.take();
      x[i].load(ring.memory.slots[stage + i % kSpan]);
      if (i == 0) norm.start(p, x[0]);
      norm.add(x[i]);
      if ((i + 1) % kSpan == 0) ring.template release<true>(stage);
    }
    norm.finish(p);
    // The branches keep the compiler to one panel at a time. It would otherwise widen many at once, and spill.
    UNROLL for (int panel = 0; panel < Rows::kPanels; panel++) {
      if (panel % kSpan == 0) stage = p.has_gate ? ring.take() : -1;
      x[panel].pin();
      x[panel].update([&](float2 pair, int slice, int i) {
        int col = panel * kPanelCols + x[panel].col(slice, i);
        return norm.apply(pair, i, ring.memory.weight + col, ring.memory.bias + col);
      });
      x[panel].pin();
      if (stage >= 0) {
        Panel<Rows::kCodes> gate;
        gate.load(ring.memory.slots[stage + panel % kSpan]);
        x[panel].multiply_by(gate);
        if ((panel + 1) % kSpan == 0) ring.template release<true>(stage);
      }
      if (!Rows::kCodes || panel * kPanelCols < p.width) a.set(x, panel);  // always, but the codes too must be made now
    }
  }

  static DEVICE void consume(const FoldParams& p, Memory& memory, int rows, int warp) {
    Ring ring{memory};
    load_terms(p, memory);
    Epilogue<T> epilogue = epilogue_of<T, Rows::kCodes>(p, memory, rows, warp);
    Turns turns;
    for (Share share(p.product, rows, T::kCols); share.left > 0; share.next_rows()) {
      epilogue.row = top_row(share.row_tile) + warp * kChunkRows;
      Rows a{};
      normalise(p, ring, a);
      if constexpr (!Rows::kCodes) {
        if (p.keeps_normed && share.col_tile == 0) UNROLL for (int i = 0; i < Rows::kPanels; i++) a.panels[i].store(epilogue, p.normed, i * kPanelCols);
      }
      _Pragma("unroll 1") do {
        typename T::Sums sums;
        epilogue.col = share.col_tile * T::kCols;
        // Each warpgroup starts a tile halfway after the other, so that one multiplies while the other stores.
        a.multiply(ring, turns, epilogue, sums, [&](int step) {
          if (step != Rows::kSteps / 2) return;
          turns.pass();
          if (!Rows::kCodes && epilogue.prefetches()) epilogue.fetch_residual();
        });
        epilogue.store_bf16(sums);
      } while (share.next_cols());
    }
    turns.end();
  }
};

FOLD_KERNEL(fold_norm_320, NormProduct<Bf16Rows<5>>)
FOLD_KERNEL(fold_norm_384, NormProduct<Bf16Rows<6>>)
FOLD_KERNEL(fold_norm_448, NormProduct<Bf16Rows<7>>)
FOLD_KERNEL(fold_norm_512, NormProduct<Bf16Rows<8>>)
FOLD_KERNEL(fold_norm_fp8_384, NormProduct<Fp8Rows<6>>)
FOLD_KERNEL(fold_norm_fp8_512, NormProduct<Fp8Rows<8>>)

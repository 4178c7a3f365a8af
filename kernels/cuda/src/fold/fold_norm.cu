// Path: hopper
// A norm and the product that reads it. A warpgroup normalises its rows once, in registers, and keeps them there
// as bf16 or as FP8 codes while all the weights stream past.
#include "fold_codes.cuh"

template <int Panels>
struct Bf16Rows {
  using T = Single<kFoldRows, 128>;
  static constexpr int kPanels = Panels, kSteps = Panels, kSpan = 1;
  using Memory = FoldMemory<11, 11, 2, 512>;
  static constexpr bool kCodes = false;

  Panel<> panels[Panels];

  DEVICE void set(const Panel<>* normed, int last) { panels[last] = normed[last], panels[last].pin(); }

  // Calls issued(step) while each step runs.
  template <class Ring, class Issued>
  DEVICE void multiply(Ring& ring, Turns& turns, const Epilogue<T>& epilogue, T::Sums& all, Issued issued) {
    auto& sums = all[0];
    if (epilogue.p.bias && epilogue.is_whole()) {
      epilogue.template for_columns<true>(all, epilogue.p.bias, [](float& sum, float bias, int) { sum = bias; });
    } else {
      epilogue.start(all, epilogue.p.bias);
    }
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
  static constexpr int kPanels = Panels, kSteps = Panels / 2, kSpan = 2;
  using Memory = FoldMemory<10, 10, 4, 512, bf16>;
  static constexpr bool kCodes = true;

  Codes codes[kSteps];

  // Call as each panel is done.
  DEVICE void set(const Panel<true>* normed, int last) {
    if (last % 2 == 1) codes[last / 2].set_scales(Codes::largest(normed + last - 1)), codes[last / 2].encode(normed + last - 1);
  }

  // One half of the columns is rescaled while the other is multiplied.
  template <class Ring, class Issued>
  DEVICE void multiply(Ring& ring, Turns& turns, const Epilogue<T>& epilogue, T::Sums& all, Issued issued) {
    auto& halves = reinterpret_cast<float (&)[2][T::kCols / 4]>(all);
    Units units;
    Units::Factors factors;
    int previous = 0;
    UNROLL for (int step = 0; step < kSteps; step++) {
      int stage = ring.take();
      if (step == 0) turns.await();
      UNROLL for (int half = 0; half < 2; half++) {
        if (step > 0) {
          wgmma_wait<1>();
          pin(halves[half]);
          if (half == 1) ring.template release<false>(previous);
          UNROLL for (int i = 0; i < T::kCols / 4; i++) halves[half][i] *= factors.of[2 * half + i / 2 % 2];
        }
        codes[step].multiply(halves[half], ring.operand(stage + half), step > 0);
      }
      previous = stage;
      issued(step);
      if (step == 0) units.change(codes[0], epilogue.p, epilogue.col, 0);
      if (step + 1 < kSteps) factors = units.change(codes[step + 1], epilogue.p, epilogue.col, step + 1), pin(factors.of);
    }
    wgmma_wait();
    pin(all[0]);
    ring.template release<false>(previous);
    finish(epilogue, all, units);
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
  using Memory = typename Rows::Memory;
  static_assert(Memory::kBuffers * kPanelCols == T::kCols, "the residual lands in the buffers");
  using Ring = FoldRing<Memory, 0, Memory::kSlots, kSpan>;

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
    TensorSums<Rows::kCodes> sums;
    int stage;
    UNROLL for (int i = 0; i < Rows::kPanels; i++) {
      if (i % kSpan == 0) stage = ring.take();
      x[i].load(ring.memory.slots[stage + i % kSpan]);
      sums.add(x[i]);
      if ((i + 1) % kSpan == 0) ring.template release<true>(stage);
    }
    RowNorm norm = sums.norm(p);
    // The branches keep the compiler to one panel at a time. It would otherwise widen many at once, and spill.
    UNROLL for (int panel = 0; panel < Rows::kPanels; panel++) {
      if (panel % kSpan == 0) stage = p.has_gate ? ring.take() : -1;
      x[panel].pin();
      norm.apply(x[panel], ring.memory.weight + panel * kPanelCols, ring.memory.bias + panel * kPanelCols);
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
    Turns turns(warp);
    bool is_plain = !p.product.silu && !p.product.has_residual;
    for (Share share(p.product, rows, T::kCols); share.left > 0; share.next_rows()) {
      epilogue.row = top_row(share.row_tile) + warp * kChunkRows;
      Rows a{};
      normalise(p, ring, a);
      if constexpr (!Rows::kCodes) {
        if (p.keeps_normed && share.col_tile == 0) {
          await_store_reads<0>();
          UNROLL for (int i = 0; i < Rows::kPanels; i++) a.panels[i].store(epilogue, p.normed, i * kPanelCols);
        }
      }
      _Pragma("unroll 1") do {
        typename T::Sums sums;
        epilogue.col = share.col_tile * T::kCols;
        // Each warpgroup starts a tile during the other's last step, so that one multiplies while the other stores.
        a.multiply(ring, turns, epilogue, sums, [&](int step) {
          if (step == Rows::kSteps / 2 && epilogue.prefetches()) epilogue.fetch_residual();
          if (step == Rows::kSteps - 1) turns.pass();
        });
        if (is_plain && epilogue.is_whole()) {
          UNROLL for (int first = 0; first < T::kCols; first += 2 * kPanelCols) store_two_panels<Memory::kBuffers>(epilogue, sums[0] + first / 2, first);
        } else {
          if (is_plain) await_store_reads<0>();  // the two ways of storing count the buffers differently
          epilogue.store_bf16(sums);
          if (is_plain) await_store_reads<0>();
        }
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

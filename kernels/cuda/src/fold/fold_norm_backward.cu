// Path: hopper
// The gradient of a norm's result, as a product, and the norm's gradients from it. The pair's blocks lie side by side and
// share the loads of A. Each holds half of the rows' columns, and its warps trade the rows' sums with their twins.
#include "fold_gradients.cuh"

// Over one block's columns of a row, of x and of the normalised values' gradient g.
struct alignas(16) RowSums {
  float x, x_squared, g, g_times_x;
};

// What a warp receives from its twin.
using Letter = RowSums[kChunkRows];

template <int Cols>
struct NormGradient {
  using T = Single<kFoldRows, Cols>;
  using Sums = float[Cols / 2];
  static constexpr int kPanels = Cols / kPanelCols;

  // A stage is a panel of A with its step of B, or a panel of x with that of the residual.
  struct Memory : FoldMemory<12, 12, 1, 512> {
    Letter letters[kFoldWarps][2];
  };
  using Ring = FoldRing<Memory, 0, 12, 3>;

  template <class Visit>
  static DEVICE void for_rows(int rows, Visit visit) {
    _Pragma("unroll 1") for (int row = cluster_index() * kFoldRows; row < rows; row += cluster_count() * kFoldRows) visit(row);
  }

  static DEVICE void produce(const FoldBackwardParams& params, Memory& memory, int rows, int warp) {
    if (warp > 0) return;
    const FoldParams& p = params.fold;
    stagger((rows + kFoldRows - 1) / kFoldRows, product_cycles(T::kCols, p.product.depth));
    Ring ring{memory};
    int col = cluster_rank() * T::kCols;
    for_rows(rows, [&](int row) {
      OperandLoader<kMajorK, kFoldRows> a(p.product.a, row, kFoldRows, p.product.rows, true, true);
      OperandLoader<kMajorMN, T::kCols> b(p.product.b, col, T::kCols, p.width, false, false);
      _Pragma("unroll 1") for (int depth = 0; depth < p.product.depth; depth += kPanelCols) {
        ring.fill(a.bytes() + b.bytes(), [&](uint8_t* stage, Barrier& done) { a.load(stage, done, depth), b.load(stage + kPanelBytes, done, depth); });
      }
      _Pragma("unroll 1") for (int first = col; first < col + T::kCols; first += kPanelCols) {
        int panels = first < p.width ? 1 + p.product.has_residual : 0;
        ring.fill(panels * kPanelBytes, [&](uint8_t* stage, Barrier& done) {
          if (panels > 0) tma_load(stage, p.x, done, first, row);
          if (panels > 1) tma_load(stage + kPanelBytes, p.residual, done, first, row);
        });
      }
    });
    ring.drain();
  }

  static DEVICE void multiply(const FoldParams& p, Ring& ring, Sums& sums, int group) {
    int depth = 0, previous = 0;
    pin(sums);
    _Pragma("unroll 1") do {
      int stage = ring.take();
      auto a = ring.operand(stage).plus_bytes(group * kSlabBytes), b = ring.operand(stage + 1);
      wgmma_begin();
      UNROLL for (int k = 0; k < 4; k++) wgmma<kMajorK, kMajorMN>(sums, a.template step<kMajorK>(k), b.template step<kMajorMN>(k), true);
      wgmma_commit();
      wgmma_wait<1>();
      if (depth > 0) ring.template release<false>(previous);
      previous = stage;
    } while ((depth += kPanelCols) < p.product.depth);
    wgmma_wait();
    pin(sums);
    ring.template release<false>(previous);
  }

  // Sends the twin the sums of the thread's two rows, and waits for its own.
  // Twins take turns to send and receive, so a letter has been read before the second after it is sent.
  static DEVICE void trade(Letter& letter, Barrier& landed, int parity, const RowSums (&sums)[2]) {
    int lane = threadIdx.x % 32, twin = cluster_rank() ^ 1;
    if (elect_one()) landed.arrive_expecting(sizeof(Letter));
    UNROLL for (int half = 0; half < 2; half++) {
      float values[] = {sums[half].x, sums[half].x_squared, sums[half].g, sums[half].g_times_x};
      if (lane % 4 == 0) store_in_block(address_in_block(letter + lane / 4 + 8 * half, twin), values, address_in_block(&landed, twin));
    }
    landed.wait(parity);
  }

  static DEVICE void consume(const FoldBackwardParams& params, Memory& memory, int rows, int warp) {
    const FoldParams& p = params.fold;
    Ring ring{memory};
    load_terms(p, memory);
    Epilogue<T> epilogue = epilogue_of<T, false>(p, memory, rows, warp);
    int col = cluster_rank() * T::kCols;
    uint32_t tiles = 0;
    ColumnSums column_sums[kPanels];
    auto weights = [&](int panel, int slice, int i) { return *reinterpret_cast<float2*>(memory.weight + col + panel * kPanelCols + Panel<>::col(slice, i)); };
    for_rows(rows, [&](int row) {
      epilogue.row = row + warp * kChunkRows;
      Sums sums = {};
      multiply(p, ring, sums, warp / 4);
      if (has_dead_rows(epilogue)) {
        UNROLL for (int i = 0; i < T::kCols / 2; i++) sums[i] = is_live(epilogue, i / 2 % 2) ? sums[i] : 0;
        pin(sums);  // or every tile would take these selections
      }

      TensorSums<> moments;
      float g[2] = {}, g_times_x[2] = {};
      int stages[kPanels];
      UNROLL for (int panel = 0; panel < kPanels; panel++) {
        stages[panel] = ring.take();
        if (col + panel * kPanelCols >= p.width) continue;
        clear_dead_rows(memory.slots[stages[panel]] + warp * kBufferBytes, epilogue);
        Panel<> x;
        x.load(memory.slots[stages[panel]]);
        moments.add(x);
        UNROLL for (int i = 0; i < 32; i++) {
          float2 xs = x.get(i / 8, i / 2 % 4), weight = weights(panel, i / 8, i / 2 % 4);
          float gradient = sums[32 * panel + i] * (i % 2 ? weight.y : weight.x);
          g[i / 2 % 2] += gradient, g_times_x[i / 2 % 2] = fmaf(gradient, i % 2 ? xs.y : xs.x, g_times_x[i / 2 % 2]);
        }
      }
      RowSums own[2];
      UNROLL for (int half = 0; half < 2; half++) {
        float x = moments.values(half) + moments.values(half + 2), x_squared = moments.squares(half) + moments.squares(half + 2);
        own[half] = {x, x_squared, row_sum(g[half]), row_sum(g_times_x[half])};
      }
      Letter& letter = memory.letters[warp][tiles % 2];
      trade(letter, memory.landed[warp][tiles % 2], tiles / 2 % 2, own);
      tiles++;
      RowNorm norm;
      float mean[2], along[2], share = __fdividef(1, p.width);
      UNROLL for (int half = 0; half < 2; half++) {
        RowSums other = letter[threadIdx.x % 32 / 4 + 8 * half];
        norm.set_from_sums(p, half, double(own[half].x) + other.x, double(own[half].x_squared) + other.x_squared);
        if (!is_live(epilogue, half)) norm.set(half, 0, 0);
        float total = own[half].g + other.g;
        mean[half] = p.centred ? total * share : 0;
        along[half] = fmaf(-norm.mean[half], total, own[half].g_times_x + other.g_times_x) * norm.inverse[half] * share;
      }

      UNROLL for (int panel = 0; panel < kPanels; panel++) {
        if (col + panel * kPanelCols >= p.width) {
          ring.template release<false>(stages[panel]);
          continue;
        }
        Panel<> x, d_x = {};
        x.load(memory.slots[stages[panel]]);
        if (p.product.has_residual) d_x.load(memory.slots[stages[panel] + 1]);
        ring.template release<true>(stages[panel]);
        UNROLL for (int slice = 0; slice < 4; slice++) {
          float terms[8];
          UNROLL for (int i = 0; i < 4; i++) {
            float2 xs = x.get(slice, i), residuals = d_x.get(slice, i), weight = weights(panel, slice, i);
            auto gradient = [&](int j, float value, float residual, float w) {
              float unit = norm.unit(value, i % 2), d_y = sums[32 * panel + 8 * slice + 2 * i + j];
              add_terms(terms, i, j, d_y, unit);
              return fmaf(fmaf(d_y, w, -fmaf(unit, along[i % 2], mean[i % 2])), norm.inverse[i % 2], residual);
            };
            d_x.pairs[slice][i] = pack_bf16(gradient(0, xs.x, residuals.x, weight.x), gradient(1, xs.y, residuals.y, weight.y));
          }
          column_sums[panel].add(terms, slice);
        }
        d_x.store(epilogue, p.product.c_map, col + panel * kPanelCols);
      }
    });
    UNROLL for (int panel = 0; panel < kPanels; panel++) {
      if (col + panel * kPanelCols < p.width) column_sums[panel].add_to(params, cluster_index() * kFoldWarps + warp, col + panel * kPanelCols);
    }
  }
};

#define NORM_GRADIENT_KERNEL(width) \
  KERNEL(kFoldThreads, 1) fold_norm_backward_##width(const __grid_constant__ FoldBackwardParams p) { fold<NormGradient<width / 2>>(p, p.fold); }

NORM_GRADIENT_KERNEL(384)
NORM_GRADIENT_KERNEL(512)

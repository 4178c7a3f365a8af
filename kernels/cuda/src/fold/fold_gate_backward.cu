// Path: hopper
// The gradient of an STU's row [u, x, u ∘ norm(x)], as a product, and the gated norm's gradients from it. A warpgroup keeps its rows
// of A in registers, and makes the thirds a panel at a time. A first walk along the row yields the gate's gradient and the row's sums,
// and a second x's gradient. The gradient of the normalised values waits for that in working memory.
#include "fold_gradients.cuh"

using T = Single<kFoldRows, kPanelCols>;
constexpr int kWidest = 512, kPanelSums = kPanelCols / 2;

// One ring has the panels of A and then B. The other has the panels of x and the gate.
using GateMemory = FoldMemory<12, 8, 1, kWidest>;
using WeightRing = FoldRing<GateMemory, 0, 8>;
using RowRing = FoldRing<GateMemory, 8, 12>;

// Where a thread keeps something for each slice of a row, in the block's part of some working memory.
template <class Value>
DEVICE Value* kept(const FoldParams& p, Value* all, int first, int slice, uint32_t thread = threadIdx.x) {
  return all + size_t((blockIdx.x * p.width + first) / 16 + slice) * T::kConsumers + thread;
}

// One warp's rows, with so many panels of A.
template <int Panels>
struct GateRows {
  const FoldBackwardParams& params;
  const FoldParams& p;
  WeightRing& weights;
  RowRing& rows;
  Epilogue<T>& epilogue;
  Turns& turns;
  Panel<> a[Panels];
  RowNorm norm;
  float mean[2] = {}, along[2] = {};  // of the normalised values' gradient, and of its product with them

  template <class Ring>
  DEVICE void load(Ring& ring, Panel<>& panel) const {
    int stage = ring.take();
    load_live(panel, ring.memory.slots[stage], epilogue);
    ring.template release<true>(stage);
  }

  // A comes halfway through x, so that the rest of x arrives meanwhile.
  DEVICE void start() {
    auto sum_panels = [&](int begin, int end) {
      _Pragma("unroll 1") for (int first = begin; first < end; first += kPanelCols) {
        Panel<> x;
        load(rows, x);
        if (first == 0) norm.start(p, x);
        norm.add(x);
      }
    };
    int halfway = min(p.width, kWidest / 2);
    sum_panels(0, halfway);
    UNROLL for (auto& panel : a) load(weights, panel);
    sum_panels(halfway, p.width);
    norm.finish(p);
    UNROLL for (int half = 0; half < 2; half++) norm.inverse[half] = is_live(epilogue, half) ? norm.inverse[half] : 0;
  }

  // Multiplies by one or two panels of B, of which a stage holds two panels' depth or one. Halfway, the other warpgroup may start.
  template <int N, class Work>
  DEVICE void multiply(float (&sums)[N], Work halfway) {
    constexpr int kDepth = 2 * kPanelSums / N, kSteps = Panels / kDepth;
    int previous = 0;
    turns.await();
    pin(sums);
    UNROLL for (int step = 0; step < kSteps; step++) {
      int stage = weights.take();
      wgmma_begin();
      UNROLL for (int k = 0; k < 4 * kDepth; k++) {
        wgmma<kMajorMN>(sums, a[step * kDepth + k / 4].pairs[k % 4], weights.operand(stage).template step<kMajorMN>(k), step + k > 0);
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (step > 0) weights.release<false>(previous);
      previous = stage;
      if (step == min(3, kSteps - 1)) turns.pass(), halfway();
    }
    wgmma_wait();
    pin(sums);
    weights.release<false>(previous);
  }

  // Takes the gradients of a panel of the last third and of u. Leaves the gate's in the epilogue's buffer.
  DEVICE void pass_gate(const float (&sums)[2 * kPanelSums], int first, const uint8_t* x, const uint8_t* gate) {
    uint8_t* buffer = epilogue.acquire();
    UNROLL for (int slice = 0; slice < 4; slice++) {
      if (first + 16 * slice >= p.width) break;  // never, but this keeps the compiler to one slice at a time, which fits the registers
      int place = epilogue.matrix_row ^ 32 * slice;
      uint32_t xs[4], gates[4], d_units[4];
      load_matrices(xs, x + threadIdx.x / 32 * kBufferBytes + place), load_matrices(gates, gate + threadIdx.x / 32 * kBufferBytes + place);
      float terms[8];
      UNROLL for (int i = 0; i < 4; i++) {
        int col = first + Panel<>::col(slice, i), half = i % 2;
        if (!is_live(epilogue, half)) xs[i] = gates[i] = 0;
        float2 weight = *reinterpret_cast<float2*>(rows.memory.weight + col), bias = *reinterpret_cast<float2*>(rows.memory.bias + col);
        float d_gate[2], d_unit[2];
        UNROLL for (int j = 0; j < 2; j++) {
          float d_gated = sums[8 * slice + 2 * i + j], d_u = sums[kPanelSums + 8 * slice + 2 * i + j], w = j ? weight.y : weight.x;
          Silu u(0.5f * (j ? high_bf16(gates[i]) : low_bf16(gates[i])));
          float unit = norm.unit(j ? high_bf16(xs[i]) : low_bf16(xs[i]), half), d_y = d_gated * u.value();
          add_terms(terms, i, j, d_y, unit);
          d_unit[j] = d_y * w, d_gate[j] = u.twice_gradient(0.5f * fmaf(d_gated, fmaf(unit, w, j ? bias.y : bias.x), d_u));
          mean[half] += d_unit[j], along[half] += d_unit[j] * unit;
        }
        gates[i] = pack_bf16(d_gate[0], d_gate[1]), d_units[i] = pack_bf16(d_unit[0], d_unit[1]);
      }
      store_matrices(buffer + place, gates[0], gates[1], gates[2], gates[3]);
      __stcg(kept(p, params.waiting, first, slice), make_uint4(d_units[0], d_units[1], d_units[2], d_units[3]));
      atomicAdd(kept(p, params.column_sums, first, slice), sum_columns(terms));  // only so as not to wait for a load
    }
  }

  DEVICE void first_walk() {
    int x_stage = -1, gate_stage = -1;
    // A fence waits for the stores to working memory, so a panel is finished during the next one's product.
    auto finish = [&](int first) {
      rows.release<true>(x_stage), rows.release<true>(gate_stage);
      send_chunk(epilogue, epilogue.buffers, p.normed, first);
    };
    _Pragma("unroll 1") for (int first = 0; first < p.width; first += kPanelCols) {
      float sums[2 * kPanelSums];
      multiply(sums, [&] {
        if (first > 0) finish(first - kPanelCols);
      });
      x_stage = rows.take(), gate_stage = rows.take();
      pass_gate(sums, first, rows.memory.slots[x_stage], rows.memory.slots[gate_stage]);
    }
    finish(p.width - kPanelCols);
    UNROLL for (int half = 0; half < 2; half++) mean[half] = p.centred ? row_mean(p, mean[half]) : 0, along[half] = row_mean(p, along[half]);
  }

  // It goes backwards, since what was written last is the likeliest to be in the L2 cache.
  DEVICE void second_walk() {
    _Pragma("unroll 1") for (int first = p.width - kPanelCols; first >= 0; first -= kPanelCols) {
      float sums[kPanelSums];
      Panel<> x, d_unit;
      UNROLL for (int slice = 0; slice < 4; slice++) *reinterpret_cast<uint4*>(d_unit.pairs[slice]) = __ldcg(kept(p, params.waiting, first, slice));
      multiply(sums, [] {});
      load(rows, x);
      x.update([&](float2 xs, int slice, int i) {
        auto d_x = [&](float value, float gradient, float direct) {
          return fmaf(gradient - fmaf(norm.unit(value, i % 2), along[i % 2], mean[i % 2]), norm.inverse[i % 2], direct);
        };
        float2 gradients = d_unit.get(slice, i);
        return float2{d_x(xs.x, gradients.x, sums[8 * slice + 2 * i]), d_x(xs.y, gradients.y, sums[8 * slice + 2 * i + 1])};
      });
      x.store(epilogue, p.product.c_map, first);
    }
  }
};

template <int Panels>
struct GateGradient {
  using Memory = GateMemory;

  template <class Visit>
  static DEVICE void for_row_tiles(int rows, Visit visit) {
    _Pragma("unroll 1") for (int tile = cluster_index(); tile * 2 * kFoldRows < rows; tile += cluster_count()) visit(tile);
  }

  static DEVICE void produce(const FoldBackwardParams& params, Memory& memory, int rows, int warp) {
    const FoldParams& p = params.fold;
    auto load_panel = [&](auto& ring, const TensorMap& map, int tile, int first, bool last_use) {
      ring.fill(kPanelBytes, [&](uint8_t* stage, Barrier& done) {
        tma_load_box(stage, map, done, first, loaded_row(tile, rows), false, cache_policy(last_use));
      });
    };
    if (warp == 0) {
      WeightRing ring{memory};
      int half = cluster_rank();  // of each stage, which this block loads for both
      auto load_weights = [&](int col, int first_depth, int stride) {
        _Pragma("unroll 1") for (int depth = first_depth; depth < Panels * kPanelCols; depth += stride) {
          ring.fill(kPanelBytes, [&](uint8_t* stage, Barrier& done) {
            tma_load_box(stage + half * kSlabBytes, p.product.b.whole, done, col, depth, true, cache_policy(false));
          });
        }
      };
      for_row_tiles(rows, [&](int tile) {
        _Pragma("unroll 1") for (int i = 0; i < Panels; i++) load_panel(ring, p.product.a.whole, tile, i * kPanelCols, true);
        _Pragma("unroll 1") for (int first = 0; first < p.width; first += kPanelCols) load_weights((half ? kU : kGated) * p.width + first, 0, kPanelCols);
        _Pragma("unroll 1") for (int first = p.width - kPanelCols; first >= 0; first -= kPanelCols) {
          load_weights(kX * p.width + first, half * kPanelCols, 2 * kPanelCols);
        }
      });
      ring.drain();
    } else if (warp == 1) {
      RowRing ring{memory};
      for_row_tiles(rows, [&](int tile) {
        _Pragma("unroll 1") for (int first = 0; first < p.width; first += kPanelCols) load_panel(ring, p.x, tile, first, false);
        _Pragma("unroll 1") for (int first = 0; first < p.width; first += kPanelCols) {
          load_panel(ring, p.x, tile, first, false), load_panel(ring, p.gate, tile, first, true);
        }
        _Pragma("unroll 1") for (int first = p.width - kPanelCols; first >= 0; first -= kPanelCols) load_panel(ring, p.x, tile, first, true);
      });
    }
  }

  static DEVICE void consume(const FoldBackwardParams& params, Memory& memory, int rows, int) {
    const FoldParams& p = params.fold;
    int warp = threadIdx.x / 32;
    WeightRing weights{memory};
    RowRing row_ring{memory};
    Turns turns;
    for (int first = 0; first < p.width; first += 16) __stcg(kept(p, params.column_sums, first, 0), 0.0f);
    load_terms(p, memory);
    Epilogue<T> epilogue = epilogue_of<T, false>(p, memory, rows, warp);
    for_row_tiles(rows, [&](int tile) {
      epilogue.row = top_row(tile) + warp * kChunkRows;
      GateRows<Panels> own{params, p, weights, row_ring, epilogue, turns};
      own.start(), own.first_walk(), own.second_walk();
    });
    turns.end();
    __threadfence();
    sync_threads(1, T::kConsumers);
    for (int slice = warp; slice < p.width / 16; slice += kFoldWarps) {
      float sum = 0;
      UNROLL for (int other = 0; other < kFoldWarps; other++) sum += __ldcg(kept(p, params.column_sums, 0, slice, 32 * other + threadIdx.x % 32));
      params.add_column_sum(blockIdx.x, 16 * slice, sum);
    }
  }
};

#define GATE_GRADIENT_KERNEL(depth) \
  KERNEL(kFoldThreads, 1) fold_gate_backward_##depth(const __grid_constant__ FoldBackwardParams p) { fold<GateGradient<depth / kPanelCols>>(p, p.fold); }

GATE_GRADIENT_KERNEL(384)
GATE_GRADIENT_KERNEL(512)

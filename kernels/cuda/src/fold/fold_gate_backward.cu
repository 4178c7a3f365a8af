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

// Where a thread keeps something for each Cols columns of a row, in the block's part of some working memory.
template <int Cols, class Value>
DEVICE Value* kept(const FoldParams& p, Value* all, int first, uint32_t thread = threadIdx.x) {
  return all + size_t(uint32_t(blockIdx.x * p.width + first) / Cols) * T::kConsumers + thread;
}

// Lets the L2 cache forget 128 bytes, which it would otherwise write to memory.
DEVICE void discard_line_if(bool discards, void* line) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n@p discard.global.L2 [%0], 128;\n}" ::"l"(line), "r"(int(discards)) : "memory");
}

// The warp's rows of a stage. Its buffer lies likewise in the panel after the last slot.
DEVICE uint8_t* chunk_of(int stage, const Epilogue<T>& epilogue) { return epilogue.buffers + (stage - GateMemory::kSlots) * kPanelBytes; }

DEVICE void add_next_panel(const FoldParams& p, RowRing& rows, const Epilogue<T>& epilogue, RunningSums& moments, bool is_first) {
  Panel<> x;
  int stage = rows.take();
  UNROLL for (int slice = 0; slice < 4; slice++) load_slice(x.pairs[slice], chunk_of(stage, epilogue), slice, epilogue);
  if (is_first) moments.start(p, x);
  moments.add(x);
  rows.release<true>(stage);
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
  RunningSums& moments;  // of these rows, and from the second walk on of the next
  Panel<> a[Panels];
  RowNorm norm;
  float mean[2] = {}, along[2] = {};  // the sums of the normalised values' gradient, and of its product with them

  DEVICE void start() {
    norm = moments.norm(p);
    UNROLL for (int half = 0; half < 2; half++) {
      if (!is_live(epilogue, half)) norm.set(half, 0, 0);
    }
    pin(norm.shift);  // or the means too would be kept
    UNROLL for (auto& panel : a) {
      int stage = weights.take();
      clear_dead_rows(chunk_of(stage, epilogue), epilogue);
      UNROLL for (int slice = 0; slice < 4; slice++) load_slice(panel.pairs[slice], chunk_of(stage, epilogue), slice, epilogue);
      weights.release<true>(stage);
    }
  }

  // Multiplies by one or two panels of B, of which a stage holds two panels' depth or one. Calls issued(step) while each step runs.
  template <int N, class Issued>
  DEVICE void multiply(float (&sums)[N], Issued issued) {
    constexpr int kDepth = 2 * kPanelSums / N, kSteps = Panels / kDepth;
    int previous = 0;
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
      issued(step);
    }
    wgmma_wait();
    pin(sums);
    weights.release<false>(previous);
  }

  // Takes the gradients of a panel of the last third and of u. Leaves the gate's in the epilogue's buffer.
  DEVICE void pass_gate(const float (&sums)[2 * kPanelSums], int first, uint8_t* x, uint8_t* gate) {
    clear_dead_rows(x, epilogue), clear_dead_rows(gate, epilogue);
    uint8_t* buffer = epilogue.acquire();
    uint4* waiting = kept<16>(p, params.waiting, first);
    ColumnSums columns;
    UNROLL for (int slice = 0; slice < 4; slice++) {
      if (first + 16 * slice >= p.width) break;  // never, but this keeps the compiler to one slice at a time, which fits the registers
      int place = epilogue.matrix_row ^ 32 * slice;
      uint32_t xs[4], gates[4], d_units[4];
      load_slice(xs, x, slice, epilogue), load_slice(gates, gate, slice, epilogue);
      float terms[8];
      UNROLL for (int i = 0; i < 4; i++) {
        int col = first + Panel<>::col(slice, i), half = i % 2;
        uint32_t halves = multiply_pairs(gates[i], kHalves);
        float2 weight = *reinterpret_cast<float2*>(rows.memory.weight + col), bias = *reinterpret_cast<float2*>(rows.memory.bias + col);
        float d_gate[2], d_unit[2];
        UNROLL for (int j = 0; j < 2; j++) {
          float d_gated = sums[8 * slice + 2 * i + j], d_u = sums[kPanelSums + 8 * slice + 2 * i + j], w = j ? weight.y : weight.x;
          Silu u(j ? high_bf16(halves) : low_bf16(halves));
          float unit = norm.unit(j ? high_bf16(xs[i]) : low_bf16(xs[i]), half), d_y = d_gated * u.value();
          add_terms(terms, i, j, d_y, unit);
          d_unit[j] = d_y * w, d_gate[j] = u.twice_gradient(fmaf(d_gated, fmaf(unit, w, j ? bias.y : bias.x), d_u));
          mean[half] += d_unit[j], along[half] += d_unit[j] * unit;
        }
        gates[i] = multiply_pairs(pack_bf16(d_gate[0], d_gate[1]), kHalves), d_units[i] = pack_bf16(d_unit[0], d_unit[1]);
      }
      store_matrices(buffer + place, gates[0], gates[1], gates[2], gates[3]);
      __stcg(waiting + slice * T::kConsumers, make_uint4(d_units[0], d_units[1], d_units[2], d_units[3]));
      columns.add(terms, slice);
    }
    // It is atomic only so as not to wait for a load.
    atomicAdd(kept<kPanelCols>(p, params.column_sums, first), make_float4(columns.of[0], columns.of[1], columns.of[2], columns.of[3]));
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
      turns.await();
      multiply(sums, [&](int step) {
        if (step < Panels - 1) return;
        turns.pass();  // the other warpgroup may start
        if (first > 0) finish(first - kPanelCols);
      });
      x_stage = rows.take(), gate_stage = rows.take();
      pass_gate(sums, first, chunk_of(x_stage, epilogue), chunk_of(gate_stage, epilogue));
    }
    finish(p.width - kPanelCols);
  }

  // It goes backwards, since what was written last is the likeliest to be in the L2 cache.
  // The products have room beside them for all the rest, and for the sums of the next rows.
  DEVICE void second_walk(bool has_next) {
    float slope[2], offset[2];  // of the line in x that the norm takes off a row's gradient
    UNROLL for (int half = 0; half < 2; half++) {
      float of_unit = row_mean(p, along[half]);
      slope[half] = of_unit * norm.inverse[half], offset[half] = fmaf(of_unit, norm.shift[half], p.centred ? row_mean(p, mean[half]) : 0);
    }
    pin(slope), pin(offset);
    moments = {};
    _Pragma("unroll 1") for (int first = p.width - kPanelCols; first >= 0; first -= kPanelCols) {
      float sums[kPanelSums], through_norm[kPanelSums];
      Panel<> d_unit;
      uint4* waiting = kept<16>(p, params.waiting, first);
      UNROLL for (int slice = 0; slice < 4; slice++) *reinterpret_cast<uint4*>(d_unit.pairs[slice]) = __ldcg(waiting + slice * T::kConsumers);
      int stage;
      multiply(sums, [&](int step) {
        if (step == 0 && has_next) add_next_panel(p, rows, epilogue, moments, first == p.width - kPanelCols);
        if (step != Panels / 2 - 2) return;
        stage = rows.take();
        UNROLL for (int slice = 0; slice < 4; slice++) {
          uint32_t xs[4];
          load_slice(xs, chunk_of(stage, epilogue), slice, epilogue);
          UNROLL for (int i = 0; i < 8; i++) {
            float2 gradients = d_unit.get(slice, i / 2);
            float x = i % 2 ? high_bf16(xs[i / 2]) : low_bf16(xs[i / 2]);
            through_norm[8 * slice + i] = (i % 2 ? gradients.y : gradients.x) - fmaf(x, slope[i / 2 % 2], offset[i / 2 % 2]);
          }
        }
        pin(through_norm);
      });
      UNROLL for (int i = 0; i < kPanelSums; i++) sums[i] = fmaf(through_norm[i], norm.inverse[i / 2 % 2], sums[i]);
      uint8_t* buffer = epilogue.fill(epilogue.acquire(), sums);
      rows.release<true>(stage);
      send_chunk(epilogue, buffer, p.product.c_map, first);
      int lane = threadIdx.x % 32;
      discard_line_if(lane % 8 < 4, waiting - lane % 8 + lane % 4 * T::kConsumers);  // eight lanes share a line of each slice
    }
  }
};

template <int Panels>
struct GateGradient {
  using Memory = GateMemory;

  static DEVICE bool exists(int tile, int rows) { return tile * 2 * kFoldRows < rows; }

  template <class Visit>
  static DEVICE void for_row_tiles(int rows, Visit visit) {
    _Pragma("unroll 1") for (int tile = cluster_index(); exists(tile, rows); tile += cluster_count()) visit(tile);
  }

  static DEVICE void produce(const FoldBackwardParams& params, Memory& memory, int rows, int warp) {
    const FoldParams& p = params.fold;
    auto load_panel = [&](auto& ring, const TensorMap& map, int tile, int first, bool streamed) {
      ring.fill(kPanelBytes, [&](uint8_t* stage, Barrier& done) {
        tma_load_box(stage, map, done, first, loaded_row(tile, rows), false, cache_policy(streamed));
      });
    };
    stagger((rows + 2 * kFoldRows - 1) / (2 * kFoldRows), product_cycles(3 * p.width, Panels * kPanelCols) * 3 / 2);  // a tile takes twice its products' time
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
      if (!exists(cluster_index(), rows)) return;
      _Pragma("unroll 1") for (int first = 0; first < p.width; first += kPanelCols) load_panel(ring, p.x, cluster_index(), first, false);
      for_row_tiles(rows, [&](int tile) {
        _Pragma("unroll 1") for (int first = 0; first < p.width; first += kPanelCols) {
          load_panel(ring, p.x, tile, first, false), load_panel(ring, p.gate, tile, first, true);
        }
        _Pragma("unroll 1") for (int first = p.width - kPanelCols; first >= 0; first -= kPanelCols) {
          // The L2 cache has no room to keep the next rows until their first walk.
          if (int next = tile + cluster_count(); exists(next, rows)) load_panel(ring, p.x, next, first, true);
          load_panel(ring, p.x, tile, first, true);
        }
      });
    }
  }

  static DEVICE void consume(const FoldBackwardParams& params, Memory& memory, int rows, int warp) {
    const FoldParams& p = params.fold;
    WeightRing weights{memory};
    RowRing row_ring{memory};
    Turns turns(warp);
    for (int first = 0; first < p.width; first += kPanelCols) __stcg(kept<kPanelCols>(p, params.column_sums, first), float4{});
    load_terms(p, memory);
    Epilogue<T> epilogue = epilogue_of<T, false>(p, memory, rows, warp);
    RunningSums moments;
    _Pragma("unroll 1") for (int first = 0; first < p.width && exists(cluster_index(), rows); first += kPanelCols) {
      add_next_panel(p, row_ring, epilogue, moments, first == 0);
    }
    for_row_tiles(rows, [&](int tile) {
      epilogue.row = top_row(tile) + warp * kChunkRows;
      GateRows<Panels> own{params, p, weights, row_ring, epilogue, turns, moments};
      own.start(), own.first_walk(), own.second_walk(exists(tile + cluster_count(), rows));
    });
    turns.end();
    __threadfence();
    sync_threads(1, T::kConsumers);
    static_assert(kWidest <= kFoldWarps * kPanelCols);
    if (int first = warp * kPanelCols; first < p.width) {
      ColumnSums sums;
      UNROLL for (int other = 0; other < kFoldWarps; other++) {
        float4 part = __ldcg(kept<kPanelCols>(p, params.column_sums, first, 32 * other + threadIdx.x % 32));
        sums.of[0] += part.x, sums.of[1] += part.y, sums.of[2] += part.z, sums.of[3] += part.w;
      }
      sums.add_to(params, blockIdx.x, first);
    }
  }
};

#define GATE_GRADIENT_KERNEL(depth) \
  KERNEL(kFoldThreads, 1) fold_gate_backward_##depth(const __grid_constant__ FoldBackwardParams p) { fold<GateGradient<depth / kPanelCols>>(p, p.fold); }

GATE_GRADIENT_KERNEL(384)
GATE_GRADIENT_KERNEL(512)

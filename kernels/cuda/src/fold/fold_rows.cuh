// A warp's 16 rows in registers, as wgmma takes its A, and their norm.
#pragma once

#include "fold_ring.cuh"

// Stops the compiler from keeping the values that it has widened so far, and from moving a wgmma's operand across its begin or wait.
DEVICE void pin_words(uint32_t (&words)[4][4]) {
  UNROLL for (int i = 0; i < 16; i++) asm volatile("" : "+r"(words[i / 4][i % 4])::"memory");
}

// Stores a panel's worth of the warp's rows, after a fence. Nothing reads them soon, so they leave the L2 cache first.
template <class T>
DEVICE void send_chunk(const Epilogue<T>& epilogue, const uint8_t* buffer, const TensorMap& map, int first_col) {
  __syncwarp();
  if (!elect_one()) return;
  if (epilogue.row < epilogue.live_rows) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%2, %3}], [%1], %4;" ::"l"(&map),
                 "r"(shared_address(buffer)), "r"(first_col), "r"(epilogue.row), "l"(cache_policy(true))
                 : "memory");
  }
  commit_stores();
}

// 64 columns, in pairs. Of each slice of 16, a thread has two pairs of its upper row (0 and 2) and of the row 8 below (1 and 3).
// They lie as a bf16 product wants them or, if the panel will become FP8 codes, side by side.
template <bool ForCodes = false>
struct Panel {
  uint32_t pairs[4][4];

  static DEVICE int col(int slice, int i) { return 16 * slice + (ForCodes ? threadIdx.x % 4 * 4 + i / 2 * 2 : threadIdx.x % 4 * 2 + i / 2 * 8); }

  // Which of the warp's rows takes a place of wgmma's. Pairs side by side are read free of bank conflicts if the even rows come first.
  static DEVICE int row(int place) { return ForCodes ? place & 8 | place % 4 * 2 | place / 4 % 2 : place; }

  DEVICE void load(const uint8_t* panel, int matrix_row = threadIdx.x % 16) {
    int lane = threadIdx.x % 32;
    auto unit = [&](int y, int index) { return panel + (threadIdx.x / 32 * kChunkRows + y) * kStepBytes + (index ^ y % 8) * 16; };
    UNROLL for (int slice = 0; slice < 4; slice++) {
      if constexpr (ForCodes) {
        UNROLL for (int half = 0; half < 2; half++) {
          uint2 both = *reinterpret_cast<const uint2*>(unit(row(lane / 4) + 8 * half, 2 * slice + lane % 4 / 2) + lane % 2 * 8);
          pairs[slice][half] = both.x, pairs[slice][half + 2] = both.y;
        }
      } else {
        load_matrices(pairs[slice], unit(matrix_row, 2 * slice + lane / 16));
      }
    }
  }

  DEVICE float2 get(int slice, int i) const { return {low_bf16(pairs[slice][i]), high_bf16(pairs[slice][i])}; }

  // Replaces each pair with change(pair, slice, i).
  template <class Change>
  DEVICE void update(Change change) {
    UNROLL for (int slice = 0; slice < 4; slice++) {
      UNROLL for (int i = 0; i < 4; i++) {
        float2 pair = change(get(slice, i), slice, i);
        pairs[slice][i] = pack_bf16(pair.x, pair.y);
      }
    }
  }

  DEVICE void multiply_by(const Panel& other) {
    UNROLL for (int i = 0; i < 16; i++) asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pairs[i / 4][i % 4]) : "r"(other.pairs[i / 4][i % 4]));
  }

  DEVICE void pin() { pin_words(pairs); }

  // Issues sums += this·Bᵀ.
  template <int N>
  DEVICE void multiply(float (&sums)[N], Descriptor<kStepBytes> operand) const {
    wgmma_begin();
    UNROLL for (int slice = 0; slice < 4; slice++) wgmma<kMajorK>(sums, pairs[slice], operand.step<kMajorK>(slice), true);
    wgmma_commit();
  }

  template <class T>
  DEVICE void store(Epilogue<T>& epilogue, const TensorMap& map, int first_col) const {
    uint8_t* buffer = epilogue.fill(epilogue.acquire(), pairs[0]);
    fence_async_proxy();
    send_chunk(epilogue, buffer, map, first_col);
  }
};

// The sum over a row of something that its four threads hold in parts.
DEVICE float row_sum(float part) {
  part += __shfl_xor_sync(kAllLanes, part, 1);
  return part + __shfl_xor_sync(kAllLanes, part, 2);
}

DEVICE float row_mean(const FoldParams& p, float part) { return __fdividef(row_sum(part), p.width); }

// The norm of a thread's two rows, from one pass. The sums are of distances from the row's first value, so that a large mean costs no precision.
struct RowNorm {
  float centre[2] = {}, sum[2] = {}, squares[2] = {}, inverse[2];

  template <class P>
  DEVICE void start(const FoldParams& p, const P& first) {
    UNROLL for (int half = 0; half < 2; half++) centre[half] = __shfl_sync(kAllLanes, p.centred ? first.get(0, half).x : 0, 0, 4);
  }

  template <class P>
  DEVICE void add(const P& panel) {
    UNROLL for (int i = 0; i < 16; i++) {
      // Widened as in Panel::get, the values would be kept for that, and spill.
      uint32_t pair = panel.pairs[i / 4][i % 4];
      float x = __uint_as_float(__byte_perm(pair, 0, 0x1044)) - centre[i % 2], y = __uint_as_float(__byte_perm(pair, 0, 0x3244)) - centre[i % 2];
      sum[i % 2] += x + y, squares[i % 2] = fmaf(x, x, fmaf(y, y, squares[i % 2]));
    }
    pin(sum), pin(squares);
  }

  // Takes the means of a row's distances and of their squares. Returns how far the centre moves.
  DEVICE float set(const FoldParams& p, int half, float mean, float mean_square) {
    float shift = p.centred ? mean : 0;
    centre[half] += shift, inverse[half] = rsqrtf(fmaxf(fmaf(-shift, shift, mean_square), 0) + p.eps);
    return shift;
  }

  DEVICE void finish(const FoldParams& p) {
    UNROLL for (int half = 0; half < 2; half++) set(p, half, row_mean(p, sum[half]), row_mean(p, squares[half]));
  }

  DEVICE float unit(float value, int half) const { return (value - centre[half]) * inverse[half]; }

  // The learned terms are those of the pair's columns.
  DEVICE float2 apply(float2 pair, int i, const float* weight, const float* bias) const {
    float2 w = *reinterpret_cast<const float2*>(weight), b = *reinterpret_cast<const float2*>(bias);
    return {fmaf(unit(pair.x, i % 2), w.x, b.x), fmaf(unit(pair.y, i % 2), w.y, b.y)};
  }
};

// Gives the consumers all of the norm's terms, with 1 and 0 for those that it lacks.
template <class Memory>
DEVICE void load_terms(const FoldParams& p, Memory& memory) {
  for (int col = threadIdx.x; col < p.width; col += 32 * kFoldWarps) {
    memory.weight[col] = p.weight ? p.weight[col] : 1, memory.bias[col] = p.bias ? p.bias[col] : 0;
  }
  sync_threads(1, 32 * kFoldWarps);
}

// The epilogue of a warp whose rows lie as in such a panel.
template <class T, bool ForCodes, class Memory>
DEVICE Epilogue<T> epilogue_of(const FoldParams& p, Memory& memory, int rows, int warp) {
  Epilogue<T> epilogue{p.product, memory.buffers[warp], memory.landed[warp][0], rows};
  epilogue.matrix_row = epilogue.offset(Panel<ForCodes>::row(threadIdx.x % 16), threadIdx.x % 32 / 16);
  return epilogue;
}

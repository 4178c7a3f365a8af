// A warp's 16 rows in registers, as wgmma takes its A, and their way to memory.
#pragma once

#include <type_traits>

#include "fold_ring.cuh"

DEVICE uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

DEVICE uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

constexpr uint32_t kOnes = 0x3F803F80, kHalves = 0x3F003F00;  // as pairs

// Stops the compiler from keeping the values that it has widened so far, and from moving a wgmma's operand across its begin or wait.
DEVICE void pin_words(uint32_t (&words)[4][4]) {
  UNROLL for (int i = 0; i < 16; i++) asm volatile("" : "+r"(words[i / 4][i % 4])::"memory");
}

// Nothing reads a chunk soon, so it leaves the L2 cache first.
DEVICE void stream_chunk(const TensorMap& map, const uint8_t* buffer, int col, int row) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%2, %3}], [%1], %4;" ::"l"(&map), "r"(shared_address(buffer)),
               "r"(col), "r"(row), "l"(cache_policy(true))
               : "memory");
}

// Stores a panel's worth of the warp's rows, after a fence.
template <class T>
DEVICE void send_chunk(const Epilogue<T>& epilogue, const uint8_t* buffer, const TensorMap& map, int first_col) {
  __syncwarp();
  if (elect_one()) {
    if (epilogue.row < epilogue.live_rows) stream_chunk(map, buffer, first_col, epilogue.row);
    commit_stores();
  }
  __syncwarp();
}

// Stores two panels that lie wholly inside C, from sums or from pairs. A fence and a commit take long, so they serve both.
// The warp has Buffers, and these are the first two or the second. Epilogue::acquire must not follow without a wait for all of them.
template <int Buffers, class T, class Value>
DEVICE void store_two_panels(const Epilogue<T>& epilogue, const Value* values, int first) {
  constexpr int kPanelValues = std::is_same_v<Value, float> ? 32 : 16;
  uint8_t* buffers = epilogue.buffers + first / kPanelCols % Buffers * kBufferBytes;
  await_store_reads<Buffers / 2 - 1>();
  __syncwarp();
  UNROLL for (int i = 0; i < 2; i++) epilogue.fill(buffers + i * kBufferBytes, values + i * kPanelValues);
  fence_async_proxy();
  __syncwarp();
  if (elect_one()) {
    if (epilogue.row < epilogue.live_rows) {
      UNROLL for (int i = 0; i < 2; i++) stream_chunk(epilogue.p.c_map, buffers + i * kBufferBytes, epilogue.col + first + i * kPanelCols, epilogue.row);
    }
    commit_stores();
  }
  __syncwarp();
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

  DEVICE void add(const Panel& other) {
    UNROLL for (int i = 0; i < 16; i++) pairs[i / 4][i % 4] = fma_pairs(pairs[i / 4][i % 4], kOnes, other.pairs[i / 4][i % 4]);
  }

  DEVICE void multiply_by(const Panel& other) {
    UNROLL for (int i = 0; i < 16; i++) pairs[i / 4][i % 4] = multiply_pairs(pairs[i / 4][i % 4], other.pairs[i / 4][i % 4]);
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

// The epilogue of a warp whose rows lie as in such a panel.
template <class T, bool ForCodes, class Memory>
DEVICE Epilogue<T> epilogue_of(const FoldParams& p, Memory& memory, int rows, int warp) {
  Epilogue<T> epilogue{p.product, memory.buffers[warp], memory.landed[warp][0], rows};
  epilogue.matrix_row = epilogue.offset(Panel<ForCodes>::row(threadIdx.x % 16), threadIdx.x % 32 / 16);
  return epilogue;
}

// Takes a warp's sums to C. They pass through the warp's own buffers in chunks of 16 rows by at most
// 128 bytes, which the copy engine stores while the warp goes on, so warps never wait for each other.
#pragma once

#include "bulk.cuh"
#include "matmul_plan.cuh"

constexpr int kChunkRows = 16, kBufferBytes = kChunkRows * 128;

template <class T>
struct Epilogue {
  using Sums = typename T::Sums;
  static constexpr int kChunkCols = T::kCols < 64 ? T::kCols : 64;
  static constexpr int kChunksAcross = (T::kCols + kChunkCols - 1) / kChunkCols;
  static constexpr int kChunkRowBytes = kChunkCols * sizeof(bf16);

  const MatMulParams& p;
  uint8_t* buffers;
  Barrier& residual_landed;
  int live_rows;
  int row, col;  // of the warp's first sum
  int next_buffer = 0, residual_parity = 0;
  int matrix_row = offset(lane() % 16, lane() / 16);  // this lane's, for the first 16 columns of a chunk
  uint32_t held[T::kCols / 4] = {};                   // the previous tile's output
  int held_row = INT32_MAX, held_col = 0;

  static DEVICE int lane() { return threadIdx.x % 32; }

  // Where a chunk starts in the tile. The last one overlaps its neighbour if the width calls for that.
  static DEVICE constexpr int chunk_start(int chunk, int cols = kChunkCols) {
    return (chunk + 1) * cols > T::kCols ? T::kCols - cols : chunk * cols;
  }

  DEVICE bool is_whole() const { return col + T::kCols <= p.cols; }

  // Calls update(sum, value) on each sum, with its column's value in an aligned row.
  // A wide tile's second half comes after a branch, or its loads would need too many registers.
  template <bool Whole = false, class Update>
  DEVICE void for_columns(Sums& sums, const float* values, Update update) const {
    int first = col + lane() % 4 * 2, left = p.cols - first;
    UNROLL for (int j = 0; j < T::kCols / 8; j++) {
      if (!Whole && j == 128 / 8 && col + 128 >= p.cols) break;
      float2 pair = Whole || 8 * j < left ? *reinterpret_cast<const float2*>(values + first + 8 * j) : float2{};
      UNROLL for (int slab = 0; slab < T::kSlabs; slab++) {
        UNROLL for (int i = 0; i < 4; i++) update(sums[slab][4 * j + i], i % 2 ? pair.y : pair.x, i / 2);
      }
    }
  }

  DEVICE void prefetch_columns(const float* values) const {
    if (values && lane() < T::kCols / 8 && col + 8 * lane() < p.cols) prefetch_line(values + col + 8 * lane());
  }

  // A prefetch stops at the L2 cache. Copying a word of each sector to a `sink` of 32 brings them all the way.
  DEVICE void cache_columns(const float* values, float* sink) const {
    if (values && threadIdx.x < T::kCols / 8 && col + 8 * lane() < p.cols) copy_async(sink + lane(), values + col + 8 * lane());
  }

  // Sums start from the bias, whose loads then overlap the wait for the first stage.
  DEVICE void start(Sums& sums, const float* bias) const {
    UNROLL for (int slab = 0; slab < T::kSlabs; slab++) {
      UNROLL for (int i = 0; i < T::kCols / 2; i++) sums[slab][i] = 0;
    }
    if (bias) for_columns(sums, bias, [](float& sum, float value, int) { sum = value; });
  }

  DEVICE void add_bias(Sums& sums) const {
    if (p.bias) for_columns(sums, p.bias, [](float& sum, float bias, int) { sum += bias; });
  }

  // Whether fetch_residual must be called during a tile's products. Pre needs the buffers first.
  DEVICE bool prefetches() const { return p.has_residual && !p.pre; }

  DEVICE void store_bf16(Sums& sums) {
    if (!p.silu && !p.has_residual) {  // apart, so that the commonest case runs straight through
      store_as_is(sums, p.c_map, p.c);
      return;
    }
    if (p.pre) {
      store_as_is(sums, p.pre_map, p.pre);
      if (p.has_residual) fetch_residual();
    }
    if (p.has_residual) {
      residual_landed.wait(residual_parity);
      residual_parity ^= 1;
    }
    for_chunks<bf16>(sums, [&](const float* chunk, int y, int x) {
      float values[kChunkCols / 2];
      UNROLL for (int i = 0; i < kChunkCols / 2; i++) values[i] = chunk[i];
      if (p.silu) {
        UNROLL for (int i = 0; i < kChunkCols / 2; i++) values[i] = Silu(0.5f * values[i]).value();
      }
      uint8_t* buffer = acquire();
      if (p.has_residual) add_residual(values, buffer);
      send<bf16>(fill(buffer, values), p.c_map, p.c, y, x);
    });
  }

  DEVICE bool can_hold(int steps) const { return !p.silu && !p.has_residual && steps >= kChunksAcross; }

  DEVICE void hold(Sums& sums) {
    UNROLL for (int i = 0; i < T::kCols / 4; i++) held[i] = pack_bf16(sums[0][2 * i], sums[0][2 * i + 1]);
    held_row = row, held_col = col;
  }

  // Shows the compiler that these registers were free during the epilogue.
  DEVICE void hold_nothing() {
    UNROLL for (int i = 0; i < T::kCols / 4; i++) held[i] = 0;
  }

  DEVICE void send_held(int chunk) {
    if (chunk >= kChunksAcross || held_row >= live_rows) return;
    uint8_t* buffer = acquire();
    UNROLL for (int i = 0; i < kChunksAcross; i++) {
      if (i == chunk) fill(buffer, held + chunk_start(i) / 4);
    }
    send<bf16>(buffer, p.c_map, p.c, held_row, held_col + chunk_start(chunk));
  }

  DEVICE void store_as_is(Sums& sums, const TensorMap& map, Matrix<void> matrix) {
    for_chunks<bf16>(sums, [&](float* values, int y, int x) { send<bf16>(fill(acquire(), values), map, matrix, y, x); });
  }

  template <bool Add>
  DEVICE void store_f32(Sums& sums) {
    static_assert(!Add || T::kCols * sizeof(float) % kChunkRowBytes == 0, "chunks that overlap would be added twice");
    for_chunks<float>(sums, [&](float* values, int y, int x) {
      uint8_t* buffer = acquire();
      UNROLL for (int i = 0; i < kChunkRowBytes / 16; i++) {
        uint8_t* to = buffer + offset(lane() / 4 + i % 2 * 8, i / 2 * 2 + lane() % 4 / 2) + lane() % 2 * 8;
        *reinterpret_cast<float2*>(to) = make_float2(values[2 * i], values[2 * i + 1]);
      }
      send<float, Add>(buffer, p.c_map, p.c, y, x);
    });
  }

  // Visits the chunks of the slabs in which the warp has live rows, with this thread's sums in each.
  template <class Value, class Visit>
  DEVICE void for_chunks(Sums& sums, Visit visit) const {
    constexpr int cols = kChunkRowBytes / sizeof(Value);
    UNROLL for (int slab = 0; slab < T::kSlabs; slab++) {
      if (row + slab * kSlab >= live_rows) break;
      UNROLL for (int chunk = 0; chunk * cols < T::kCols; chunk++) {
        int x = chunk_start(chunk, cols);
        visit(&sums[slab][x / 2], row + slab * kSlab, col + x);
      }
    }
  }

  // A unit of 16 bytes in a swizzled chunk.
  static DEVICE int offset(int y, int unit) { return y * kChunkRowBytes + (unit ^ y % 8 / (128 / kChunkRowBytes)) * 16; }

  DEVICE uint8_t* acquire() {
    await_store_reads<3>();
    if (p.buffers == 2) await_store_reads<1>();
    if (p.buffers == 1) await_store_reads<0>();
    __syncwarp();
    return buffers + (next_buffer++ & (p.buffers - 1)) * kBufferBytes;
  }

  // Puts each chunk of the residual in the buffer through which that chunk of C will leave.
  DEVICE void fetch_residual() {
    await_store_reads<0>();
    __syncwarp();
    next_buffer = 0;
    if (elect_one()) {
      residual_landed.arrive_expecting(T::kSlabs * kChunksAcross * kChunkRows * kChunkRowBytes);
      UNROLL for (int i = 0; i < T::kSlabs * kChunksAcross; i++) {
        tma_load(buffers + i * kBufferBytes, p.residual, residual_landed, col + chunk_start(i % kChunksAcross),
                 row + i / kChunksAcross * kSlab);
      }
    }
    __syncwarp();
  }

  DEVICE void add_residual(float* values, uint8_t* buffer) const {
    UNROLL for (int j = 0; j < kChunkCols / 16; j++) {
      uint32_t pairs[4];
      load_matrices(pairs, buffer + (matrix_row ^ 32 * j));
      UNROLL for (int i = 0; i < 4; i++) {
        values[8 * j + 2 * i] += low_bf16(pairs[i]);
        values[8 * j + 2 * i + 1] += high_bf16(pairs[i]);
      }
    }
  }

  DEVICE uint8_t* fill(uint8_t* buffer, const uint32_t* pairs) const {
    UNROLL for (int j = 0; j < kChunkCols / 16; j++) {
      store_matrices(buffer + (matrix_row ^ 32 * j), pairs[4 * j], pairs[4 * j + 1], pairs[4 * j + 2], pairs[4 * j + 3]);
    }
    return buffer;
  }

  DEVICE uint8_t* fill(uint8_t* buffer, const float* values) const {
    uint32_t pairs[kChunkCols / 4];
    UNROLL for (int i = 0; i < kChunkCols / 4; i++) pairs[i] = pack_bf16(values[2 * i], values[2 * i + 1]);
    return fill(buffer, pairs);
  }

  template <class Value, bool Add = false>
  DEVICE void send(uint8_t* buffer, const TensorMap& map, Matrix<void> matrix, int y, int x) const {
    constexpr int unit = 16 / sizeof(Value), cols = kChunkRowBytes / sizeof(Value);
    int whole_cols = p.cols & -unit;
    fence_async_proxy();
    __syncwarp();
    if (elect_one()) {
      if (x < whole_cols) Add ? tma_add(map, buffer, x, y) : tma_store(map, buffer, x, y);
      commit_stores();
    }
    // The copy engine would overwrite what follows a row that ends inside a unit.
    if (whole_cols != p.cols && uint32_t(whole_cols - x) < cols) {
      const Value* from = reinterpret_cast<Value*>(buffer + offset(lane(), (whole_cols - x) / unit));
      Value* to = static_cast<Value*>(matrix.data) + (y + lane()) * matrix.stride + whole_cols;
      int count = lane() < min(kChunkRows, live_rows - y) ? p.cols - whole_cols : 0;
      _Pragma("unroll 1") for (int i = 0; i < count; i++) {
        if constexpr (Add) {
          atomicAdd(to + i, from[i]);
        } else {
          to[i] = from[i];
        }
      }
    }
  }
};

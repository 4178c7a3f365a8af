// A chain's stages for a tile of 16 rows, made to end soon rather than to do much: a job lasts as long as one
// thread's path through it. So they have few branches, and what they need is put into registers beforehand.
#pragma once

#include "ampere.cuh"
#include "attention_layout.cuh"
#include "chain_rows.cuh"

constexpr int kTileRows = 16, kRelayWarps = kTileRows, kRelayThreads = 32 * kRelayWarps, kWarpCols = 16;

// Columns::at, for a matrix that is described in shared memory: the compiler cannot tell where such a one lies.
DEVICE bf16* global_at(const Columns& matrix, uint32_t row, uint32_t col) {
  bf16* place = matrix.at(row, col);
  __builtin_assume(__isGlobal(place));
  return place;
}

// Neighbouring bf16 values, moved in one access.
template <int Count>
struct alignas(Count * sizeof(bf16)) Values {
  uint32_t pairs[Count / 2];

  static DEVICE Values& at(bf16* place) { return *reinterpret_cast<Values*>(place); }
  DEVICE float operator[](int i) const { return i % 2 ? high_bf16(pairs[i / 2]) : low_bf16(pairs[i / 2]); }

  // Stores the first `count`, which may be any number.
  DEVICE void store(bf16* to, int count) const {
    if (count >= Count) at(to) = *this;
    if (RARELY(count > 0 && count < Count)) {
      UNROLL for (int i = 0; i < Count - 1; i++) if (i < count) to[i] = __ushort_as_bfloat16(pairs[i / 2] >> i % 2 * 16);
    }
  }
};

// 16 rows in shared memory. The padding keeps ldmatrix from meeting a bank twice.
template <int Cols>
struct alignas(16) PaddedTile {
  bf16 rows[kTileRows][Cols + kVector];

  // 16 columns as the left operand of a product or, transposed, as the right one of a sum over the rows.
  template <bool Transposed = false>
  DEVICE void load(uint32_t (&pairs)[4], int step) const {
    ldmatrix<Transposed>(pairs, shared_address(&rows[threadIdx.x % 16][threadIdx.x % 32 / 16 * kVector]) + 32 * step);
  }

  // 16 columns as the right operand of a sum over them.
  DEVICE void load_right(uint32_t (&pairs)[4], int step) const {
    ldmatrix(pairs, shared_address(&rows[threadIdx.x % 8 + threadIdx.x % 32 / 16 * 8][threadIdx.x / 8 % 2 * kVector]) + 32 * step);
  }
};

// The part of a round that goes row by row. A warp has one row.
template <int Width>
struct RowPass {
  static constexpr int kCount = Width / 32;
  using Own = Values<kCount>;

  const Round& round;
  const int row;
  const bool stores_sum, stores_norm;
  Own keep, added = {}, gate;

  static DEVICE int col() { return threadIdx.x % 32 * kCount; }

  DEVICE RowPass(const Round& round, int row, bool stores) : round(round), row(row), stores_sum(stores && round.product.out), stores_norm(stores && round.norm.out) {
    uint32_t bits = round.norm.valid[col() / 32] >> col() % 32;
    UNROLL for (int i = 0; i < kCount; i += 2) keep.pairs[i / 2] = ((bits >> i & 1) | (bits >> i & 2) << 15) * 0xFFFF, gate.pairs[i / 2] = pack_bf16(1, 1);
  }

  DEVICE void load() {
    if (col() < round.residual.count) added = Own::at(global_at(round.residual, row, col()));
    if (col() < round.norm.gate.count) gate = Own::at(global_at(round.norm.gate, row, col()));
  }

  DEVICE Own run(Own bits) const {
    const NormStage& p = round.norm;
    const bool is_affine = p.weight, is_normed = p.kind != kNoNorm;
    UNROLL for (int i = 0; i < kCount / 2; i++) asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(bits.pairs[i]) : "r"(added.pairs[i]));
    const Own sum = bits;
    float2 sums = {-0.f, -0.f};
    UNROLL for (int i = 0; i < kCount / 2; i++) bits.pairs[i] &= keep.pairs[i];
    UNROLL for (int i = 0; i < kCount; i++) sums = {sums.x + bits[i], fmaf(bits[i], bits[i], sums.y)};
    const NormFactors factors = p.factors(row_sums<32>(sums));
    float values[kCount];
    UNROLL for (int i = 0; i < kCount; i++) values[i] = is_normed ? fmaf(bits[i], factors.inverse_norm, factors.shift) : bits[i];
    if (RARELY(is_affine)) {
      UNROLL for (int i = 0; i < kCount; i++) {
        if (col() + i < p.out.count) values[i] = fmaf(values[i], p.weight[col() + i], p.bias ? p.bias[col() + i] : 0);
      }
    }
    UNROLL for (int i = 0; i < kCount; i += 2) bits.pairs[i / 2] = pack_bf16(values[i] * gate[i], values[i + 1] * gate[i + 1]) & keep.pairs[i / 2];
    if (stores_sum) sum.store(global_at(round.product.out, row, col()), round.product.out.count - col());
    if (stores_norm) bits.store(global_at(p.out, row, col()), p.out.count - col());
    return bits;
  }
};

// 16 columns of a product, which one warp makes. A lane gets four neighbouring ones, of two rows.
template <int Width>
struct WarpProduct {
  struct Weights {
    uint32_t steps[Width / 16][4];
    float4 bias;
  };

  PaddedTile<Width>& room;  // the bias lies in its padding
  const ProductStage& of;
  const int first_col;
  const bool exists = first_col < of.out.count;

  DEVICE int col() const { return first_col + threadIdx.x % 4 * 4; }
  static DEVICE int row(int half) { return threadIdx.x % 32 / 4 + 8 * half; }
  DEVICE float4& bias() const { return reinterpret_cast<float4&>(room.rows[threadIdx.x % 4][Width]); }

  // Starts copying the weights, in the order that gives a lane its columns. What lies past them becomes zeros.
  DEVICE void copy(const Columns& weights) const {
    constexpr int kUnits = Width / kVector;
    if (!exists) return;
    const int lane = Fragment().lane, count = of.out.count, unit = lane % kUnits, bytes = min(max(weights.count - unit * kVector, 0), kVector) * sizeof(bf16);
    UNROLL for (int down = 0; down < kWarpCols; down += 32 / kUnits) {
      int place = down + lane / kUnits, from = first_col + place % 8 / 2 * 4 + place / 8 * 2 + place % 2;
      copy_vector_async(shared_address(&room.rows[place][unit * kVector]), weights.at(min(from, count - 1), bytes > 0 ? unit * kVector : 0), bytes);
    }
    const int terms = of.bias ? min(count - col(), 4) : 0;
    if (lane < 4) copy_vector_async(shared_address(&bias()), terms > 0 ? static_cast<const void*>(of.bias + col()) : weights.data, max(terms, 0) * sizeof(float));
  }

  // Afterwards the room is free.
  DEVICE void load(Weights& weights) const {
    if (!exists) return;
    await_all_copies();
    __syncwarp();
    UNROLL for (int step = 0; step < Width / 16; step++) room.load_right(weights.steps[step], step);
    weights.bias = bias();
    __syncwarp();
  }

  // Calls put(half, values) with the lane's part of each of its rows.
  template <class Put>
  DEVICE void multiply(const PaddedTile<Width>& operand, const Weights& weights, Put put) const {
    if (!exists) return;
    const float4 bias = weights.bias;
    float sums[2][4] = {{bias.x, bias.y, bias.x, bias.y}, {bias.z, bias.w, bias.z, bias.w}};
    UNROLL for (int step = 0; step < Width / 16; step++) {
      uint32_t left[4];
      operand.load(left, step);
      UNROLL for (int n = 0; n < 2; n++) mma<bf16>(sums[n], left, weights.steps[step][2 * n], weights.steps[step][2 * n + 1]);
    }
    UNROLL for (int half = 0; half < 2; half++) put(half, float4{sums[0][2 * half], sums[0][2 * half + 1], sums[1][2 * half], sums[1][2 * half + 1]});
  }
};

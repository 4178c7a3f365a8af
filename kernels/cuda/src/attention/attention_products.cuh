// Attention's two products, on either path, and the way its results leave.
// On Hopper they run in the background, between begin_products and await_products.
#pragma once

#include "ampere.cuh"
#include "attention_layout.cuh"
#include "wgmma.cuh"

using Scores = float[kTileValues];

// A 64×64 accumulator, rounded, as the left operand of the next product, which takes it in slices of 16 columns.
constexpr int kSlices = kTile / 16;
using Weights = uint32_t[kSlices][4];

template <class T>
DEVICE uint32_t pack(float low, float high) {
  if constexpr (std::is_same_v<T, bf16>) return pack_bf16(low, high);
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <class T>
DEVICE void pack_weights(Weights& weights, const Scores& values) {
  UNROLL for (int i = 0; i < kTileValues; i += 2) weights[i / 8][i / 2 % 4] = pack<T>(values[i], values[i + 1]);
}

template <class T>
DEVICE float widen(uint16_t bits) {
  return std::is_same_v<T, bf16> ? low_bf16(bits) : __half2float(__ushort_as_half(bits));
}

DEVICE void store_scaled(uint16_t* to, const Vector& v, float factor, bool is_f16) {
  auto pair = [&](int i) {
    float low = v[i] * factor, high = v[i + 1] * factor;
    return is_f16 ? pack<__half>(low, high) : pack<bf16>(low, high);
  };
  *reinterpret_cast<uint4*>(to) = make_uint4(pair(0), pair(2), pair(4), pair(6));
}

DEVICE void begin_products() {
  if (HOPPER) wgmma_begin();
}

DEVICE void commit_products() {
  if (HOPPER) wgmma_commit();
}

// Waits for all but the latest commits.
template <int Pending = 0>
DEVICE void await_products() {
  if (HOPPER) wgmma_wait<Pending>();
}

// An own tile, as a left operand. Its first Held steps of 32 bytes stay in registers,
// since at 64 columns a wgmma that reads both operands uses all of shared memory's bandwidth.
template <class S, int Held>
struct OwnTile {
  static constexpr int kSteps = S::kKeyBytes / 32;
  using P = Panels<S::kKeyBytes>;
  uint32_t held[Held ? Held : 1][4];

  static DEVICE void load(uint32_t (&fragment)[4], const uint8_t* tile, int k) {
    Fragment at;
    ldmatrix(fragment, shared_address(tile) + P::offset(16 * at.warp + at.lane % 16, 2 * k + at.lane / 16));
  }

  DEVICE void hold(const uint8_t* tile) {
    UNROLL for (int k = 0; k < Held; k++) load(held[k], tile, k);
  }

  // product = own·streamedᵀ on Hopper. Ampere adds to it.
  DEVICE void multiply(float (&product)[S::kSpan * kTileValues], const uint8_t* own, const uint8_t* streamed) const {
    using T = typename S::Float;
#if HOPPER
    auto a = Descriptor<P::kRowBytes>::of(own), b = Descriptor<P::kRowBytes>::of(streamed);
    UNROLL for (int k = 0; k < kSteps; k++) {
      int panel = k * 32 / P::kRowBytes * P::kBytes, in_row = k * 32 % P::kRowBytes;
      uint64_t left = a.plus_bytes(panel + in_row).bits, right = b.plus_bytes(S::kSpan * panel + in_row).bits;
      if constexpr (S::kFP8) {
        k < Held ? wgmma_e4m3(product, held[k], right, k > 0) : wgmma_e4m3(product, left, right, k > 0);
      } else if (k < Held) {
        wgmma<kMajorK, T>(product, held[k], right, k > 0);
      } else {
        wgmma<kMajorK, kMajorK, T>(product, left, right, k > 0);
      }
    }
#else
    int lane = threadIdx.x % 32;
    UNROLL for (int k = 0; k < kSteps; k++) {
      uint32_t a[4], b[4];
      if (k < Held) {
        UNROLL for (int i = 0; i < 4; i++) a[i] = held[k][i];
      } else {
        load(a, own, k);
      }
      UNROLL for (int j = 0; j < kTile / 16; j++) {
        ldmatrix(b, shared_address(streamed) + P::offset(lane % 8 + lane / 16 * 8, 2 * k + lane / 8 % 2) + 16 * j * P::kRowBytes);
        mma<T>(product + 8 * j, a, b[0], b[1]);
        mma<T>(product + 8 * j + 4, a, b[2], b[3]);
      }
    }
#endif
  }
};

// sum += weights·streamed, for one of a step's tiles, or for some of its slices.
template <class S>
DEVICE void accumulate(float (&sum)[S::kWidth / 2], const Weights& weights, const uint8_t* streamed, int tile = 0, int first_slice = 0, int end_slice = kSlices) {
  using P = Panels<S::kValueBytes>;
  using T = typename S::Float;
  UNROLL for (int k = first_slice; k < end_slice; k++) {
#if HOPPER
    wgmma<kMajorMN, T>(sum, weights[k], Descriptor<P::kRowBytes>::of(streamed, S::kSpan * P::kBytes).template step<kMajorMN>(tile * kTile / 16 + k), true);
#else
    int lane = threadIdx.x % 32;
    UNROLL for (int j = 0; j < S::kWidth / 16; j++) {
      uint32_t b[4];
      ldmatrix<true>(b, shared_address(streamed) + P::offset(lane % 16, 2 * j + lane / 16) + 16 * k * P::kRowBytes);
      mma<T>(sum + 8 * j, weights[k], b[0], b[1]);
      mma<T>(sum + 8 * j + 4, weights[k], b[2], b[3]);
    }
#endif
  }
}

// Transposes the 4×4 words that four neighbouring lanes hold.
DEVICE void transpose_quad(uint32_t (&words)[4]) {
  UNROLL for (int bit = 1; bit < 4; bit *= 2) {
    bool upper = threadIdx.x & bit;
    UNROLL for (int i = 0; i < 4; i++) {
      if (i & bit) continue;
      uint32_t received = __shfl_xor_sync(kAllLanes, upper ? words[i] : words[i + bit], bit);
      words[i] = upper ? received : words[i];
      words[i + bit] = upper ? words[i + bit] : received;
    }
  }
}

// Writes a job's heads of the own tile, 16 bytes a lane.
template <class S, int Heads, int Values>
DEVICE void store_heads(const Destination& to, int row, int pad, int first_head, const float (&values)[Heads][Values], float factor) {
  Fragment at;
  int stride = to.head_stride, col = at.lane % 4 * kVector;
  constexpr int kUnrolled = S::kUnrolledHeads;
#pragma unroll kUnrolled
  for (int head = 0; head < Heads; head++) {
    uint32_t pairs[Values / 2];
    UNROLL for (int h = 0; h < Heads; h++) {
      if (h != head) continue;
      UNROLL for (int i = 0; i < Values; i += 2) pairs[i / 2] = pack<typename S::Float>(values[h][i] * factor, values[h][i + 1] * factor);
    }
    UNROLL for (int half = 0; half < 2; half++) {
      uint16_t* start = to.rows.row(row - pad + at.row(2 * half)) + ((first_head + head) * stride + col);
      UNROLL for (int first = 0; first < Values / 2; first += 8) {  // 32 columns
        uint32_t words[] = {pairs[first + half], pairs[first + half + 2], pairs[first + half + 4], pairs[first + half + 6]};
        transpose_quad(words);
        if (at.row(2 * half) >= pad && 4 * first + col < stride) {
          *reinterpret_cast<uint4*>(start + 4 * first) = make_uint4(words[0], words[1], words[2], words[3]);
        }
      }
    }
  }
}

// Writes one split's part of a head, neither scaled nor rounded.
template <int Values>
DEVICE void store_partial_head(const Destination& to, int row, int pad, int head, int split, const float (&values)[Values]) {
  Fragment at;
  int stride = to.head_stride;
  UNROLL for (int lower = 0; lower < 4; lower += 2) {
    float* start = to.parts.row(int64_t(split) * to.row_count + row - pad + at.row(lower)) + head * stride;
    UNROLL for (int i = lower; i < Values; i += 4) {
      if (at.row(i) >= pad && i / 4 * 8 < stride) *reinterpret_cast<float2*>(start + at.col(i)) = make_float2(values[i], values[i + 1]);
    }
  }
}

// Writes a job's result, or its part of one.
template <class S, int Heads, int Values>
DEVICE void store_result(const AttentionParams& p, const Destination& to, const Result& at, const float (&values)[Heads][Values], float factor) {
  if (S::kSplitsJobs && p.splits > 1) return store_partial_head(to, at.row, at.pad, at.head, at.split, values[0]);
  store_heads<S>(to, at.row, at.pad, at.head, values, factor);
}

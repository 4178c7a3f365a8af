// The norm of the rows that a warp holds in panels, and two ways to their mean and variance.
#pragma once

#include "fold_rows.cuh"

// The sum over a row of something that its four threads hold in parts.
DEVICE float row_sum(float part) {
  part += __shfl_xor_sync(kAllLanes, part, 1);
  return part + __shfl_xor_sync(kAllLanes, part, 2);
}

DEVICE float row_mean(const FoldParams& p, float part) { return __fdividef(row_sum(part), p.width); }

// Gives the consumers all of the norm's terms, with 1 and 0 for those that it lacks.
template <class Memory>
DEVICE void load_terms(const FoldParams& p, Memory& memory) {
  for (int col = threadIdx.x; col < p.width; col += 32 * kFoldWarps) {
    memory.weight[col] = p.weight ? p.weight[col] : 1.0f, memory.bias[col] = p.bias ? p.bias[col] : 0.0f;
  }
  sync_threads(1, 32 * kFoldWarps);
}

// Of a thread's two rows.
struct RowNorm {
  float mean[2], inverse[2], shift[2];

  DEVICE void set(int half, float row_mean, float row_inverse) { mean[half] = row_mean, inverse[half] = row_inverse, shift[half] = -row_mean * row_inverse; }

  // Takes the sums of a row's values and of their squares.
  DEVICE void set_from_sums(const FoldParams& p, int half, double sum, double squares) {
    float share = __fdividef(1, p.width);
    if (!p.centred) sum = 0;
    set(half, float(sum) * share, rsqrtf(fmaxf(squares * p.width - sum * sum, 0) * share * share + p.eps));
  }

  DEVICE float unit(float value, int half) const { return fmaf(value, inverse[half], shift[half]); }

  // The learned terms are those of the panel's columns.
  DEVICE void apply(Panel<>& panel, const float* weight, const float* bias) const {
    panel.update([&](float2 pair, int slice, int i) {
      float2 w = *reinterpret_cast<const float2*>(weight + panel.col(slice, i)), b = *reinterpret_cast<const float2*>(bias + panel.col(slice, i));
      return float2{fmaf(unit(pair.x, i % 2), w.x, b.x), fmaf(unit(pair.y, i % 2), w.y, b.y)};
    });
  }

  // Codes are 16 times as coarse as bf16, so what becomes codes is worked on in pairs. The mean is taken off in two parts, since it may be large.
  template <class Term>
  DEVICE void apply(Panel<true>& panel, const Term* weight, const Term* bias) const {
    UNROLL for (int half = 0; half < 2; half++) {
      uint32_t centre = pack_bf16(-mean[half], -mean[half]), factor = pack_bf16(inverse[half], inverse[half]);
      float rest = -(mean[half] + low_bf16(centre)) * inverse[half];
      UNROLL for (int slice = 0; slice < 4; slice++) {
        uint2 w = two_pairs(weight + panel.col(slice, 0)), b = two_pairs(bias + panel.col(slice, 0));
        UNROLL for (int i = half; i < 4; i += 2) {
          uint32_t unit = fma_pairs(fma_pairs(panel.pairs[slice][i], kOnes, centre), factor, pack_bf16(rest, rest));
          panel.pairs[slice][i] = fma_pairs(unit, i < 2 ? w.x : w.y, i < 2 ? b.x : b.y);
        }
      }
    }
  }

  static DEVICE uint2 two_pairs(const bf16* terms) { return *reinterpret_cast<const uint2*>(terms); }
  static DEVICE uint2 two_pairs(const float* terms) {
    float4 four = *reinterpret_cast<const float4*>(terms);
    return {pack_bf16(four.x, four.y), pack_bf16(four.z, four.w)};
  }
};

// For rows of any width. The sums are of distances from the row's first value, so that a large mean costs no precision.
struct RunningSums {
  float centre[2] = {}, sum[2] = {}, squares[2] = {};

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

  DEVICE RowNorm norm(const FoldParams& p) const {
    RowNorm norm;
    UNROLL for (int half = 0; half < 2; half++) {
      float shift = p.centred ? row_mean(p, sum[half]) : 0;
      norm.set(half, centre[half] + shift, rsqrtf(fmaxf(fmaf(-shift, shift, row_mean(p, squares[half])), 0) + p.eps));
    }
    return norm;
  }
};

// For up to 512 columns, on the tensor cores: a row's squares are on the diagonal of the panels times their transposes.
// Each sum is of at most 256 values, and f32 holds those of like bf16 values and of their squares exactly.
template <bool ForCodes = false>
struct TensorSums {
  // A product's A is two pairs that were loaded into neighbouring registers, with a side of eight rows for each.
  static constexpr int kApart = ForCodes ? 2 : 1;

  float value_sums[2][4] = {}, square_sums[4][4] = {};

  static DEVICE int side(int i) { return i / kApart % 2; }
  static DEVICE int product(int i) { return ForCodes ? i % 2 : i / 2; }

  DEVICE void add(const Panel<ForCodes>& panel) {
    UNROLL for (const auto& pairs : panel.pairs) {
      UNROLL for (int i = 0; i < 4; i++) {
        auto multiply = [&](float (&sums)[4], uint32_t b) {
          asm("mma.sync.aligned.m16n8k8.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
              : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
              : "r"(pairs[i & ~kApart]), "r"(pairs[i | kApart]), "r"(b));
        };
        multiply(square_sums[i], pairs[i]);
        if (side(i) == 0) multiply(value_sums[product(i)], kOnes);
      }
    }
  }

  // Over a row's pairs i, which are half of its columns.
  DEVICE float values(int i) const { return value_sums[product(i)][2 * side(i)]; }
  DEVICE float squares(int i) const {
    int row = threadIdx.x % 32 / 4;
    return __shfl_sync(kAllLanes, row % 2 ? square_sums[i][2 * side(i) + 1] : square_sums[i][2 * side(i)], row / 2, 4);
  }

  DEVICE RowNorm norm(const FoldParams& p) const {
    RowNorm norm;
    UNROLL for (int half = 0; half < 2; half++) norm.set_from_sums(p, half, double(values(half)) + values(half + 2), double(squares(half)) + squares(half + 2));
    return norm;
  }
};

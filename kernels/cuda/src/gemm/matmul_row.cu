// Path: hopper
// FP8 products with a scale for each row.
#include "matmul_fp8.cuh"

// One scale a row of each operand, applied at the end. There are no registers for a second f32
// copy of a wide tile's sums, so every few steps their leading bits move to 16-bit halves of
// registers, and the tensor cores go on from the small, exact remainders.
template <class T>
struct RowProduct : Fp8Product {
  static constexpr int kScalesPerStage = 0, kSums = T::kCols / 2;
  static constexpr int kRun = 8;  // steps between moves
  static constexpr bool kAddsToC = false, kOverwritesSums = true, kHoldsOutput = true;

  static DEVICE void multiply(float (&sums)[kSums], uint64_t a, uint64_t b, bool add) { wgmma_e4m3(sums, a, b, add); }

  // The second of a pair is read with the first as its low bits, alike when it is taken out and put back.
  static DEVICE void add_leading(float (&sums)[kSums], const uint32_t (&leading)[kSums / 2], float sign) {
    UNROLL for (int i = 0; i < kSums / 2; i++) {
      sums[2 * i] += sign * low_bf16(leading[i]);
      sums[2 * i + 1] += sign * __uint_as_float(leading[i]);
    }
  }

  template <class C>
  static DEVICE void run(const MatMulParams& p, C& consumer, typename T::Sums& sums) {
    auto& epilogue = consumer.epilogue;
    const float* b_scales = p.b_scales.values.data;
    auto& leading = epilogue.held;  // free again by the first move
    float a_scale[2] = {};
    // The warpgroups pause up to two steps apart, so that one keeps the tensor cores busy. A last
    // single step joins the run before it.
    for (int begin = 0, end = kRun - 1 + (T::kGroups == 2 ? 2 : 1) * consumer.group;; begin = end, end += kRun) {
      if (end + 1 == consumer.steps && end - begin <= kRun) end++;
      if (end >= consumer.steps) {  // the scales have the last run to arrive in
        UNROLL for (int half = 0; half < 2; half++) a_scale[half] = *p.a_scales.of_row(min(epilogue.row + epilogue.lane() / 4 + 8 * half, p.rows - 1));
        float* sink = consumer.ring.scales();  // padding, as a stage has none
        static_assert(sizeof(Barriers) + 2 * 32 * sizeof(float) <= kSwizzleAlignment);
        epilogue.cache_columns(b_scales, sink), epilogue.cache_columns(p.bias, sink + 32);
      }
      consumer.template accumulate<RowProduct>(sums, begin, min(end, consumer.steps));
      if (begin > 0) add_leading(sums[0], leading, 1);
      pin(sums[0]);
      if (end >= consumer.steps) break;
      UNROLL for (int i = 0; i < kSums / 2; i++) {
        leading[i] = __byte_perm(__float_as_uint(sums[0][2 * i]), __float_as_uint(sums[0][2 * i + 1]), 0x7632);
      }
      add_leading(sums[0], leading, -1);
    }
    await_all_copies();
    auto scale = [&](float& sum, float b_scale, int half) { sum *= a_scale[half] * b_scale; };
    if (epilogue.is_whole()) {  // without a pin in each branch, the compiler would merge their products and spill the factors
      epilogue.template for_columns<true>(sums, b_scales, scale), pin(sums[0]);
    } else {
      epilogue.for_columns(sums, b_scales, scale), pin(sums[0]);
    }
  }
};

MATMUL_KERNEL(row, RowProduct, 64, 16)
MATMUL_KERNEL(row, RowProduct, 64, 32)
MATMUL_KERNEL(row, RowProduct, 64, 64)
MATMUL_KERNEL(row, RowProduct, 64, 80)
MATMUL_KERNEL(row, RowProduct, 64, 96)
MATMUL_KERNEL(row, RowProduct, 64, 128)
MATMUL_KERNEL(row, RowProduct, 128, 64)
MATMUL_KERNEL(row, RowProduct, 128, 96)
MATMUL_KERNEL(row, RowProduct, 128, 128)
MATMUL_KERNEL(row, RowProduct, 128, 144)
MATMUL_KERNEL(row, RowProduct, 128, 160)
MATMUL_KERNEL(row, RowProduct, 128, 176)
MATMUL_KERNEL(row, RowProduct, 128, 192)
MATMUL_KERNEL(row, RowProduct, 128, 208)
MATMUL_KERNEL(row, RowProduct, 128, 224)
MATMUL_KERNEL(row, RowProduct, 128, 240)
MATMUL_KERNEL(row, RowProduct, 128, 256)
MATMUL_KERNEL(row, RowProduct, 192, 128)
MATMUL_KERNEL(row, RowProduct, 192, 160)

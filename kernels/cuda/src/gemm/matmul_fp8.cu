// Path: hopper
// FP8 products. The tensor cores keep only about 14 bits of an FP8 sum, so it is moved to f32
// registers as it grows.
#include "matmul_pipeline.cuh"

struct Fp8Product {
  static constexpr Major kMajorA = kMajorK, kMajorB = kMajorK;
  static constexpr int kStepDepth = kStepBytes;
  static constexpr bool kStartsFromBias = false, kMayStoreF32 = false;
};

// Scales that change at every step: each step's product is made apart, a part of the columns at a
// time, and added to the sums times its scales. B has one scale for 128 columns or, in a weight
// gradient, for each.
template <class T, bool Gradient>
struct BlockProduct : Fp8Product {
  static constexpr int kPartCols = T::kCols < 128 ? T::kCols : 128, kParts = T::kCols / kPartCols;
  static constexpr int kBScales = Gradient ? T::kCols : kParts;
  static constexpr int kScalesPerStage = T::kRows + (Gradient ? T::kCols : 2);
  static constexpr bool kAddsToC = Gradient, kOverwritesSums = false, kHoldsOutput = false;

  static constexpr int kScales = T::kRows + kBScales, kEach = (kScales + 31) / 32;  // those of the tile's rows, and then B's

  // A lane's share of a stage's scales, copied without waiting for them.
  struct ScaleCopier {
    const float* rows[kEach];

    DEVICE ScaleCopier(const MatMulParams& p, Job job) {
      UNROLL for (int i = 0; i < kEach; i++) {
        int index = 32 * i + threadIdx.x % 32, col = (index - T::kRows) * (T::kCols / kBScales);
        rows[i] = 32 * i < T::kRows ? p.a_scales.of_row(min(job.row + index, p.rows - 1))
                                    : p.b_scales.of_row(min(job.col + col, p.cols - 1));
      }
    }
    DEVICE void copy(float* to, int block) const {
      UNROLL for (int i = 0; i < kEach; i++) {
        int index = 32 * i + threadIdx.x % 32;
        if (index < kScales) copy_async(to + index, rows[i] + block);
      }
    }
  };

  // The same for four blocks of K at a time. Such scattered loads compete with the tensor
  // cores for shared memory, so a large tile keeps them few.
  struct ScaleSource {
    const MatMulParams& p;
    Job job;
    int first_block = -1;
    float4 values[kEach];

    DEVICE void fetch(int block) {
      if ((block & -4) == first_block) return;
      first_block = block & -4;
      UNROLL for (int i = 0; i < kEach; i++) {
        int index = 32 * i + threadIdx.x % 32, col = min(index - T::kRows, kBScales - 1) * (T::kCols / kBScales);
        const float* row = 32 * i < T::kRows ? p.a_scales.of_row(min(job.row + index, p.rows - 1))
                                             : p.b_scales.of_row(min(job.col + col, p.cols - 1));
        if (p.depth <= kStepDepth << p.scale_step_shift) {  // a single column is not padded
          values[i].x = *row;
        } else {
          values[i] = *reinterpret_cast<const float4*>(row + first_block);
        }
      }
    }
    DEVICE void store(float* to, int block) const {
      UNROLL for (int i = 0; i < kEach; i++) {
        int index = 32 * i + threadIdx.x % 32;
        float4 v = values[i];
        if (index < kScales) to[index] = block & 2 ? (block & 1 ? v.w : v.z) : (block & 1 ? v.y : v.x);
      }
    }
  };

  template <class C>
  static DEVICE void run(const MatMulParams& p, C& consumer, typename T::Sums& sums) {
    auto& ring = consumer.ring;
    int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    if (!Gradient) consumer.epilogue.prefetch_columns(p.bias);
    float partial[kPartCols / 2];
    auto add_step = [&](int step) {
      auto a = consumer.a(), b = consumer.b(step);
      const float *a_scales = ring.scales() + row, *b_scales = ring.scales() + T::kRows;
      float a_scale[2], b_scale[kParts];
      auto load_scales = [&] {
        a_scale[0] = a_scales[0], a_scale[1] = a_scales[8];
        UNROLL for (int i = 0; i < kParts; i++) b_scale[i] = Gradient ? 1 : b_scales[i];
      };
      if (T::kWaitsOnMemory) load_scales();  // behind its products they would come later than the sums
      int stage = ring.stage;
      UNROLL for (int part = 0; part < kParts; part++) {
        bool last = part == kParts - 1;
        pin(partial);
        wgmma_begin();
        UNROLL for (int k = 0; k < kStepDepth / 32; k++) {
          uint64_t b_part = b.plus_bytes(part * kPartCols * kStepBytes).template step<kMajorK>(k);
          wgmma_e4m3(partial, a.template step<kMajorK>(k), b_part, k > 0);
        }
        wgmma_commit();
        if (part == 0) {
          if (!T::kWaitsOnMemory) load_scales();
          consumer.template issued<BlockProduct>(step);
        }
        float scale[2] = {a_scale[0] * b_scale[part], a_scale[1] * b_scale[part]};
        if (last && !T::kWaitsOnMemory) {  // checking the next stage now, while the products run, shortens the pause between them
          ring.advance();
          if (step + 1 < consumer.steps) ring.await_full();
        }
        wgmma_wait();
        pin(partial);
        if (!Gradient && last) ring.release(stage);
        UNROLL for (int i = 0; i < kPartCols / 2; i++) {
          float factor = scale[i / 2 % 2];
          if (Gradient) {
            float2 pair = reinterpret_cast<const float2*>(b_scales + part * kPartCols)[i / 4 * 4 + threadIdx.x % 4];
            factor *= i % 2 ? pair.y : pair.x;
          }
          float& sum = sums[0][part * kPartCols / 2 + i];
          sum = fmaf(partial[i], factor, sum);
        }
        pin(sums[0]);
      }
      if (Gradient) {
        __syncwarp();
        ring.release(stage);
      }
    };
    if constexpr (T::kWaitsOnMemory) {
      _Pragma("unroll 1") for (int step = 0; step < consumer.steps; step++, ring.advance()) ring.await_full(), add_step(step);
    } else {
      ring.await_full();
      int step = 0;
      _Pragma("unroll 1") do add_step(step);
      while (++step < consumer.steps);
    }
    if (!Gradient) consumer.epilogue.add_bias(sums);
  }
};

// One scale a row of each operand, applied at the end. There are no registers for a second f32
// copy of a wide tile's sums, so every few steps their leading bits move to 16-bit halves of
// registers, and the tensor cores go on from the small, exact remainders.
template <class T>
struct RowProduct : Fp8Product {
  static constexpr int kScalesPerStage = 0, kSums = T::kCols / 2;
  static constexpr int kRun = 8;  // steps between moves
  static constexpr bool kAddsToC = false, kOverwritesSums = true, kHoldsOutput = T::kCols == 256;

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
    // The warpgroups pause two steps apart, so that one keeps the tensor cores busy. A last
    // single step joins the run before it.
    for (int begin = 0, end = kRun - 1 + 2 * consumer.group;; begin = end, end += kRun) {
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
    epilogue.is_whole() ? epilogue.template for_columns<true>(sums, b_scales, scale) : epilogue.for_columns(sums, b_scales, scale);
    epilogue.add_bias(sums);
  }
};

MATMUL_KERNEL(matmul_block_small, Small, BlockProduct<Small, false>)
MATMUL_KERNEL(matmul_block_square, Square, BlockProduct<Square, false>)
MATMUL_KERNEL(matmul_block_wide, Wide, BlockProduct<Wide, false>)
MATMUL_KERNEL(matmul_row_small, Small, RowProduct<Small>)
MATMUL_KERNEL(matmul_row_square, Square, RowProduct<Square>)
MATMUL_KERNEL(matmul_row_wide, Wide, RowProduct<Wide>)
MATMUL_KERNEL(matmul_gradient_small, Small, BlockProduct<Small, true>)
MATMUL_KERNEL(matmul_gradient_square, Square, BlockProduct<Square, true>)

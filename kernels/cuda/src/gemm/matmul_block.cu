// Path: hopper
// FP8 products with a scale for each block.
#include "matmul_fp8.cuh"

// Scales that change at every step: each step's product is made apart, a part of the columns at a
// time, and added to the sums times its scales. B has one scale for 128 columns or, in a weight
// gradient, for each.
template <class T, bool Gradient>
struct BlockProduct : Fp8Product {
  static constexpr int kPartCols = T::kCols <= 192 ? T::kCols : T::kCols / 2, kParts = T::kCols / kPartCols;
  // Wherever a tile starts, each span of its columns lies within one block of B.
  static constexpr int kSpanCols = T::kCols % 128 ? T::kCols & -T::kCols : 128, kSpans = T::kCols / kSpanCols;
  static constexpr int kBScales = Gradient ? T::kCols : kSpans;
  static constexpr int kScalesPerStage = T::kRows + kBScales + kBScales % 2;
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
      float a_scale[2], b_scale[kSpans];
      auto load_scales = [&] {
        a_scale[0] = a_scales[0], a_scale[1] = a_scales[8];
        UNROLL for (int i = 0; i < kSpans; i++) b_scale[i] = Gradient ? 1 : b_scales[i];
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
        float scale[kSpans][2];
        UNROLL for (int i = 0; i < 2 * kSpans; i++) scale[i / 2][i % 2] = a_scale[i % 2] * b_scale[i / 2];
        if (last && !T::kWaitsOnMemory) {  // checking the next stage now, while the products run, shortens the pause between them
          ring.advance();
          if (step + 1 < consumer.steps) ring.await_full();
        }
        wgmma_wait();
        pin(partial);
        if (!Gradient && last) ring.release(stage);
        UNROLL for (int i = 0; i < kPartCols / 2; i++) {
          float factor = scale[(part * kPartCols + i / 4 * 8) / kSpanCols][i / 2 % 2];
          if (Gradient) {
            float2 pair = reinterpret_cast<const float2*>(b_scales + part * kPartCols)[i / 4 * 4 + threadIdx.x % 4];
            factor *= i % 2 ? pair.y : pair.x;
          }
          float& sum = sums[0][part * kPartCols / 2 + i];
          sum = fmaf(partial[i], factor, sum);
        }
        pin(sums[0]);
      }
      if (Gradient) ring.release(stage);
    };
    if constexpr (T::kWaitsOnMemory) {
      _Pragma("unroll 1") for (int step = 0; step < consumer.steps; step++, ring.advance()) ring.await_full(), add_step(step);
    } else {
      ring.await_full();
      int step = 0;
      _Pragma("unroll 1") do add_step(step);
      while (++step < consumer.steps);
    }
  }
};

template <class T>
using Block = BlockProduct<T, false>;
template <class T>
using Gradient = BlockProduct<T, true>;

MATMUL_KERNEL(block, Block, 64, 32)
MATMUL_KERNEL(block, Block, 64, 64)
MATMUL_KERNEL(block, Block, 64, 96)
MATMUL_KERNEL(block, Block, 64, 128)
MATMUL_KERNEL(block, Block, 128, 96)
MATMUL_KERNEL(block, Block, 128, 128)
MATMUL_KERNEL(block, Block, 128, 160)
MATMUL_KERNEL(block, Block, 128, 192)
MATMUL_KERNEL(block, Block, 128, 224)
MATMUL_KERNEL(block, Block, 128, 256)
MATMUL_KERNEL(gradient, Gradient, 64, 64)
MATMUL_KERNEL(gradient, Gradient, 128, 128)

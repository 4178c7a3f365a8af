// Path: hopper
// A weight's gradient Aᵀ·B with its bias's, the sums of A's columns, which are a narrow product of the same stages with ones.
#include "matmul_bf16.cuh"

struct FoldBiasParams {
  MatMulParams product;
  float* column_sums;
};

template <class T>
struct SummingProduct : Bf16Product<kMajorMN, kMajorMN> {
  // The ones lie in the padding after the barriers. Without a swizzle and with strides of 0, 128 bytes serve for all of B.
  static constexpr int kOnesOffset = 512, kOnesWords = 32;
  static_assert(sizeof(Barriers) <= kOnesOffset);

  template <class C>
  static DEVICE void run(const MatMulParams& p, C& consumer, typename T::Sums& sums) {
    auto& ring = consumer.ring;
    uint64_t ones = shared_address(ring.memory + kOnesOffset) % (1 << 18) / 16;
    float totals[8] = {};
    // The tiles of a row of C have the same A, and take turns to sum a step of it.
    int step = 0, previous = 0, summer = 0;
    pin(sums[0]), pin(totals);
    _Pragma("unroll 1") do {
      ring.await_full();
      if (summer == consumer.epilogue.col) {
        wgmma_begin();
        UNROLL for (int k = 0; k < kStepBytes / 32; k++) wgmma<kMajorMN, kMajorK>(totals, consumer.a().template step<kMajorMN>(k), ones, true);
      }
      wgmma_begin();
      UNROLL for (int k = 0; k < kStepBytes / 32; k++) {
        multiply(sums[0], consumer.a().template step<kMajorMN>(k), consumer.b(step).template step<kMajorMN>(k), true);
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (step > 0) ring.release(previous);
      previous = ring.stage, summer = summer + T::kCols < p.cols ? summer + T::kCols : 0;
      ring.advance();
    } while (++step < consumer.steps);
    wgmma_wait();
    pin(sums[0]), pin(totals);
    ring.release(previous);
    int lane = threadIdx.x % 32, row = consumer.epilogue.row + lane / 4 + lane % 4 * 8;
    if (lane % 4 < 2 && row < p.rows) atomicAdd(reinterpret_cast<const FoldBiasParams&>(p).column_sums + row, lane % 4 ? totals[2] : totals[0]);
  }
};

template <class T>
DEVICE void fold_bias(const FoldBiasParams& p) {
  using Product = SummingProduct<T>;
  extern __shared__ __align__(kSwizzleAlignment) uint8_t shared_memory[];
  if (threadIdx.x < Product::kOnesWords) reinterpret_cast<uint32_t*>(shared_memory + Product::kOnesOffset)[threadIdx.x] = pack_bf16(1, 1);
  fence_async_proxy();
  matmul<T, Product>(p.product);
}

#define FOLD_BIAS_KERNEL(cols) \
  KERNEL(Single<128, cols>::kThreads, 1) fold_bias_128x##cols(const __grid_constant__ FoldBiasParams p) { fold_bias<Single<128, cols>>(p); }

FOLD_BIAS_KERNEL(128)
FOLD_BIAS_KERNEL(192)
FOLD_BIAS_KERNEL(256)

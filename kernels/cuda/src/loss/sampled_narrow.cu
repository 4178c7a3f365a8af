// The forward pass of a sampled softmax over rows up to 256 wide. A warp takes a token, and passes its negatives through shared
// memory, 16 or 32 at a time. The tensor cores make their dot products with the query, their squared norms, and their weighted sum.
#include "ampere.cuh"
#include "softmax_params.cuh"

constexpr int kWarps = 2, kTileRows = 16, kPanelCols = 64, kPanelUnits = kPanelCols / kVector, kRowBytes = kPanelCols * sizeof(bf16);

// Turns a float's bits into an integer of the same order, and back.
DEVICE int ordered(int bits) { return bits ^ bits >> 31 & 0x7FFFFFFF; }
DEVICE float warp_max(float value) { return __int_as_float(ordered(__reduce_max_sync(kAllLanes, ordered(__float_as_int(value))))); }

template <int Panels>
struct Token {
  static constexpr int kRows = Panels == 1 ? 2 * kTileRows : kTileRows;

  // The vectors of a negative's row are swizzled.
  struct alignas(128) Memory {
    uint8_t negatives[2][Panels][kRows * kRowBytes];
    bf16 query[Panels * kPanelCols], target[Panels * kPanelCols];
  };

  const SoftmaxParams& p;
  Memory& memory;
  const int token, positive = p.positives[token], lane = threadIdx.x % 32;
  const bool counted = p.in_table(positive);

  // A token that does not count reads zeros.
  DEVICE int bytes_from(int col) const { return counted ? min(max(p.extent.cols - col, 0), kVector) * sizeof(bf16) : 0; }
  DEVICE uint32_t vector_at(int stage, int row, int unit) const { return shared_address(memory.negatives[stage]) + row * kRowBytes + (unit ^ row % 8) * 16; }

  // A lane looks after one of the kRows negatives from `first` on.
  DEVICE int read_id(int first) const { return first + lane % kRows < p.candidates ? p.negatives.row(token)[first + lane % kRows - 1] : -1; }
  DEVICE bool counts(int id) const { return counted && p.in_table(id) && id != positive; }

  // The target stands in for a negative that does not count, which will have no weight.
  DEVICE void fetch(int stage, int id) const {
    const int col = lane % kPanelUnits * kVector;
    const char* column = reinterpret_cast<const char*>(p.table.data + col);
    id = counts(id) ? id : counted ? positive : 0;
    UNROLL for (int top = 0; top < kRows; top += 32 / kPanelUnits) {
      const int row = top + lane / kPanelUnits;
      const char* from = column + uint64_t(uint32_t(__shfl_sync(kAllLanes, id, row))) * uint32_t(p.table.stride * sizeof(bf16));
      UNROLL for (int panel = 0; panel < Panels; panel++) {
        copy_vector_async(vector_at(stage, row, lane % kPanelUnits) + panel * kRows * kRowBytes, from + panel * kRowBytes, bytes_from(col + panel * kPanelCols));
      }
    }
    commit_copies();
  }

  // Returns the dot product of the lane's row of a tile with the query, and with itself.
  DEVICE float2 measure(int stage, int top, const uint32_t (&query)[2 * Panels][4]) const {
    float dots[4] = {}, upper[4] = {}, lower[4] = {};
    UNROLL for (int k = 0; k < 4 * Panels; k++) {
      uint32_t rows[4];
      ldmatrix(rows, vector_at(stage, lane % kTileRows, k % 4 * 2 + lane / kTileRows) + (k / 4 * kRows + top) * kRowBytes);
      mma<bf16>(dots, rows, query[k / 2][k % 2 * 2], query[k / 2][k % 2 * 2 + 1]);
      mma<bf16>(upper, rows, rows[0], rows[2]), mma<bf16>(lower, rows, rows[1], rows[3]);
    }
    // The squared norms are on the diagonal.
    const int quad = lane % 8 * 4, is_lower = lane / 8 % 2, diagonal = quad + lane % 8 / 2;
    const bool odd_row = lane / 4 % 2;
    const float above = __shfl_sync(kAllLanes, odd_row ? upper[1] : upper[0], diagonal), below = __shfl_sync(kAllLanes, odd_row ? lower[3] : lower[2], diagonal);
    return {__shfl_sync(kAllLanes, lane % 2 ? dots[2] : dots[0], quad + is_lower), is_lower ? below : above};
  }

  // A weight is the sum of two bf16 values, and each 16 columns of a panel have two of the product's 8 for those.
  // So a lane's sums of a panel are the two parts of own_col(panel, 0), and then those of own_col(panel, 1).
  DEVICE int own_col(int panel, int half) const { return panel * kPanelCols + lane % 4 * 16 + half * 8 + lane / 4; }

  DEVICE void add_weighted(float (&sums)[Panels][4], int stage, int top, float weight) const {
    const uint32_t parts = pack_bf16(weight, weight - low_bf16(pack_bf16(weight, 0)));
    auto weights_from = [&](int row) { return __byte_perm(__shfl_sync(kAllLanes, parts, row), __shfl_sync(kAllLanes, parts, row + 1), lane / 4 % 2 ? 0x7632 : 0x5410); };
    const uint32_t upper = weights_from(top + lane % 4 * 2), lower = weights_from(top + lane % 4 * 2 + 8);
    UNROLL for (int k = 0; k < 4; k++) {
      UNROLL for (int panel = 0; panel < Panels; panel++) {
        uint32_t cols[4];
        ldmatrix<true>(cols, vector_at(stage, lane / 16 * 8 + lane % 8, 2 * k + lane / 8 % 2) + (panel * kRows + top) * kRowBytes);
        mma<bf16>(sums[panel], cols, lane / 8 == k ? upper : 0, lane / 8 == k ? lower : 0);
      }
    }
  }

  // Returns the target's dot product with the query, and with itself.
  DEVICE float2 measure_target() const {
    float sums[2] = {};
    UNROLL for (int i = 0; i < 2 * Panels; i++) {
      const float target = memory.target[32 * i + lane];
      sums[0] = fmaf(target, memory.query[32 * i + lane], sums[0]), sums[1] = fmaf(target, target, sums[1]);
    }
    RowTeam::reduce(sums, 32, [](float a, float b) { return a + b; });
    return {sums[0], sums[1]};
  }

  static DEVICE float inverse_norm(float squares) { return rsqrtf(fmaxf(squares, kLeastSquaredNorm)); }

  DEVICE void run(int live) const {
    int id = read_id(1), next_id = read_id(1 + kRows);
    if (const int col = lane * kVector; col < Panels * kPanelCols) {
      copy_vector_async(shared_address(memory.query + col), p.queries.row(token) + col, bytes_from(col));
      copy_vector_async(shared_address(memory.target + col), p.table.row(counted ? positive : 0) + col, bytes_from(col));
    }
    commit_copies();
    fetch(0, id);
    await_copies<1>();
    __syncwarp();
    uint32_t query[2 * Panels][4];
    UNROLL for (int i = 0; i < 2 * Panels; i++) ldmatrix(query[i], shared_address(memory.query + 32 * i + lane / 8 * kVector));
    const float2 target = measure_target();
    const float target_inverse = inverse_norm(target.y), target_logit = target.x * target_inverse * p.logit_scale();

    float peak = target_logit, mass[1] = {}, expected[Panels][4] = {};
    _Pragma("unroll 1") for (int first = 1, stage = 0; first < p.candidates; first += kRows, stage ^= 1) {
      const int later_id = read_id(first + 2 * kRows);
      first + kRows < p.candidates ? fetch(stage ^ 1, next_id) : commit_copies();
      await_copies<1>();
      __syncwarp();
      float2 sums = measure(stage, 0, query);
      if constexpr (kRows > kTileRows) {
        const float2 lower = measure(stage, kTileRows, query);
        sums = lane < kTileRows ? sums : lower;
      }
      const float inverse = inverse_norm(sums.y), logit = counts(id) ? sums.x * inverse * p.logit_scale() : -INFINITY;
      if (lane < kRows && first + lane < p.candidates) p.d_scores.row(token)[first + lane] = logit;
      const float new_peak = fmaxf(peak, warp_max(logit)), decay = exp2f(peak - new_peak), weight = exp2f(logit - new_peak);
      peak = new_peak, mass[0] = fmaf(mass[0], decay, weight);
      UNROLL for (int i = 0; i < 4 * Panels; i++) expected[i / 4][i % 4] *= decay;
      UNROLL for (int top = 0; top < kRows; top += kTileRows) add_weighted(expected, stage, top, weight * inverse);
      __syncwarp();
      id = next_id, next_id = later_id;
    }
    await_copies();
    RowTeam::reduce(mass, kRows, [](float a, float b) { return a + b; });

    const TokenSoftmax softmax(p, counted, live, target_logit, peak, mass[0]);
    UNROLL for (int i = 0; i < 2 * Panels; i++) {
      const int col = own_col(i / 2, i % 2);
      const float sum = expected[i / 2][i % 2 * 2] + expected[i / 2][i % 2 * 2 + 1];
      if (col < p.extent.cols) p.d_queries.row(token)[col] = softmax.d_query(sum, float(memory.target[col]) * target_inverse);
    }
    softmax.store(p, token, lane, 32);
  }
};

template <int Panels>
DEVICE void narrow_softmax(const SoftmaxParams& p) {
  __shared__ typename Token<Panels>::Memory memory[kWarps];
  await_previous_kernel();
  const int warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0), token = blockIdx.x * kWarps + warp, live = p.extent.live_rows();
  if (token < live) Token<Panels>{p, memory[warp], token}.run(live);
}

KERNEL(32 * kWarps, 12) softmax_narrow_64(const SoftmaxParams p) { narrow_softmax<1>(p); }
KERNEL(32 * kWarps) softmax_narrow_128(const SoftmaxParams p) { narrow_softmax<2>(p); }
KERNEL(32 * kWarps) softmax_narrow_256(const SoftmaxParams p) { narrow_softmax<4>(p); }

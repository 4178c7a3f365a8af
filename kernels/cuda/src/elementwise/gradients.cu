// Scaling and clipping of gradients. Warps walk pieces of rows, so one kernel serves a flat
// buffer and a list of short rows, at any alignment.
#include "factors.cuh"

constexpr int kThreads = 256;
constexpr int kPieceCols = 1024;

// A sum of squares that does not depend on their order: each is added, whole, to one of
// 32 integers, chosen by its exponent. Lane i of a warp keeps integer i.
constexpr int kLimbs = 32, kLimbExponents = 8;

struct PiecesParams {
  Matrix<float> x;
  Extent extent;
  const int* ids;  // if given, rows with an id below `least` are not measured
  const RowFactors* factors;  // if given, they stand for the rows that they hold
  unsigned long long* limbs;
  const float* device_factor;  // if given, it replaces `factor`
  float factor;
  int least;
};

struct Piece {
  int64_t row;
  float* values;
  int count;  // 0 past the last, and in a factored row
  float factored_norm;  // in its first piece
};

// Calls visit(pieces) for this warp's, N at a time.
template <int N, class Visit>
DEVICE void for_pieces(const PiecesParams& p, Visit visit) {
  int per_row = (int64_t(p.extent.cols) + kPieceCols - 1) / kPieceCols;
  int64_t all = int64_t(p.extent.live_rows()) * per_row, warps = gridDim.x * (kThreads / 32);
  for (int64_t first = global_thread() / 32; first < all; first += N * warps) {
    Piece pieces[N];
    UNROLL for (int n = 0; n < N; n++) {
      int64_t piece = first + n * warps, row = per_row == 1 ? piece : piece / per_row;
      int col = int(piece - row * per_row) * kPieceCols;
      RowFactors f = p.factors && piece < all ? p.factors[row] : RowFactors{};
      bool factored = f.of_query != 0;
      pieces[n] = {piece < all ? row : 0, p.x.row(row) + col, piece < all && !factored ? min(p.extent.cols - col, kPieceCols) : 0, factored && col == 0 ? f.norm : 0};
    }
    visit(pieces);
  }
}

// A factor of 0 clears NaN too.
KERNEL(kThreads) rescale(const PiecesParams p) {
  await_previous_kernel();
  float factor = p.device_factor ? *p.device_factor : p.factor;
  if (factor == 1) return;
  for_pieces<1>(p, [&](const Piece* piece) {
#pragma unroll 4
    for (int i = threadIdx.x % 32; i < piece->count; i += 32) piece->values[i] = factor == 0 ? 0 : piece->values[i] * factor;
  });
}

KERNEL(kThreads) add_squares(const PiecesParams p) {
  constexpr int kTogether = 4, kLoads = 4;  // one short row is too few loads in flight
  await_previous_kernel();
  int lane = threadIdx.x % 32;
  unsigned long long limb = 0;
  for_pieces<kTogether>(p, [&](const Piece* pieces) {
    float sums[kTogether] = {};
    int ids[kTogether];
    UNROLL for (int n = 0; n < kTogether; n++) ids[n] = p.ids ? p.ids[pieces[n].row] : p.least;
    for (int first = lane; first < min(p.extent.cols, kPieceCols); first += kLoads * 32) {
      float values[kTogether][kLoads];
      UNROLL for (int n = 0; n < kTogether; n++) {
        UNROLL for (int i = 0; i < kLoads; i++) values[n][i] = first + 32 * i < pieces[n].count ? pieces[n].values[first + 32 * i] : 0;
      }
      UNROLL for (int n = 0; n < kTogether; n++) {
        UNROLL for (float value : values[n]) sums[n] = fmaf(value, value, sums[n]);
      }
    }
    UNROLL for (int n = 0; n < kTogether; n++) {
      UNROLL for (int distance = 1; distance < 32; distance *= 2) sums[n] += __shfl_xor_sync(kAllLanes, sums[n], distance);
      sums[n] = fmaf(pieces[n].factored_norm, pieces[n].factored_norm, sums[n]);
      // Infinity and NaN have the top exponent, which takes the total past the range of F32.
      uint32_t bits = __float_as_uint(sums[n]), exponent = bits >> 23 & 0xFF;
      bool counts = exponent > 0 && ids[n] >= p.least;
      if (counts && exponent / kLimbExponents == lane) limb += (bits & 0x7FFFFF | 0x800000) << exponent % kLimbExponents;
    }
  });
  if (limb) atomicAdd(p.limbs + lane, limb);
}

struct ClipParams {
  const unsigned long long* limbs;
  float *norm, *factor;
  int* finite;
  float max_norm;
};

// One thread.
KERNEL(32) choose_clip(const ClipParams p) {
  await_previous_kernel();
  double total = 0, unit = 0x1p-150;
  for (int i = 0; i < kLimbs; i++, unit *= 1 << kLimbExponents) total += p.limbs[i] * unit;
  bool finite = total <= 0x1.FFFFFEp127;
  float norm = finite ? float(sqrt(total)) : INFINITY;
  *p.norm = norm;
  *p.finite = finite;
  *p.factor = !finite ? 0 : p.max_norm > 0 && norm > p.max_norm ? p.max_norm / norm : 1;
}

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

// Up to kPieceCols values of a row. Each lane of a warp finds one, and the warp then walks them together.
struct Piece {
  int64_t row;
  float* values;
  int count;  // 0 if there is nothing to walk
  float factored_norm = 0;

  // Takes the first that `lanes` lists off that list.
  DEVICE Piece next(uint32_t& lanes) const {
    int lane = max(__ffs(lanes) - 1, 0), its_count = __shfl_sync(kAllLanes, count, lane);
    Piece its{0, reinterpret_cast<float*>(__shfl_sync(kAllLanes, uint64_t(values), lane)), lanes ? its_count : 0};
    lanes &= lanes - 1;
    return its;
  }
};

// Calls visit with this lane's piece, for each 32 of the warp's. They lie far apart, so that few pieces still reach many warps.
template <class Visit>
DEVICE void for_pieces(const PiecesParams& p, Visit visit) {
  int per_row = (int64_t(p.extent.cols) + kPieceCols - 1) / kPieceCols;
  int64_t all = int64_t(p.extent.live_rows()) * per_row, warps = gridDim.x * (kThreads / 32);
  for (int64_t first = global_thread() / 32; first < all; first += 32 * warps) {
    int64_t index = first + threadIdx.x % 32 * warps, row = index >= all ? 0 : per_row == 1 ? index : index / per_row;
    int col = int(index - row * per_row) * kPieceCols;
    Piece piece{row, nullptr, 0};
    if (index < all) {
      RowFactors f = p.factors ? p.factors[row] : RowFactors{};
      if (f.of_query == 0) {
        piece.values = p.x.row(row) + col, piece.count = min(p.extent.cols - col, kPieceCols);
      } else if (col == 0) {
        piece.factored_norm = f.norm;
      }
    }
    visit(piece);
  }
}

// A factor of 0 clears NaN too.
KERNEL(kThreads) rescale(const PiecesParams p) {
  await_previous_kernel();
  float factor = p.device_factor ? *p.device_factor : p.factor;
  if (factor == 1) return;
  for_pieces(p, [&](const Piece& own) {
    for (uint32_t lanes = __ballot_sync(kAllLanes, own.count > 0); lanes;) {
      Piece piece = own.next(lanes);
#pragma unroll 4
      for (int i = threadIdx.x % 32; i < piece.count; i += 32) piece.values[i] = factor == 0 ? 0 : piece.values[i] * factor;
    }
  });
}

// Adds every lane's square to its limb. Infinity and NaN have the top exponent, which takes the total past the range of F32.
DEVICE void add_to_limbs(unsigned long long& limb, float square) {
  uint32_t bits = __float_as_uint(square), exponent = bits >> 23 & 0xFF, units = (bits & 0x7FFFFF | 0x800000) << exponent % kLimbExponents;
  for (uint32_t limbs = __reduce_or_sync(kAllLanes, exponent > 0 ? 1u << exponent / kLimbExponents : 0); limbs; limbs &= limbs - 1) {
    int index = __ffs(limbs) - 1;
    uint32_t added = exponent > 0 && exponent / kLimbExponents == index ? units : 0;
    uint64_t low = __reduce_add_sync(kAllLanes, added & 0xFFFF), high = __reduce_add_sync(kAllLanes, added >> 16);
    if (index == threadIdx.x % 32) limb += low + (high << 16);
  }
}

KERNEL(kThreads) add_squares(const PiecesParams p) {
  constexpr int kTogether = 4, kLoads = 4;  // one short row is too few loads in flight
  await_previous_kernel();
  int lane = threadIdx.x % 32;
  unsigned long long limb = 0;
  for_pieces(p, [&](const Piece& own) {
    bool counts = !p.ids || p.ids[own.row] >= p.least;
    float square = own.factored_norm * own.factored_norm;
    for (uint32_t lanes = __ballot_sync(kAllLanes, own.count > 0); lanes;) {
      Piece pieces[kTogether];
      int owners[kTogether];
      float sums[kTogether] = {};
      UNROLL for (int n = 0; n < kTogether; n++) owners[n] = __ffs(lanes) - 1, pieces[n] = own.next(lanes);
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
        if (lane == owners[n]) square = sums[n];
      }
    }
    add_to_limbs(limb, counts ? square : 0);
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

// Path: hopper
// A chain that starts with HSTU attention, for a few short histories: a whole block of the model in one launch.
// A block takes one strip of queries, and each of its warps every 16th of the strips of keys that it meets.
#include "chain.cuh"
#include "relative_bias.cuh"
#include "strips.cuh"

struct AttendingParams {
  ChainParams chain;
  Columns q, k, v;
  RelativeBias bias;
  const int* schedule;
  int fingerprint, heads, head_size, head_stride;
  float alpha, scale;
};

constexpr int kChainWarps = kThreads / 32, kSliceCols = 32, kSlices = 2;

// 16 rows of a slice of 32 columns, straight from global memory: a lane has 8 neighbouring columns of two rows.
// The tensor cores then see the columns in another order, which is the same for every operand.
struct Slice {
  uint4 halves[2];

  DEVICE uint32_t word(int half, int i) const { return i == 0 ? halves[half].x : i == 1 ? halves[half].y : i == 2 ? halves[half].z : halves[half].w; }
};

DEVICE uint32_t transposed(uint32_t matrix) {
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  return matrix;
}

// Works on a pair of slices at a time: two narrow heads, or a wide one.
struct StripAttention {
  const AttendingParams& p;
  const ScheduleHeader& header;
  const Strip own;
  const Strip* met;
  const int warp = warp_uniform(threadIdx.x / 32), lane = threadIdx.x % 32;
  const bool wide = p.head_stride > kSliceCols;
  const StripPlace at;
  Strip other;          // the strip of keys that this warp meets next
  StripScores offsets;  // and what is added to every head's halved scores

  DEVICE int head_of(int slice) const { return wide ? slice / kSlices : slice; }
  DEVICE int start_of(int slice) const { return wide ? slice % kSlices * kSliceCols : 0; }

  // It reads nothing that the kernel before writes.
  DEVICE void meet(int index) {
    constexpr float kHidden = -1e20f;
    other = met[index];
    const StepBias<true> lookup{.cells = p.bias.cells};
    const int centre = p.bias.centre;
    UNROLL for (int i = 0; i < kStripValues; i++) {
      int distance = other.position + at.col(i) - own.position - at.row(i);
      offsets[i] = 0;
      if (p.bias.position) {
        int64_t gap = p.bias.query_times[own.row + min(at.row(i), int(own.rows) - 1)] - p.bias.key_times[other.row + min(at.col(i), int(other.rows) - 1)];
        offsets[i] = (p.bias.time[lookup.bucket_of(gap)] + p.bias.position[max(min(centre + distance, 2 * centre), 0)]) * (p.alpha / 2);
      }
      if (distance < -header.mask.before || distance > header.mask.after) offsets[i] = kHidden;
    }
  }

  // The values of a head that lie from this lane's first column of a slice on.
  DEVICE int count_of(int slice) const { return head_of(slice) < p.heads ? p.head_size - start_of(slice) - lane % 4 * kVector : 0; }

  DEVICE Slice fetch(const Columns& from, const Strip& strip, int slice) const {
    Slice s;
    UNROLL for (int half = 0; half < 2; half++) {
      int row = lane / 4 + 8 * half;
      s.halves[half] = Vector::fetch(from.at(strip.row + row, head_of(slice) * p.head_stride + start_of(slice) + lane % 4 * kVector), row < strip.rows ? count_of(slice) : 0);
    }
    return s;
  }

  DEVICE void add_met(float (&sums)[kSlices][4][4], int pair) const {
    Slice q[kSlices], k[kSlices], v[kSlices];
    UNROLL for (int n = 0; n < kSlices; n++) {
      q[n] = fetch(p.q, own, kSlices * pair + n), k[n] = fetch(p.k, other, kSlices * pair + n), v[n] = fetch(p.v, other, kSlices * pair + n);
    }
    StripScores scores[kSlices] = {};
    UNROLL for (int n = 0; n < kSlices; n++) {
      uint4 keep = Vector::trim(make_uint4(~0u, ~0u, ~0u, ~0u), count_of(kSlices * pair + n));
      const Slice mask{{keep, keep}};
      UNROLL for (int i = 0; i < 4; i += 2) {
        auto kept = [&](const Slice& s, int half, int word) { return s.word(half, word) & mask.word(half, word); };
        const uint32_t a[4] = {kept(q[n], 0, i), kept(q[n], 1, i), kept(q[n], 0, i + 1), kept(q[n], 1, i + 1)};
        UNROLL for (int half = 0; half < 2; half++) mma<bf16>(scores[n] + 4 * half, a, kept(k[n], half, i), kept(k[n], half, i + 1));
      }
    }
    UNROLL for (int n = 0; n < kSlices; n++) {
      uint32_t weights[4];
      auto weight = [&](int i) { return Silu(fmaf(wide ? scores[0][i] + scores[1][i] : scores[n][i], p.alpha / 2, offsets[i])).value(); };
      UNROLL for (int i = 0; i < 4; i++) weights[i] = pack_bf16(weight(2 * i), weight(2 * i + 1));
      UNROLL for (int i = 0; i < 4; i++) mma<bf16>(sums[n][i], weights, transposed(v[n].word(0, i)), transposed(v[n].word(1, i)));
    }
  }

  // Leaves the result in a chain's panels. `parts` is room for each warp's sums.
  DEVICE void run(uint32_t panels, float4* parts) {
    const int pairs = wide ? p.heads : (p.heads + 1) / kSlices, warps = min(int(own.met), kChainWarps);
    _Pragma("unroll 1") for (int pair = 0; pair < pairs; pair++) {
      if (warp < warps) {
        float sums[kSlices][4][4] = {};
        _Pragma("unroll 1") for (int index = warp; index < own.met; index += kChainWarps) {
          if (index > warp || pair > 0 && own.met > kChainWarps) meet(index);
          add_met(sums, pair);
        }
        UNROLL for (int i = 0; i < 4 * kSlices; i++) {
          const float* four = sums[i / 4][i % 4];
          parts[(warp * 4 * kSlices + i) * 32 + lane] = {four[0], four[1], four[2], four[3]};
        }
      }
      __syncthreads();
      if (warp < 4 * kSlices) {  // a warp adds up one product's sums: two columns of two rows a lane
        float4 total = {};
        _Pragma("unroll 4") for (int from = 0; from < warps; from++) {
          float4 part = parts[(from * 4 * kSlices + warp) * 32 + lane];
          total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
        }
        int slice = kSlices * pair + warp / 4, in_head = start_of(slice) + lane % 4 * kVector, word = warp % 4, count = count_of(slice) - 2 * word;
        if (head_of(slice) < p.heads && in_head < p.head_stride) {
          uint32_t unit = (head_of(slice) * p.head_stride + in_head) / kVector, keep = count > 1 ? ~0u : count > 0 ? 0xFFFF : 0;
          auto* to = static_cast<uint32_t*>(__cvta_shared_to_generic(panels + unit / kPanelUnits * kStripRows * 128 + swizzled(lane / 4, unit % kPanelUnits))) + word;
          to[0] = pack_bf16(total.x * p.scale, total.y * p.scale) & keep;
          to[8 * 32] = pack_bf16(total.z * p.scale, total.w * p.scale) & keep;
        }
      }
      __syncthreads();
    }
  }
};

template <int Width>
DEVICE void attending(const AttendingParams& p) {
  using C = Chain<Width, kStripRows, false>;
  uint8_t* shared_memory = dynamic_shared_memory();
  if (!p.chain.fixed) await_previous_kernel();
  const ScheduleHeader& header = *reinterpret_cast<const ScheduleHeader*>(p.schedule);
  const StripLists& lists = *reinterpret_cast<const StripLists*>(&header + 1);
  auto strips = [&](int side) { return reinterpret_cast<const Strip*>(p.schedule + lists.offset[side]); };
  const Strip own = header.fingerprint == p.fingerprint && blockIdx.x < lists.count[0] ? strips(0)[blockIdx.x] : Strip{};
  StripAttention attention{p, header, own, strips(1) + own.first_met};
  auto products = C::multiplier(p.chain, shared_memory);
  const int rows = warp_uniform(own.rows);
  if (rows > 0) products.start();
  if (attention.warp < own.met) attention.meet(attention.warp);
  await_previous_kernel();
  if (rows == 0) return;
  C chain{p.chain, products, shared_address(shared_memory) + kHeaderBytes, own.row, rows};
  auto loads = chain.load(p.chain.rounds[0], C::pass_row());
  loads.added[0] = {};  // nothing is added to attention, and the registers are needed
  attention.run(chain.result(0), static_cast<float4*>(__cvta_shared_to_generic(chain.result(kGroups + Width / kPanelCols))));
  chain.finish(loads);
}

KERNEL(kThreads, 1) chain_attention_64(const __grid_constant__ AttendingParams p) { attending<64>(p); }
KERNEL(kThreads, 1) chain_attention_128(const __grid_constant__ AttendingParams p) { attending<128>(p); }

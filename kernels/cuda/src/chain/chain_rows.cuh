// The part of a round that goes row by row. A few lanes share a row, and each has the same columns of every row that it takes.
#pragma once

#include "chain_params.cuh"

#define RARELY(condition) __builtin_expect(bool(condition), 0)

DEVICE uint4 operator&(uint4 a, uint4 b) { return {a.x & b.x, a.y & b.y, a.z & b.z, a.w & b.w}; }
DEVICE Vector widened(uint4 bits) { return Vector::widen(bits, kVector); }

// Half of each value, which is exact, for Silu.
DEVICE Vector halved(uint4 bits) {
  auto half = [](uint32_t& pair) { asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(0x3F003F00)); };
  half(bits.x), half(bits.y), half(bits.z), half(bits.w);
  return widened(bits);
}

DEVICE uint4 silu_of(uint4 bits) {
  Vector values = halved(bits);
  UNROLL for (float& value : values.values) value = Silu(value).value();
  return values.narrow();
}

DEVICE uint4 load_shared(uint32_t address) {
  uint4 v;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];" : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(address) : "memory");
  return v;
}

DEVICE void store_shared(uint32_t address, uint4 v) {
  asm volatile("st.shared.v4.b32 [%4], {%0, %1, %2, %3};" ::"r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "r"(address) : "memory");
}

// These take no branch, which the compiler would give each.
DEVICE void load_if(bool wanted, uint4& v, const bf16* from) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %5, 0;\n@p ld.global.v4.b32 {%0, %1, %2, %3}, [%4];\n}"
               : "+r"(v.x), "+r"(v.y), "+r"(v.z), "+r"(v.w)
               : "l"(from), "r"(int(wanted)));
}

DEVICE void store_if(bool wanted, bf16* to, uint4 v) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %5, 0;\n@p st.global.v4.b32 [%4], {%0, %1, %2, %3};\n}" ::"r"(v.x), "r"(v.y), "r"(v.z), "r"(v.w), "l"(to),
               "r"(int(wanted)));
}

// Brings a line of a row as far as the L2 cache.
DEVICE void prefetch_if(bool wanted, const Columns& matrix, int row, int col) {
  asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n@p prefetch.global.L2 [%0];\n}" ::"l"(matrix.at(row, col)), "r"(int(wanted & col < matrix.count)));
}

// Stores the first `count` values of a vector, if a row ends inside it.
DEVICE void store_part(bf16* to, uint4 bits, int count) {
  count = count < kVector ? max(count, 0) : 0;
  if (count & 4) *reinterpret_cast<uint2*>(to) = {bits.x, bits.y};
  uint2 rest = count & 4 ? uint2{bits.z, bits.w} : uint2{bits.x, bits.y};
  if (count & 2) *reinterpret_cast<uint32_t*>(to + (count & 4)) = rest.x;
  if (count & 1) to[count & 6] = __ushort_as_bfloat16(count & 2 ? rest.y : rest.x);
}

// The same for any count. `ragged` says whether any row ends inside a vector.
DEVICE void store_bits(bf16* to, uint4 bits, int count, bool ragged) {
  store_if(count >= kVector, to, bits);
  if (ragged) store_part(to, bits, count);
}

template <int Lanes>
DEVICE float2 row_sums(float2 sums) {
  UNROLL for (int distance = 1; distance < Lanes; distance *= 2) {
    sums = {sums.x + __shfl_xor_sync(kAllLanes, sums.x, distance), sums.y + __shfl_xor_sync(kAllLanes, sums.y, distance)};
  }
  return sums;
}

template <int Width, int Vectors, bool Backward>
struct RowWork {
  static constexpr int kLanes = Width / kVector / Vectors, kVectors = Vectors;
  using Bits = uint4[Vectors];

  // What a row needs from global memory, which is read well before its use.
  struct Loads {
    Bits added = {}, gate = {}, x = {}, residual = {};
    int64_t key = 0;
  };

  const Round& round;
  const bool stores;  // blocks that split the last product all compute the rounds, and the first stores their results
  Bits keep;          // of the norm's columns, those that hold values

  static DEVICE uint32_t unit(int v) { return threadIdx.x % kLanes + v * kLanes; }
  static DEVICE int col(int v) { return unit(v) * kVector; }

  DEVICE RowWork(const Round& round, bool stores) : round(round), stores(stores) {
    UNROLL for (int v = 0; v < Vectors; v++) {
      uint32_t bits = 0;
      UNROLL for (int word = v * kLanes / 4; word < (v + 1) * kLanes / 4; word++) bits = unit(v) / 4 == word ? round.norm.valid[word] : bits;
      bits >>= unit(v) % 4 * kVector;
      auto pair = [&](int i) { return ((bits >> i & 1) | (bits >> i & 2) << 15) * 0xFFFF; };
      keep[v] = {pair(0), pair(2), pair(4), pair(6)};
    }
  }

  static DEVICE Loads load(const Round& round, uint32_t row, bool live) {
    Loads loads;
    if (Backward) {
      fetch(loads.x, round.norm.x, row, live), fetch(loads.residual, round.norm.residual, row, live);
    } else {
      fetch(loads.added, round.residual, row, live);
    }
    fetch(loads.gate, round.norm.gate, row, live);
    if (round.norm.dropout.random.keys && live) loads.key = round.norm.dropout.random.keys[row];
    return loads;
  }

  static DEVICE void fetch(Bits& bits, const Columns& matrix, uint32_t row, bool live) {
    const bf16* from = matrix.at(row, col(0));
    UNROLL for (int v = 0; v < Vectors; v++) load_if(live & col(v) < matrix.count, bits[v], from + v * kLanes * kVector);
  }

  DEVICE void store(const Columns& matrix, const Bits& bits, uint32_t row, bool live) const {
    if (!matrix) return;
    bf16* to = matrix.at(row, col(0));
    const int count = live && stores ? matrix.count : 0;
    UNROLL for (int v = 0; v < Vectors; v++) store_if(col(v) + kVector <= count, to + v * kLanes * kVector, bits[v]);
    if (matrix.count % kVector == 0) return;
    UNROLL for (int v = 0; v < Vectors; v++) store_part(to + v * kLanes * kVector, bits[v], count - col(v));
  }

  // Takes a row from the product's result, if there is one, to the round's.
  DEVICE void run(Bits& bits, Loads& loads, uint32_t row, bool live) const {
    if (Backward && RARELY(round.residual)) fetch(loads.added, round.residual, row, live);
    if (round.product.panels == 0) {
      UNROLL for (int v = 0; v < Vectors; v++) bits[v] = loads.added[v];
    } else {
      if (!Backward && RARELY(round.activates)) activate(bits, row, live);
      if (round.residual) add(bits, loads.added);
      store(round.product.out, bits, row, live);
    }
    if (RARELY(round.norm.kind == kNoNorm)) {
      UNROLL for (int v = 0; v < Vectors; v++) bits[v] = bits[v] & keep[v];
      return;
    }
    Backward ? norm_backward(bits, loads, row, live) : norm_forward(bits, loads);
    store(round.norm.out, bits, row, live);
  }

  static DEVICE void add(Bits& sums, const Bits& terms) {
    auto sum = [](uint32_t& a, uint32_t b) { asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b)); };
    UNROLL for (int v = 0; v < Vectors; v++) sum(sums[v].x, terms[v].x), sum(sums[v].y, terms[v].y), sum(sums[v].z, terms[v].z), sum(sums[v].w, terms[v].w);
  }

  DEVICE void activate(Bits& bits, uint32_t row, bool live) const {
    uint32_t random = live ? round.dropout.row(row) : 0;
    UNROLL for (int v = 0; v < Vectors; v++) {
      Vector values = widened(bits[v]);
      UNROLL for (float& value : values.values) value = round.relu && value < 0 ? 0 : value;
      round.dropout.apply(values, random, col(v));
      bits[v] = values.narrow();
    }
  }

  struct Normed : NormFactors {
    Vector unit[Vectors];  // anything finite where a column holds no value
  };

  DEVICE Normed normalise(const Bits& bits) const {
    Normed n;
    float2 sums = {-0.f, -0.f};
    UNROLL for (int v = 0; v < Vectors; v++) {
      n.unit[v] = widened(bits[v] & keep[v]);
      sums = {sums.x + n.unit[v].sum(), sums.y + n.unit[v].dot(n.unit[v])};
    }
    static_cast<NormFactors&>(n) = round.norm.factors(row_sums<kLanes>(sums));
    UNROLL for (Vector& part : n.unit) {
      UNROLL for (float& value : part.values) value = fmaf(value, n.inverse_norm, n.shift);
    }
    return n;
  }

  DEVICE void drop(Vector (&values)[Vectors], int64_t key) const {
    const Dropout& dropout = round.norm.dropout;
    if (!dropout.random.keys) return;
    uint32_t random = Random{&key, dropout.random.stream}.row(0);
    UNROLL for (int v = 0; v < Vectors; v++) dropout.apply(values[v], random, col(v));
  }

  DEVICE void norm_forward(Bits& bits, const Loads& loads) const {
    const NormStage& p = round.norm;
    Normed n = normalise(bits);
    if (RARELY(p.weight)) {
      UNROLL for (int v = 0; v < Vectors; v++) {
        int count = p.out.count - col(v);
        Vector weight = Vector::load(p.weight + col(v), count), bias = Vector::load(p.bias + col(v), p.bias ? count : 0);
        UNROLL for (int i = 0; i < kVector; i++) n.unit[v][i] = fmaf(n.unit[v][i], weight[i], bias[i]);
      }
    }
    if (p.gate) {
      UNROLL for (int v = 0; v < Vectors; v++) {
        Vector gate = widened(loads.gate[v]);
        UNROLL for (int i = 0; i < kVector; i++) n.unit[v][i] *= gate[i];
      }
    }
    drop(n.unit, loads.key);
    UNROLL for (int v = 0; v < Vectors; v++) bits[v] = n.unit[v].narrow() & keep[v];
  }

  DEVICE void norm_backward(Bits& bits, const Loads& loads, uint32_t row, bool live) const {
    const NormStage& p = round.norm;
    Normed n = normalise(loads.x);
    Vector d_unit[Vectors];
    UNROLL for (int v = 0; v < Vectors; v++) d_unit[v] = widened(bits[v] & keep[v]);
    drop(d_unit, loads.key);
    if (p.gate) {
      UNROLL for (int v = 0; v < Vectors; v++) {
        Vector gate = widened(loads.gate[v] & keep[v]), d_gate;
        UNROLL for (int i = 0; i < kVector; i++) d_gate[i] = d_unit[v][i] * n.unit[v][i], d_unit[v][i] *= gate[i];
        bits[v] = d_gate.narrow();
      }
      store(p.d_gate, bits, row, live);
    }
    float2 sums = {-0.f, -0.f};
    UNROLL for (int v = 0; v < Vectors; v++) sums = {sums.x + d_unit[v].sum(), sums.y + d_unit[v].dot(n.unit[v])};
    sums = row_sums<kLanes>(sums);
    float share = -p.inverse_width * n.inverse_norm, mean = p.kind == kLayerNorm ? sums.x * share : 0, along = n.floored ? 0 : sums.y * share;
    UNROLL for (int v = 0; v < Vectors; v++) {
      Vector d_x = widened(loads.residual[v]);
      UNROLL for (int i = 0; i < kVector; i++) d_x[i] += fmaf(d_unit[v][i], n.inverse_norm, fmaf(n.unit[v][i], along, mean));
      bits[v] = d_x.narrow() & keep[v];
    }
  }
};

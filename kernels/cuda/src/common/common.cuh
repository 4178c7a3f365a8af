// What every kernel shares: tensors, live rows, and vectors of eight values.
// A kernel takes one struct, which its launcher mirrors field by field in Go.
#pragma once

#include <cuda_bf16.h>
#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define KERNEL(...) extern "C" __global__ void __launch_bounds__(__VA_ARGS__)
#define UNROLL _Pragma("unroll")

// Which path is being compiled. Test it with #if.
#define HOPPER (__CUDA_ARCH__ >= 900)

using bf16 = __nv_bfloat16;

constexpr unsigned kAllLanes = 0xFFFFFFFF;
constexpr int kVector = 8;  // bf16 values in a 16-byte access

// Of one block. The Ampere path keeps within what sm_86 and sm_89 have.
constexpr int kMaxSharedBytes = (HOPPER ? 227 : 99) << 10;

template <class T>
struct Matrix {
  T* data;
  int64_t stride;

  DEVICE T* row(int64_t index) const { return data + index * stride; }
  DEVICE explicit operator bool() const { return data != nullptr; }
};

// A tensor's capacity, and where its count of live rows is kept, if anywhere.
struct Extent {
  const int* live;
  int rows, cols;

  DEVICE int live_rows() const { return live ? max(min(*live, rows), 0) : rows; }
};

// On Hopper every kernel is launched while the one before it still runs. It must call this
// before it touches global memory, and before any of its blocks returns.
DEVICE void await_previous_kernel() {
#if HOPPER
  asm volatile("griddepcontrol.wait;\ngriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

DEVICE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

DEVICE int64_t global_thread() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

DEVICE uint32_t pack_bf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
DEVICE float low_bf16(uint32_t pair) { return __uint_as_float(pair << 16); }
DEVICE float high_bf16(uint32_t pair) { return __uint_as_float(pair & 0xFFFF0000); }

DEVICE float fast_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

// With h = z/2 and t = tanh(h), silu(z) = h + h·t and 2·silu′(z) = (1 + t)(1 + h − h·t):
// one special-function instruction serves both.
struct Silu {
  float half, tanh;

  DEVICE explicit Silu(float half_z) : half(half_z), tanh(fast_tanh(half_z)) {}
  DEVICE float value() const { return fmaf(half, tanh, half); }
  DEVICE float twice_gradient(float upstream) const {
    float scaled = fmaf(upstream, tanh, upstream);
    return fmaf(scaled, fmaf(-half, tanh, half), scaled);
  }
};

// Eight neighbouring values of a row. `count` says how many of them lie inside it,
// and may be any number. Addresses are aligned to 16 bytes.
struct Vector {
  float values[kVector];

  DEVICE float& operator[](int i) { return values[i]; }
  DEVICE float operator[](int i) const { return values[i]; }

  // Loading and widening are apart so that several loads can be in flight.
  static DEVICE uint4 fetch(const bf16* from, int count) {
    return count > 0 ? *reinterpret_cast<const uint4*>(from) : make_uint4(0, 0, 0, 0);
  }

  // Zeroes what lies outside the row.
  static DEVICE uint4 trim(uint4 bits, int count) {
    if (count >= kVector) return bits;
    auto mask = [&](int first) { return count > first + 1 ? 0xFFFFFFFF : count > first ? 0xFFFF : 0; };
    return make_uint4(bits.x & mask(0), bits.y & mask(2), bits.z & mask(4), bits.w & mask(6));
  }

  static DEVICE Vector widen(uint4 bits, int count) {
    bits = trim(bits, count);
    return {{low_bf16(bits.x), high_bf16(bits.x), low_bf16(bits.y), high_bf16(bits.y),  //
             low_bf16(bits.z), high_bf16(bits.z), low_bf16(bits.w), high_bf16(bits.w)}};
  }

  static DEVICE Vector load(const bf16* from, int count) { return widen(fetch(from, count), count); }

  static DEVICE Vector load(const float* from, int count) {
    if (count >= kVector) {
      float4 a = reinterpret_cast<const float4*>(from)[0], b = reinterpret_cast<const float4*>(from)[1];
      return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
    }
    Vector v;
    UNROLL for (int i = 0; i < kVector; i++) v[i] = i < count ? from[i] : 0;
    return v;
  }

  DEVICE uint4 narrow() const {
    return make_uint4(pack_bf16(values[0], values[1]), pack_bf16(values[2], values[3]),
                      pack_bf16(values[4], values[5]), pack_bf16(values[6], values[7]));
  }

  DEVICE void store(bf16* to, int count) const {
    if (count >= kVector) {
      *reinterpret_cast<uint4*>(to) = narrow();
    } else {
      UNROLL for (int i = 0; i < kVector; i++) if (i < count) to[i] = __float2bfloat16(values[i]);
    }
  }

  DEVICE void store(float* to, int count) const {
    if (count >= kVector) {
      reinterpret_cast<float4*>(to)[0] = make_float4(values[0], values[1], values[2], values[3]);
      reinterpret_cast<float4*>(to)[1] = make_float4(values[4], values[5], values[6], values[7]);
    } else {
      UNROLL for (int i = 0; i < kVector; i++) if (i < count) to[i] = values[i];
    }
  }

  DEVICE void atomic_add_to(float* to, int count) const {
#if HOPPER
    if (count >= kVector) {
      atomicAdd(reinterpret_cast<float4*>(to), make_float4(values[0], values[1], values[2], values[3]));
      atomicAdd(reinterpret_cast<float4*>(to) + 1, make_float4(values[4], values[5], values[6], values[7]));
      return;
    }
#endif
    UNROLL for (int i = 0; i < kVector; i++) if (i < count) atomicAdd(to + i, values[i]);
  }

  DEVICE float sum() const {
    float total = 0;
    UNROLL for (float value : values) total += value;
    return total;
  }

  DEVICE float dot(const Vector& other) const {
    float total = 0;
    UNROLL for (int i = 0; i < kVector; i++) total = fmaf(values[i], other[i], total);
    return total;
  }
};

// Thin wrappers of Hopper's PTX for barriers, the copy engine and warp roles.
#pragma once

#include "common.cuh"

constexpr int kWarpgroup = 128;

struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

DEVICE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// Tells the compiler that a value is the same across the warp, so it can use uniform registers.
DEVICE int warp_uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

// True in one lane of a converged warp.
DEVICE bool elect_one() {
  uint32_t elected;
  asm volatile("{\n.reg .pred p;\nelect.sync _|p, 0xFFFFFFFF;\nselp.u32 %0, 1, 0, p;\n}" : "=r"(elected));
  return elected;
}

template <int Registers>
DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// A barrier among some of a block's warps. Id 0 is __syncthreads'.
DEVICE void sync_threads(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// An mbarrier in shared memory.
struct Barrier {
  uint64_t state;

  DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }
  DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  DEVICE void arrive_expecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
  }
  // Arrives once this thread's earlier copy_async calls have landed.
  DEVICE void arrive_after_copies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(this)) : "memory");
  }
  // Waits for the end of the phase with this parity. On a new barrier, parity 1 has ended.
  DEVICE void wait(int parity) {
    asm volatile("{\n.reg .pred p;\nretry:\nmbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n@!p bra retry;\n}" ::"r"(
                     shared_address(this)),
                 "r"(parity)
                 : "memory");
  }
};

// Makes initialised barriers visible to the copy engine; a block-wide sync must follow.
DEVICE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// Makes ordinary writes to shared memory visible to the copy engine and the tensor cores.
DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A place in a ring of stages, and the parity of the lap.
template <int Stages>
struct Cursor {
  int stage = 0, parity = 0;

  DEVICE void advance() {
    if (++stage == Stages) stage = 0, parity ^= 1;
  }
};

DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory"); }

// Coordinates are innermost first, and may lie outside the tensor.
DEVICE void tma_load(void* to, const TensorMap& map, Barrier& done, int x, int y) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], [%2];" ::
                   "r"(shared_address(to)),
               "l"(&map), "r"(shared_address(&done)), "r"(x), "r"(y)
               : "memory");
}

DEVICE void tma_load(void* to, const TensorMap& map, Barrier& done, int x, int y, int z) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(
          shared_address(to)),
      "l"(&map), "r"(shared_address(&done)), "r"(x), "r"(y), "r"(z)
      : "memory");
}

// Copies one value of 4, 8 or 16 bytes from global to shared memory without waiting for it.
template <class T>
DEVICE void copy_async(T* to, const T* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from), "n"(sizeof(T)) : "memory");
}

// Stores four 8×8 bf16 matrices. Lane l gives the address of row l % 8 of matrix l / 8.
DEVICE void store_matrices(void* row, uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)), "r"(a), "r"(b),
               "r"(c), "r"(d)
               : "memory");
}

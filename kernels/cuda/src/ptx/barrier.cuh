// Synchronisation within a block, on both paths.
#pragma once

#include "common.cuh"

constexpr int kWarpgroup = 128;

// Tells the compiler that a value is the same across the warp, so it can use uniform registers.
DEVICE int warp_uniform(int value) { return __shfl_sync(kAllLanes, value, 0); }

// A barrier among some of a block's warps. Id 0 is __syncthreads'.
DEVICE void sync_threads(int id, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory"); }

// Copies one value of 4, 8 or 16 bytes from global to shared memory without waiting for it.
template <class T>
DEVICE void copy_async(T* to, const T* from) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(shared_address(to)), "l"(from), "n"(sizeof(T)) : "memory");
}

DEVICE void await_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// An mbarrier in shared memory.
struct Barrier {
  uint64_t state;

  DEVICE void init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
  }
  DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  // With a branch instead, the compiler can lose sight of the warp's converging again.
  DEVICE void arrive_if(bool arrives) {
    asm volatile("{\n.reg .pred p;\nsetp.ne.b32 p, %1, 0;\n@p mbarrier.arrive.shared::cta.b64 _, [%0];\n}" ::"r"(shared_address(this)),
                 "r"(int(arrives))
                 : "memory");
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
#if HOPPER
    asm volatile("{\n.reg .pred p;\nretry:\nmbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;\n@!p bra retry;\n}" ::"r"(
                     shared_address(this)),
                 "r"(parity)
                 : "memory");
#else
    // Ampere has no blocking wait, and a spinning warp takes issue slots from working ones.
    asm volatile("{\n.reg .pred p;\nretry:\nmbarrier.test_wait.parity.shared::cta.b64 p, [%0], %1;\n@p bra done;\n"
                 "nanosleep.u32 32;\nbra retry;\ndone:\n}" ::"r"(shared_address(this)),
                 "r"(parity)
                 : "memory");
#endif
  }
};

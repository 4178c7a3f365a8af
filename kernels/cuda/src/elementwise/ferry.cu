// Path: hopper
// A small copy to pinned host memory, by one block. The host sees it sooner than one by the copy engine.
#include "common.cuh"

struct FerryParams {
  const uint8_t* from;
  uint8_t* to;
  uint32_t* arrived;  // set to `serial` when the host can read everything
  uint32_t bytes, serial;
};

KERNEL(1024) ferry(const FerryParams p) {
  await_previous_kernel();
  const uint32_t thread = threadIdx.x, vectors = p.bytes / sizeof(uint4), rest = vectors * sizeof(uint4) + thread;
  if (thread < vectors) reinterpret_cast<uint4*>(p.to)[thread] = reinterpret_cast<const uint4*>(p.from)[thread];
  if (rest < p.bytes) p.to[rest] = p.from[rest];
  __syncthreads();
  if (thread == 0) asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(p.arrived), "r"(p.serial) : "memory");
}

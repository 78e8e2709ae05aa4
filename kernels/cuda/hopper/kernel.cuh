/* The frame of a kernel that needs sm_90a: its warpgroups, its shared memory, and what keeps it out
 * of the code for other GPUs. Its body goes within `if constexpr (COMPILING_FOR_HOPPER)`. */
#ifndef KERNELS_CUDA_HOPPER_KERNEL_CUH
#define KERNELS_CUDA_HOPPER_KERNEL_CUH

#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/intrinsics.cuh"

namespace hopper {

constexpr int ARCHITECTURE = 90;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool COMPILING_FOR_HOPPER = true;
#else
constexpr bool COMPILING_FOR_HOPPER = false;
#endif

constexpr int GROUP_WARPS = 4;
constexpr int GROUP_THREADS = GROUP_WARPS * WARP_THREADS;

/* The swizzle of a tile in shared memory repeats after this many bytes, from an aligned address. */
constexpr int SWIZZLE_BYTES = 1024;

DEVICE int lane_index() {
  return threadIdx.x % WARP_THREADS;
}

/* True in one lane. The assembler then knows that a copy is issued once, and needs no loop. */
DEVICE bool is_elected() {
  uint32_t elected;
  asm volatile("{\n.reg .pred one;\nelect.sync _|one, 0xFFFFFFFF;\nselp.u32 %0, 1, 0, one;\n}"
               : "=r"(elected));
  return elected;
}

/* A warpgroup gives registers back to its block, or takes them. */
template <int REGISTERS>
DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <int REGISTERS>
DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

template <typename Layout>
DEVICE Layout &shared_memory() {
  extern __shared__ __align__(SWIZZLE_BYTES) char dynamic_shared[];
  return *(Layout *)dynamic_shared;
}

/* For any other architecture the kernels are empty. This bound on their threads shows it. */
constexpr int launch_bound(int threads) {
  return COMPILING_FOR_HOPPER ? threads : WARP_THREADS;
}

/* Whether the GPU has been given real code for the kernel, which may then use that much memory. */
template <typename Kernel>
bool prepare_kernel(Kernel kernel, int threads, int shared_bytes) {
  cudaFuncAttributes attributes;
  return cuda_ok(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes") &&
         attributes.maxThreadsPerBlock >= threads &&
         cuda_ok(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                      shared_bytes),
                 "cudaFuncSetAttribute");
}

} // namespace hopper

#endif

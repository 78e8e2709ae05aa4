/* Hopper's asynchronous copies, and the barriers in shared memory that order them. */
#ifndef KERNELS_CUDA_ATTENTION_HOPPER_PIPELINE_CUH
#define KERNELS_CUDA_ATTENTION_HOPPER_PIPELINE_CUH

#include "kernels/cuda/common.cuh"

#include <cuda.h>

namespace hopper {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr bool COMPILING_FOR_HOPPER = true;
#else
constexpr bool COMPILING_FOR_HOPPER = false;
#endif

constexpr int GROUP_WARPS = 4;
constexpr int GROUP_THREADS = GROUP_WARPS * WARP_THREADS;

DEVICE uint32_t shared_address(const void *pointer) {
  return (uint32_t)__cvta_generic_to_shared(pointer);
}

DEVICE int lane_index() {
  return threadIdx.x % WARP_THREADS;
}

/* The shuffle tells the compiler that a warp's lanes agree, so it can use uniform registers. */
template <typename T>
DEVICE T uniform(T value) {
  return __shfl_sync(ALL_LANES, value, 0);
}

/* A phase ends when all arrivals, and all bytes that they announced, have come. */
struct barrier {
  uint64_t state;

  DEVICE void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)),
                 "r"(arrivals)
                 : "memory");
  }

  DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  /* One arrival for a whole warp. A branch here would hide from the assembler that the warp stays
   * together, and cost it the uniform registers. */
  DEVICE void arrive_warp() {
    __syncwarp();
    asm volatile("{\n"
                 ".reg .pred first;\n"
                 "elect.sync _|first, 0xFFFFFFFF;\n"
                 "@first mbarrier.arrive.shared::cta.b64 _, [%0];\n"
                 "}" ::"r"(shared_address(this))
                 : "memory");
  }

  DEVICE void arrive_expecting(uint32_t bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
        "r"(bytes)
        : "memory");
  }

  DEVICE void wait(uint32_t parity) {
    asm volatile("{\n"
                 ".reg .pred done;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
                 "@!done bra again;\n"
                 "}" ::"r"(shared_address(this)),
                 "r"(parity)
                 : "memory");
  }
};

/* Guards a ring of buffers. Its uses are numbered from 0, and use n has buffer stage(n). */
template <uint32_t STAGES>
struct pipeline {
  barrier full[STAGES], empty[STAGES];

  static DEVICE uint32_t stage(uint32_t use) {
    return use % STAGES;
  }

  DEVICE void initialize(int writers, int readers) {
    for (uint32_t i = 0; i < STAGES; i++) {
      full[i].initialize(writers);
      empty[i].initialize(readers);
    }
  }

  /* Waits until the buffer may be written, and gives the barrier that says when it has been. */
  DEVICE barrier &acquire(uint32_t use) {
    empty[stage(use)].wait((use / STAGES + 1) % 2);
    return full[stage(use)];
  }

  /* Waits until the buffer may be read, and gives the barrier that says when it has been. */
  DEVICE barrier &wait(uint32_t use) {
    full[stage(use)].wait(use / STAGES % 2);
    return empty[stage(use)];
  }

  /* The assembler moves a wait for products to the top of its basic block, ahead of the arithmetic
   * that should overlap them. Waiting again for a buffer in use starts a new block at no cost. */
  DEVICE void end_overlapped_work(uint32_t use) {
    wait(use);
  }

  /* Says that this warp has read the buffer. */
  DEVICE void release(uint32_t use) {
    empty[stage(use)].arrive_warp();
  }

  /* For a buffer that threads read themselves. Racecheck takes an arrival to speak for its own
   * thread alone, so each must arrive for the buffer to be checkable. */
  DEVICE void release_for_thread(uint32_t use) {
    empty[stage(use)].arrive();
  }
};

/* Orders this thread's ordinary accesses with those of the copy engine and the tensor cores. */
DEVICE void fence_shared_for_async() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

DEVICE void fence_global_for_async() {
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

DEVICE void copy_box_in(void *to, const CUtensorMap &map, const int (&at)[5], barrier &done) {
  asm volatile("cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(shared_address(to)),
               "l"(&map), "r"(shared_address(&done)), "r"(at[0]), "r"(at[1]), "r"(at[2]),
               "r"(at[3]), "r"(at[4])
               : "memory");
}

template <typename T>
DEVICE void copy_in(T &to, const T *from, barrier &done) {
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes "
               "[%0], [%1], %2, [%3];" ::"r"(shared_address(&to)),
               "l"(from), "n"((int)sizeof(T)), "r"(shared_address(&done))
               : "memory");
}

/* Stores or adds the floats of `from` to global memory, and waits until they are there. */
template <typename T>
DEVICE void copy_out(T *to, const T &from, bool add) {
  if (add)
    asm volatile(
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(to),
        "r"(shared_address(&from)), "n"((int)sizeof(T))
        : "memory");
  else
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to),
                 "r"(shared_address(&from)), "n"((int)sizeof(T))
                 : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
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

} // namespace hopper

#endif

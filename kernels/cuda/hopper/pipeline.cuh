/* Barriers in shared memory, within a block and across a cluster, and the rings that they guard. */
#ifndef KERNELS_CUDA_HOPPER_PIPELINE_CUH
#define KERNELS_CUDA_HOPPER_PIPELINE_CUH

#include "kernels/cuda/hopper/kernel.cuh"

namespace hopper {

DEVICE void wait_at(uint32_t barrier_address, uint32_t parity) {
  asm volatile("{\n.reg .pred done;\nagain:\n"
               "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
               "@!done bra again;\n}" ::"r"(barrier_address),
               "r"(parity)
               : "memory");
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
    wait_at(shared_address(this), parity);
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

DEVICE void cluster_synchronize() {
  __syncwarp();
  asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
}

/* Where the block of that rank in the cluster has its copy of a variable in shared memory. */
DEVICE uint32_t address_in_block(const void *own, uint32_t rank) {
  uint32_t address;
  asm volatile("mapa.shared::cluster.u32 %0, %1, %2;"
               : "=r"(address)
               : "r"(shared_address(own)), "r"(rank));
  return address;
}

DEVICE void arrive_at(uint32_t barrier_in_cluster, bool arrives) {
  __syncwarp();
  asm volatile("{\n.reg .pred arrives;\nsetp.ne.u32 arrives, %1, 0;\n"
               "@arrives mbarrier.arrive.shared::cluster.b64 _, [%0];\n}" ::"r"(barrier_in_cluster),
               "r"((uint32_t)arrives)
               : "memory");
}

} // namespace hopper

#endif

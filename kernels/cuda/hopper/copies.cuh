/* Asynchronous copies between global and shared memory (TMA). One thread starts each. A copy in
 * counts its bytes towards a barrier, and a uint32_t is an address in shared memory. */
#ifndef KERNELS_CUDA_HOPPER_COPIES_CUH
#define KERNELS_CUDA_HOPPER_COPIES_CUH

#include "kernels/cuda/hopper/pipeline.cuh"
#include "kernels/cuda/hopper/tensor_map.h"

namespace hopper {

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

DEVICE void copy_panel_in(uint32_t to, const CUtensorMap &map, int x, int y, barrier &done) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1, {%3, %4}], [%2];" ::"r"(to),
               "l"(&map), "r"(shared_address(&done)), "r"(x), "r"(y)
               : "memory");
}

DEVICE void copy_panel_out(const CUtensorMap &map, int x, int y, uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%2, %3}], [%1];" ::"l"(&map),
      "r"(from), "r"(x), "r"(y)
      : "memory");
}

/* Makes one group, which can be waited for, of the copies out that this thread has started. */
DEVICE void commit_copies_out() {
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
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
  commit_copies_out();
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

} // namespace hopper

#endif

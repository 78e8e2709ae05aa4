/* How CPU kernels use threads and vector instructions. */
#ifndef KERNELS_CPU_COMMON_PARALLEL_H
#define KERNELS_CPU_COMMON_PARALLEL_H

#include "gestalt/types.h"

/* Compiles a function for AVX2 as well, chosen when the library loads. Neither version fuses a
 * multiply with an add, so both give the same bits. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__AVX2__) &&                             \
    __has_attribute(target_clones)
#define MULTIVERSIONED __attribute__((target_clones("avx2", "default")))
#else
#define MULTIVERSIONED
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Goes before a loop in which no iteration reads what another writes, though an output may be the
 * very same memory as an input. Clang would warn of each that calls the C library. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

/* Does items [begin, end). `scratch` is this thread's own. A task may not allocate or raise. */
typedef void (*cpu_task)(const void *context, int64_t begin, int64_t end, void *scratch);

/* Shares `count` items among at most settings.cpu_threads threads. Each item takes about as long
 * as adding `cost` pairs of numbers. Small jobs, and jobs within a task, stay on this thread. Where
 * the ranges fall depends on the threads, so a result must not depend on it. */
void cpu_parallel(cpu_task task, const void *context, int64_t count, int64_t cost,
                  size_t scratch_bytes);

#endif

/* Switches that kernels read. */
#ifndef RUNTIME_SETTINGS_H
#define RUNTIME_SETTINGS_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

typedef struct device_settings {
  int cpu_threads;    /* the most that a kernel may use */
  bool deterministic; /* the same bits on every run and rank: no float atomics, no timed choice */
  bool matmul_tf32;   /* f32 matmuls may use TF32 */
  bool capturing;     /* launches are going into a CUDA graph: never wait for or time the device */
  /* In a dry run no kernel runs, no GPU is used, and tensors have no memory. The launches and the
   * device_ functions see to that. Other code that follows an array's address must test this. */
  bool no_kernels;
} device_settings;
extern device_settings settings;

GT_END_DECLS
#endif

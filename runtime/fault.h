/* Bad values that only a kernel can see, such as an index out of range. The kernel skips the
 * access and records the fault. It is raised after the kernel on the CPU, and at the next read on
 * the host for the GPU. */
#ifndef RUNTIME_FAULT_H
#define RUNTIME_FAULT_H

#include "gestalt/types.h"
#include "runtime/portable.h"

GT_BEGIN_DECLS

typedef enum fault_kind {
  FAULT_NONE,
  FAULT_INDEX,           /* value is outside [0, limit) */
  FAULT_LABEL,           /* value is outside [0, limit) and is not the ignored label */
  FAULT_START_NOT_ZERO,  /* the first sequence starts at value */
  FAULT_START_DECREASES, /* start `value` follows start `limit` */
  FAULT_START_OVERRUNS,  /* start `value` is past the `limit` tokens */
  FAULT_SEQUENCE_LONG,   /* a sequence has `value` tokens; the stated longest has `limit` */
  FAULT_KEY_LENGTH,      /* a key length is outside [0, limit] */
  FAULT_PROBABILITY,     /* one is outside [0, 1] */
  FAULT_WEIGHTS,         /* those of a draw are negative, not finite, or all zero */
  FAULT_GROUP_FALLS,     /* a group ends at `value`, but begins at `limit` */
  FAULT_GROUP_OVERRUNS,  /* a group ends at `value`, past the `limit` rows */
  FAULT_EXPERT,          /* value is outside [0, limit) */
} fault_kind;

typedef struct fault {
  int kind;
  int claimed; /* set by the first CPU thread to report */
  int64_t value, limit;
  int *claim; /* the same for GPU threads, in device memory, where atomics are safe */
} fault;

/* Where kernels on this device record a fault. The GPU's record is mapped host memory. */
fault *fault_record(gt_device device);
/* Raises and clears a recorded fault. Gives false if there was one. */
bool fault_raise(gt_device device);

/* Any number of threads may call this: the first one's fault is kept. */
PORTABLE void fault_report(fault *record, fault_kind kind, int64_t value, int64_t limit) {
#ifdef __CUDA_ARCH__
  if (atomicExch(record->claim, 1))
    return;
#else
  if (__atomic_exchange_n(&record->claimed, 1, __ATOMIC_RELAXED))
    return;
#endif
  record->value = value;
  record->limit = limit;
  record->kind = (int)kind;
}

GT_END_DECLS
#endif

/* Jobs that go wrong, mostly on rank 1, for the Python files here to watch from outside. */
#ifndef TESTS_FAULTS_JOBS_H
#define TESTS_FAULTS_JOBS_H

#include "tests/support/testing.h"

#include <gestalt.h>

typedef struct job {
  const char *name;
  void (*run)(void);
  bool starts_itself; /* it calls gt_init and gt_finalize, or leaves them out */
} job;

#define JOB(function)                                                                              \
  { #function, function }

/* Each list ends with an empty entry. */
extern const job FAILURES[], DISAGREEMENTS[];

extern bool at_fault;
/* A folder that the job may write in. */
extern const char *scratch;

gt_layout everywhere(gt_sbp sbp);
/* An all-reduce on the device. */
gt_tensor reduce(int64_t length, gt_dtype dtype);
/* NCCL connects at first use, which takes a while. */
void connect_ranks(void);
/* A graph that is ready to replay. Each run adds 4 to its result. */
gt_graph *captured_reduction(void);

#endif

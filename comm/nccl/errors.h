/* NCCL's failures, which end the job. Only a build with CUDA may include this. */
#ifndef COMM_NCCL_ERRORS_H
#define COMM_NCCL_ERRORS_H

#include <nccl.h>

void nccl_check(ncclResult_t status, const char *what);

/* Has a thread poll the communicator for a failure that comes after its call has returned, such as
 * a lost connection. */
void nccl_errors_follow(ncclComm_t communicator);
/* Must come before any of those communicators is destroyed. */
void nccl_errors_stop(void);

#endif

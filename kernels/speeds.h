/* How long a kernel takes on a GPU, from a profile of samples that `bench profile` has timed. */
#ifndef KERNELS_SPEEDS_H
#define KERNELS_SPEEDS_H

#include "runtime/list.h"

enum { WORK_SIZES = 3, WORK_NAME_BYTES = 48 };

/* What a launch does, in the terms of a profile. */
typedef struct kernel_work {
  const char *kernel, *dtype;
  double sizes[WORK_SIZES]; /* what its speed depends on, or zeros */
  double flops, bytes;
  double workspace_bytes; /* that the GPU's kernel allocates */
} kernel_work;

void speeds_clear(void);
/* The names are copied, and are shorter than WORK_NAME_BYTES. */
void speeds_add_sample(const kernel_work *work, double seconds);
/* Ends the list of samples. It is given what the smallest kernel takes. */
void speeds_fit(double least_seconds);
bool speeds_have_dtype(const char *dtype);

double speeds_seconds(const kernel_work *work);

#endif

/* A host buffer that other threads fill, and whose contents then go into tensors.
 *
 * For a GPU the buffer is pinned and has a twin on the device. It is uploaded to the twin on a
 * stream of its own, beside the running step, so the compute stream does only a short copy within
 * the device. For the CPU there is nothing to upload. The calls go round in the order below. */
#ifndef RUNTIME_STAGING_H
#define RUNTIME_STAGING_H

#include "gestalt/types.h"

typedef struct staging {
  char *host;
  size_t bytes;
  struct gpu_staging *gpu; /* NULL for the CPU */
} staging;

/* Destroy it even if this fails. */
bool staging_create(staging *s, gt_device device, size_t bytes);
void staging_destroy(staging *s);

/* From any thread. Returns once the upload is done, with NULL or the reason that it failed. */
const char *staging_upload(staging *s);
/* Copies uploaded bytes to the device's memory, in the order of the compute stream. The host buffer
 * may be refilled on return. */
bool staging_deliver(staging *s, void *to, size_t offset, size_t bytes);

/* The GPU's part of each, in staging_cuda.c or staging_absent.c. */
bool gpu_staging_create(staging *s);
void gpu_staging_destroy(staging *s);
const char *gpu_staging_upload(staging *s);
bool gpu_staging_deliver(staging *s, void *to, size_t offset, size_t bytes);

#endif

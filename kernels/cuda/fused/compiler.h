/* From a generated kernel's source to its machine code, by NVRTC or from the cache on disk. */
#ifndef KERNELS_CUDA_FUSED_COMPILER_H
#define KERNELS_CUDA_FUSED_COMPILER_H

#include <stdbool.h>
#include <stddef.h>

/* The caller frees `bytes`, which is NULL if there is no code. */
typedef struct machine_code {
  char *bytes;
  size_t size;
} machine_code;

typedef enum compiler_state {
  COMPILER_MISSING,
  COMPILER_OTHER_VERSION, /* its library functions may round differently from this build's */
  COMPILER_SAME_VERSION,
} compiler_state;

/* Loads NVRTC the first time. The rest need it, and may be called on any thread. */
compiler_state compiler_start(void);

machine_code compiler_recall(const char *source, int architecture);
/* Also stores the code in the cache. After a failure *log has NVRTC's message, to be freed. */
machine_code compiler_compile(const char *source, int architecture, char **log);

#endif

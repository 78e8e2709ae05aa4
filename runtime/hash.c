#include "runtime/hash.h"

#include <xxhash.h>

uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes) {
  return hash_mix(hash, XXH3_64bits(data, bytes));
}

uint64_t hash_text(uint64_t hash, const char *text) {
  return hash_bytes(hash, text, strlen(text));
}

uint64_t hash_shape(uint64_t hash, const gt_shape *shape) {
  for (int d = 0; d < shape->ndim; d++)
    hash = hash_mix(hash, (uint64_t)shape->dims[d]);
  return hash_mix(hash, (uint64_t)shape->ndim);
}

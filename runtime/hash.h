/* Hashes that are the same on every rank. They guard against accidents, not against an attacker. */
#ifndef RUNTIME_HASH_H
#define RUNTIME_HASH_H

#include "gestalt/types.h"

#include <string.h>

/* Adds one word to a hash. The order of the words counts. */
static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U + 1;
  return hash ^ hash >> 32;
}

/* These also add to the hash that they are given. */
uint64_t hash_bytes(uint64_t hash, const void *data, size_t bytes);
uint64_t hash_text(uint64_t hash, const char *text);
uint64_t hash_shape(uint64_t hash, const gt_shape *shape);

#endif

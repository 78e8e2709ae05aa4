/* A bounded table from byte strings to plans. It forgets the least recently used. */
#ifndef RUNTIME_CACHE_H
#define RUNTIME_CACHE_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* Give the first two fields and zero the rest: static cache plans = {1024, destroy_plan}. */
typedef struct cache {
  int capacity;                 /* a power of two */
  void (*destroy)(void *value); /* releases what a value refers to; may be NULL */
  int count;
  struct cache_entry **buckets;
  struct cache_entry *newest, *oldest;
  struct cache *next_in_use;
} cache;

/* Keys are compared byte by byte, so their padding must be zeroed. A value stays where it is
 * until `capacity` others have been used after it. */
void *cache_find(cache *table, const void *key, size_t key_bytes);
/* Adds a key that is not there yet, and gives its zeroed value. */
void *cache_add(cache *table, const void *key, size_t key_bytes, size_t value_bytes);
/* Forgets every entry. */
void cache_clear(cache *table);

/* Lowers the capacity of every cache, so that a short test sees much eviction. */
void caches_limit(int entries);
/* Empties every cache, at shutdown. */
void caches_clear(void);

GT_END_DECLS
#endif

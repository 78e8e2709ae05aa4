#include "runtime/cache.h"

#include "runtime/error.h"

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

typedef struct cache_entry {
  struct cache_entry *next_in_bucket, *newer, *older;
  uint64_t hash;
  size_t key_bytes;
  const char *key; /* stored after the value */
  alignas(max_align_t) char value[];
} entry;

static cache *in_use;
static int most_entries = INT_MAX;

void caches_limit(int entries) {
  most_entries = entries;
}

static uint64_t hash_bytes(const void *key, size_t bytes) {
  const uint64_t odd_multiplier = 0x9E3779B97F4A7C15U;
  const unsigned char *at = key;
  uint64_t hash = bytes;
  for (; bytes >= sizeof hash; bytes -= sizeof hash, at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, at, sizeof word);
    hash = ((hash << 23 | hash >> 41) ^ word) * odd_multiplier;
  }
  for (; bytes > 0; bytes--, at++)
    hash = (hash ^ *at) * odd_multiplier;
  return hash ^ hash >> 32;
}

static entry **bucket_of(const cache *table, uint64_t hash) {
  return &table->buckets[hash & (uint64_t)(table->capacity - 1)];
}

static void leave_order(cache *table, const entry *e) {
  *(e->newer ? &e->newer->older : &table->newest) = e->older;
  *(e->older ? &e->older->newer : &table->oldest) = e->newer;
}

static void become_newest(cache *table, entry *e) {
  e->newer = NULL;
  e->older = table->newest;
  *(e->older ? &e->older->newer : &table->oldest) = e;
  table->newest = e;
}

static void forget_oldest(cache *table) {
  entry *e = table->oldest;
  entry **link = bucket_of(table, e->hash);
  while (*link != e)
    link = &(*link)->next_in_bucket;
  *link = e->next_in_bucket;
  table->oldest = e->newer;
  *(e->newer ? &e->newer->older : &table->newest) = NULL;
  table->count--;
  if (table->destroy)
    table->destroy(e->value);
  free(e);
}

void *cache_find(cache *table, const void *key, size_t key_bytes) {
  if (!table->buckets)
    return NULL;
  uint64_t hash = hash_bytes(key, key_bytes);
  for (entry *e = *bucket_of(table, hash); e; e = e->next_in_bucket) {
    if (e->hash == hash && e->key_bytes == key_bytes && !memcmp(e->key, key, key_bytes)) {
      leave_order(table, e);
      become_newest(table, e);
      return e->value;
    }
  }
  return NULL;
}

void *cache_add(cache *table, const void *key, size_t key_bytes, size_t value_bytes) {
  if (!table->buckets) {
    table->buckets = checked_calloc((size_t)table->capacity, sizeof(entry *));
    table->next_in_use = in_use;
    in_use = table;
  }
  while (table->count >= table->capacity || table->count >= most_entries)
    forget_oldest(table);
  entry *e = checked_calloc(1, sizeof *e + value_bytes + key_bytes);
  e->hash = hash_bytes(key, key_bytes);
  e->key_bytes = key_bytes;
  e->key = memcpy(e->value + value_bytes, key, key_bytes);
  entry **bucket = bucket_of(table, e->hash);
  e->next_in_bucket = *bucket;
  *bucket = e;
  become_newest(table, e);
  table->count++;
  return e->value;
}

void cache_clear(cache *table) {
  while (table->oldest)
    forget_oldest(table);
}

void caches_clear(void) {
  for (; in_use; in_use = in_use->next_in_use) {
    cache_clear(in_use);
    free(in_use->buckets);
    in_use->buckets = NULL;
  }
}

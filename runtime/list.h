/* Growable lists. A zeroed one is empty, and free(list.items) releases it. */
#ifndef RUNTIME_LIST_H
#define RUNTIME_LIST_H

#include "runtime/error.h"

#include <stdlib.h>

#define LIST(type)                                                                                 \
  struct {                                                                                         \
    type *items; /* NOLINT(bugprone-macro-parentheses): a type */                                  \
    int count, capacity;                                                                           \
  }

static inline void *list_with_room(void *items, int count, int *capacity, size_t item_bytes) {
  if (items && count < *capacity)
    return items;
  *capacity = 2 * *capacity + 16;
  return checked_realloc(items, (size_t)*capacity, item_bytes);
}

/* Evaluates `list` more than once. */
#define LIST_PUSH(list, ...)                                                                       \
  ((list).items = list_with_room((list).items, (list).count, &(list).capacity,                     \
                                 sizeof(__typeof__(*(list).items))),                               \
   (list).items[(list).count++] = (__VA_ARGS__))

#define LIST_CLEAR(list)                                                                           \
  (free((list).items), (list).items = NULL, (list).count = (list).capacity = 0)

#endif

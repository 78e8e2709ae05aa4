#include "comm/stand_in.h"

#include "comm/group.h"

#include <string.h>

static size_t sum_of(const int64_t *counts, int members) {
  int64_t sum = 0;
  for (int member = 0; member < members; member++)
    sum += counts[member];
  return (size_t)sum;
}

byte_repeat stand_in_for(const collective *c) {
  const size_t element = gt_dtype_size(c->dtype);
  const int size = c->members->size;
  byte_repeat copy = {c->send, c->receive, (size_t)c->count * element, (size_t)c->count * element};
  if (c->kind == GT_REDUCE_SCATTER)
    copy.from = (const char *)c->send + sum_of(c->send_counts, c->members->me) * element;
  else if (c->kind != GT_ALL_REDUCE)
    copy.to_bytes = sum_of(c->receive_counts, size) * element;
  if (c->kind == GT_ALL_TO_ALL || c->kind == GT_EXCHANGE)
    copy.from_bytes = sum_of(c->send_counts, size) * element;
  return copy;
}

void stand_in_on_host(const collective *list, int count) {
  for (int i = 0; i < count; i++) {
    const byte_repeat copy = stand_in_for(&list[i]);
    if (copy.from_bytes == 0 && copy.to_bytes > 0)
      memset(copy.to, 0, copy.to_bytes);
    for (size_t done = 0; copy.from_bytes > 0 && done < copy.to_bytes; done += copy.from_bytes) {
      const size_t left = copy.to_bytes - done;
      memmove((char *)copy.to + done, copy.from, left < copy.from_bytes ? left : copy.from_bytes);
    }
  }
}

#include "runtime/options.h"

#include "runtime/error.h"

#include <string.h>

enum { LARGEST_OPTIONS = 4096 };

bool options_read(const char *caller, void *to, size_t size, const void *from) {
  memset(to, 0, size);
  if (!from)
    return true;
  size_t given = *(const size_t *)from;
  if (given < sizeof given || given > LARGEST_OPTIONS)
    return gt_fail("%s: the options' size field is %zu. Make them with GT_OPTIONS", caller, given);
  for (size_t i = size; i < given; i++)
    if (((const char *)from)[i])
      return gt_fail("%s: the options set a field that this version of Gestalt lacks", caller);
  memcpy(to, from, given < size ? given : size);
  return true;
}

#include "runtime/recycler.h"

#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

/* AddressSanitizer sees a use after release only if the record really is freed. */
#ifdef __SANITIZE_ADDRESS__
#define RECYCLES false
#else
#define RECYCLES true
#endif

static recycler *in_use;

void *recycler_take(recycler *from) {
  void *record = from->free_records;
  if (!record)
    return checked_calloc(1, from->record_bytes);
  from->free_records = *(void **)record;
  return memset(record, 0, from->record_bytes);
}

void recycler_give(recycler *to, void *record) {
  if (!RECYCLES) {
    free(record);
    return;
  }
  if (!to->listed) {
    to->listed = true;
    to->next_in_use = in_use;
    in_use = to;
  }
  *(void **)record = to->free_records;
  to->free_records = record;
}

void recyclers_clear(void) {
  for (; in_use; in_use = in_use->next_in_use) {
    while (in_use->free_records)
      free(recycler_take(in_use));
    in_use->listed = false;
  }
}

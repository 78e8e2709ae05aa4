/* Getting the bytes that a path stands for. */
#ifndef DATA_TOKENS_SOURCE_H
#define DATA_TOKENS_SOURCE_H

#include "data/tokens/format.h"

/* The memory behind a file's tokens. A zeroed one is empty. */
typedef struct holding {
  uint8_t *data;
  size_t size, capacity;
  bool is_mapped;
} holding;

void holding_release(holding *h);

static inline passage holding_bytes(const holding *h) {
  return (passage){h->data, (int64_t)h->size, 1};
}

/* Maps a regular file. An error ends in `remedy`. */
bool map_file(const char *path, const char *remedy, holding *h);
/* The text in a file, a pipe or a folder. A plain file is mapped, and all else is read into memory.
 * After an error the passage's data is NULL. The caller releases `h` in any case. */
passage load_text(const char *path, holding *h);

#endif

/* Finding the tokens among a file's bytes. */
#ifndef DATA_TOKENS_FORMAT_H
#define DATA_TOKENS_FORMAT_H

#include "gestalt/error.h"

/* How an error in opening a token file begins. */
#define OPENING "gt_token_file_open: "

/* A run of tokens in memory. */
typedef struct passage {
  const uint8_t *data;
  int64_t size; /* in tokens */
  int width;    /* of a token, in bytes, the least significant first */
} passage;

static inline int64_t passage_token(passage part, int64_t at) {
  int64_t token = 0;
  for (int i = 0; i < part.width; i++)
    token |= (int64_t)part.data[at * part.width + i] << 8 * i;
  return token;
}

bool is_text(passage whole);

/* Both take the whole file, as tokens of one byte. If it is not what they look for, they raise an
 * error that names `path`, and give a passage whose data is NULL. */

/* The bytes after any byte-order mark. UTF-16, UTF-32 and archives are refused. */
passage find_text(const char *path, passage whole);
/* llm.c's format, or nanoGPT's, which is the tokens alone. `bits` is 16 or 32. With 0 the width is
 * inferred, and what looks like a text or an archive is refused. */
passage find_tokens(const char *path, passage whole, int bits);

#endif

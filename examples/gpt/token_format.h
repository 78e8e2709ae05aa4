/* Finding the tokens among a file's bytes. */
#ifndef EXAMPLES_GPT_TOKEN_FORMAT_H
#define EXAMPLES_GPT_TOKEN_FORMAT_H

#include <gestalt.h>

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

/* Each raises an error that names `path`, and gives no data, if the bytes are something else. */

/* The bytes themselves, but for a byte-order mark. UTF-16, UTF-32 and archives are refused. */
passage find_text(const char *path, passage whole);
/* llm.c's format, or nanoGPT's, which is the tokens alone. `bits` is 16 or 32. With 0 it finds out,
 * and refuses what looks like a text or an archive. */
passage find_tokens(const char *path, passage whole, int bits);

#endif

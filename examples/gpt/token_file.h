/* A file of tokens, which every rank maps into its memory. */
#ifndef EXAMPLES_GPT_TOKEN_FILE_H
#define EXAMPLES_GPT_TOKEN_FILE_H

#include <gestalt.h>

enum { TEXT_VOCABULARY = 256 };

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

typedef struct token_file {
  const char *path;
  passage whole, tokens; /* in bytes, and what follows any header */
  int64_t usual_vocabulary;
} token_file;

/* Each ends the job, with a message that names the file, if it cannot be used. */

/* Its bytes are the tokens, but for a byte-order mark. UTF-16 and UTF-32 are refused. */
token_file token_file_of_bytes(const char *path);
/* llm.c's format, or nanoGPT's, which is the tokens alone. `bits` is 16, 32, or 0 to find out. */
token_file token_file_open(const char *path, int bits);
void token_file_close(token_file *file);

#endif

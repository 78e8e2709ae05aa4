/* A file of tokens, which every rank maps into its memory. */
#ifndef EXAMPLES_GPT_TOKEN_FILE_H
#define EXAMPLES_GPT_TOKEN_FILE_H

#include "examples/gpt/token_format.h"

enum { TEXT_VOCABULARY = 256 };

typedef struct token_file {
  const char *path;
  passage whole, tokens; /* in bytes, and what follows any header */
  int64_t usual_vocabulary;
} token_file;

/* As find_text and find_tokens. Each ends the job if the file cannot be used. */
token_file token_file_of_bytes(const char *path);
token_file token_file_open(const char *path, int bits);
void token_file_close(token_file *file);

#endif

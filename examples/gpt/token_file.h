/* The file that --text or --tokens names. */
#ifndef EXAMPLES_GPT_TOKEN_FILE_H
#define EXAMPLES_GPT_TOKEN_FILE_H

#include <gestalt.h>

enum { TEXT_VOCABULARY = 256 };

typedef struct token_file {
  const char *path;
  gt_token_file *tokens;
  int64_t usual_vocabulary;
} token_file;

/* Each ends the job if the file cannot be used. `bits` may be 0, as in gt_token_file_options. */
token_file token_file_of_bytes(const char *path);
token_file token_file_open(const char *path, int bits);

#endif

/* A token file, mapped into memory. */
#include "data/tokens/format.h"
#include "gestalt/tokens.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct gt_token_file {
  passage whole;  /* the mapping, in bytes */
  passage tokens; /* what follows any header */
};

/* O_NONBLOCK keeps a named pipe from holding up the call before it can be refused. */
static passage map_file(const char *path, const char *remedy) {
  struct stat status;
  void *bytes = MAP_FAILED;
  const char *problem = NULL;
  int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0 || fstat(file, &status))
    problem = strerror(errno);
  else if (!S_ISREG(status.st_mode))
    problem = "it is not a regular file";
  else if (status.st_size == 0)
    problem = "it is empty";
  else
    bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED)
    gt_fail(OPENING "cannot use %s: %s. %s", path, problem ? problem : strerror(errno), remedy);
  if (file >= 0)
    close(file);
  return bytes == MAP_FAILED ? (passage){NULL, 0, 1} : (passage){bytes, status.st_size, 1};
}

static bool check_request(const char *path, const gt_token_file_options *chosen) {
  if (!path)
    return gt_fail(OPENING "the path is NULL");
  if (chosen->text && chosen->bits)
    return gt_fail(OPENING "a text's tokens are its bytes. Leave out the option bits");
  return chosen->bits == 0 || chosen->bits == 16 || chosen->bits == 32 ||
         gt_fail(OPENING "the option bits must be 16 or 32, not %d", chosen->bits);
}

gt_token_file *gt_token_file_open(const char *path, const gt_token_file_options *options) {
  gt_token_file_options chosen;
  if (!options_read("gt_token_file_open", &chosen, sizeof chosen, options) ||
      !check_request(path, &chosen))
    return NULL;
  const passage whole =
      map_file(path, chosen.text ? "Give it a text file" : "Give it a file of tokens");
  if (!whole.data)
    return NULL;
  gt_token_file *file = checked_calloc(1, sizeof *file);
  file->whole = whole;
  file->tokens = chosen.text ? find_text(path, whole) : find_tokens(path, whole, chosen.bits);
  if (file->tokens.data)
    return file;
  gt_token_file_close(file);
  return NULL;
}

void gt_token_file_close(gt_token_file *file) {
  if (file)
    munmap((void *)file->whole.data, (size_t)file->whole.size);
  free(file);
}

int64_t gt_token_file_count(const gt_token_file *file) {
  return file ? file->tokens.size : 0;
}

int gt_token_file_bits(const gt_token_file *file) {
  return file ? 8 * file->tokens.width : 0;
}

/* With a constant width, the compiler unrolls the loop over each token's bytes. */
static inline void widen(const uint8_t *data, int width, int64_t count, int64_t *restrict tokens) {
  for (int64_t at = 0; at < count; at++)
    tokens[at] = passage_token((passage){data, count, width}, at);
}

bool gt_token_file_read(const gt_token_file *file, int64_t first, int64_t count, int64_t *tokens) {
  if (!file)
    return fail_alone("gt_token_file_read: NULL is not an open token file");
  if (!tokens && count > 0)
    return fail_alone("gt_token_file_read: the buffer is NULL");
  const passage all = file->tokens;
  if (first < 0 || count < 0 || count > all.size - first)
    return fail_alone("gt_token_file_read: cannot read %" PRId64 " tokens from number %" PRId64
                      " on, since the file has %" PRId64,
                      count, first, all.size);
  const uint8_t *data = all.data + first * all.width;
  if (all.width == 1)
    widen(data, 1, count, tokens);
  else if (all.width == 2)
    widen(data, 2, count, tokens);
  else
    widen(data, 4, count, tokens);
  return true;
}

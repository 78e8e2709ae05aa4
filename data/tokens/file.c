/* A token file, in memory. */
#include "data/tokens/source.h"
#include "gestalt/tokens.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <inttypes.h>
#include <stdlib.h>

struct gt_token_file {
  holding whole;
  passage tokens; /* what follows any header */
};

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
  gt_token_file *file = checked_calloc(1, sizeof *file);
  if (chosen.text)
    file->tokens = load_text(path, &file->whole);
  else if (map_file(path, "Give it a file of tokens", &file->whole))
    file->tokens = find_tokens(path, holding_bytes(&file->whole), chosen.bits);
  if (file->tokens.data)
    return file;
  gt_token_file_close(file);
  return NULL;
}

void gt_token_file_close(gt_token_file *file) {
  if (file)
    holding_release(&file->whole);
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

/* libFuzzer's entry points. The last argument is the corpus's folder, or one input to replay. */
#include "tests/fuzz/harness.h"

#include <limits.h>
#include <stdio.h>

static const char *corpus;

void add_seed(const void *data, size_t size) {
  static int count;
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/seed-%d", corpus, count++);
  FILE *file = fopen(path, "wb");
  if (!file)
    return;
  fwrite(data, 1, size, file);
  fclose(file);
}

bool took_error(void) {
  const bool raised = gt_error() != NULL;
  gt_clear_error();
  return raised;
}

// NOLINTBEGIN(readability-*): libFuzzer gives the signatures
int LLVMFuzzerInitialize(int *argc, char ***argv) {
  gt_set_error_mode(GT_ERRORS_RETURN);
  corpus = (*argv)[*argc - 1];
  add_seeds();
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try_input((const char *)data, size);
  return 0;
}
// NOLINTEND(readability-*)

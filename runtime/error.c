#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MESSAGE_BYTES = 2048, RANK_SUFFIX_BYTES = 48, NAME_BYTES = 64 };

static struct {
  gt_error_mode mode;
  uint64_t count;
  bool kept;
  char first[MESSAGE_BYTES + RANK_SUFFIX_BYTES];
  int rank, ranks;
  abort_hook hook;
  gt_rename_function rename;
  gt_locate_function locate;
  gt_warning_function on_warning;
} errors = {.ranks = 1};

void gt_set_error_names(gt_rename_function rename) {
  errors.rename = rename;
}

/* Renames the API's names among the first `words` words of the text. */
static void rename_words(char *out, size_t size, const char *text, size_t words) {
  static const char LETTERS[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  size_t used = 0;
  for (; errors.rename && *text && words > 0 && used < size; words--) {
    char word[NAME_BYTES];
    int length = (int)strspn(text, LETTERS);
    int gap = (int)strcspn(text + length, LETTERS);
    snprintf(word, sizeof word, "%.*s", length, text);
    const char *name = errors.rename(word);
    used += (size_t)snprintf(out + used, size - used, "%.*s%.*s", name ? NAME_BYTES : length,
                             name ? name : text, gap, text + length);
    text += length + gap;
  }
  if (used < size)
    snprintf(out + used, size - used, "%s", text);
}

void error_rename(char *out, size_t size, const char *text) {
  rename_words(out, size, text, SIZE_MAX);
}

/* Only the library's own words are renamed: those of the format, and the name of the caller, which
 * a format that begins with %s puts first. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
GT_PRINTF(2, 0) static void write_message(char *text, const char *format, va_list arguments) {
  char renamed[MESSAGE_BYTES];
  char filled[MESSAGE_BYTES];
  error_rename(renamed, sizeof renamed, format);
  vsnprintf(filled, sizeof filled, errors.rename ? renamed : format, arguments);
  rename_words(text, MESSAGE_BYTES, filled, strncmp(format, "%s", 2) == 0);
}
#pragma GCC diagnostic pop

static void with_rank(char *out, size_t size, const char *text) {
  if (errors.ranks > 1)
    snprintf(out, size, "%s (rank %d of %d)", text, errors.rank, errors.ranks);
  else
    snprintf(out, size, "%s", text);
}

__attribute__((noreturn)) static void end_job(const char *text, bool all_ranks) {
  char message[sizeof errors.first];
  with_rank(message, sizeof message, text);
  fflush(stdout);
  if (errors.hook)
    errors.hook(message, all_ranks);
  fprintf(stderr, "gestalt: %s\n", message);
  _Exit(EXIT_FAILURE);
}

GT_PRINTF(2, 0) static void raise_error(bool all_ranks, const char *format, va_list arguments) {
  char text[MESSAGE_BYTES];
  write_message(text, format, arguments);
  if (errors.mode == GT_ERRORS_END_JOB || (!all_ranks && errors.ranks > 1))
    end_job(text, all_ranks);
  errors.count++;
  if (!errors.kept)
    with_rank(errors.first, sizeof errors.first, text);
  errors.kept = true;
}

bool gt_fail(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  raise_error(true, format, arguments);
  va_end(arguments);
  return false;
}

bool fail_alone(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  raise_error(false, format, arguments);
  va_end(arguments);
  return false;
}

void warn_once(bool *warned, const char *format, ...) {
  if (*warned)
    return;
  *warned = true;
  char text[MESSAGE_BYTES];
  char message[sizeof errors.first];
  va_list arguments;
  va_start(arguments, format);
  write_message(text, format, arguments);
  va_end(arguments);
  with_rank(message, sizeof message, text);
  fprintf(stderr, "gestalt: warning: %s\n", message);
}

void fatal(const char *format, ...) {
  char text[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  write_message(text, format, arguments);
  va_end(arguments);
  end_job(text, false);
}

void fatal_on_other_thread(const char *format, ...) {
  char text[MESSAGE_BYTES];
  char message[sizeof errors.first];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  with_rank(message, sizeof message, text);
  /* Not through stderr, whose lock a stuck thread may hold. */
  dprintf(STDERR_FILENO, "gestalt: %s\n", message);
  _Exit(EXIT_FAILURE);
}

void gt_set_error_locator(gt_locate_function locate) {
  errors.locate = locate;
}

call_site error_call_site(void) {
  call_site site = {""};
  if (errors.locate)
    errors.locate(site.text, sizeof site.text - 1);
  return site;
}

void gt_set_warning_handler(gt_warning_function handler) {
  errors.on_warning = handler;
}

bool warnings_are_heard(void) {
  return errors.on_warning != NULL;
}

void report_warning(const char *format, ...) {
  char text[MESSAGE_BYTES];
  va_list arguments;
  va_start(arguments, format);
  write_message(text, format, arguments);
  va_end(arguments);
  if (errors.on_warning)
    errors.on_warning(text);
}

uint64_t error_count(void) {
  return errors.count;
}

void error_set_job(int rank, int ranks, abort_hook hook) {
  errors.rank = rank;
  errors.ranks = ranks;
  errors.hook = hook;
}

gt_error_mode gt_set_error_mode(gt_error_mode mode) {
  gt_error_mode before = errors.mode;
  errors.mode = mode;
  return before;
}

const char *gt_error(void) {
  return errors.kept ? errors.first : NULL;
}

void gt_clear_error(void) {
  errors.kept = false;
}

void *checked_calloc(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size ? size : 1);
  if (!memory)
    fatal("out of host memory for %zu records of %zu bytes", count, size);
  return memory;
}

void *checked_realloc(void *old, size_t count, size_t size) {
  size_t bytes = 0;
  void *memory = __builtin_mul_overflow(count, size, &bytes) ? NULL : realloc(old, bytes + !bytes);
  if (!memory)
    fatal("out of host memory for %zu records of %zu bytes", count, size);
  return memory;
}

char *checked_strdup(const char *text) {
  size_t bytes = strlen(text) + 1;
  return memcpy(checked_calloc(bytes, 1), text, bytes);
}

#include "examples/common/options.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool next_flag(int argc, char **argv, const struct option *options, parsed_flag *next) {
  if (optind >= argc)
    return false;
  *next = (parsed_flag){.code = NOT_A_FLAG, .word = argv[optind]};
  /* "-" keeps the words in their order, and ":" reports a missing value without printing. */
  int code = getopt_long(argc, argv, "-:h", options, NULL);
  if (code == ':')
    code = optopt;
  else
    next->value = optarg;
  if (!strcmp(next->word, "-h"))
    next->code = SHORT_HELP;

  /* getopt_long takes abbreviations, which would stop working as soon as a like flag was added. */
  for (; options->name; options++) {
    if (options->val == code && strcspn(next->word, "=") == strlen("--") + strlen(options->name)) {
      next->code = code;
      next->name = options->name;
    }
  }
  return true;
}

enum { LONGEST_FLAG = 64 };

/* How many letters must be added, dropped or changed. */
static size_t distance(const char *typed, size_t length, const char *name) {
  size_t row[LONGEST_FLAG + 1];
  for (size_t i = 0; i <= length; i++)
    row[i] = i;
  for (; *name; name++) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i <= length; i++) {
      const size_t changed = diagonal + (typed[i - 1] != *name);
      const size_t moved = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
      diagonal = row[i];
      row[i] = changed < moved ? changed : moved;
    }
  }
  return row[length];
}

/* Slips are forgiven in half of the letters. A name that is cut short, or has more after it, as in
 * --vocab or --batch-size, counts as two slips. */
static const char *nearest_flag(const char *word, const struct option *options) {
  const char *typed = word + strspn(word, "-");
  const size_t length = strcspn(typed, "=");
  const char *nearest = NULL;
  size_t least = length / 2 + 1;
  for (; options->name && typed != word && length <= LONGEST_FLAG; options++) {
    const size_t shared = length < strlen(options->name) ? length : strlen(options->name);
    size_t slips = distance(typed, length, options->name);
    if (slips > 2 && shared > 2 && !strncmp(typed, options->name, shared))
      slips = 2;
    if (slips < least) {
      least = slips;
      nearest = options->name;
    }
  }
  return nearest;
}

void refuse_flag(const parsed_flag *given, const struct option *options, const char *program) {
  const char *nearest = nearest_flag(given->word, options);
  if (nearest)
    gt_fail("'%s' is not a flag of %s. Did you mean --%s? See --help", given->word, program,
            nearest);
  else
    gt_fail("'%s' is not a flag of %s. See --help", given->word, program);
}

/* In `--steps --pack` the value has been forgotten. `--text=--odd` names a file that begins so. */
const char *read_value(const parsed_flag *given) {
  if (given->value && (strchr(given->word, '=') || strncmp(given->value, "--", 2) != 0))
    return given->value;
  gt_fail("--%s needs a value. See --help", given->name);
  return "";
}

int64_t read_whole(const parsed_flag *given, int64_t least, int64_t most) {
  const char *value = read_value(given);
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(value, &end, 10);
  if (errno || end == value || *end || number < least || number > most)
    gt_fail("--%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'", given->name,
            least, most, value);
  return number;
}

double read_real(const parsed_flag *given) {
  const char *value = read_value(given);
  char *end = NULL;
  double number = strtod(value, &end);
  return end == value || *end ? NAN : number;
}

int read_choice(const parsed_flag *given, const char *choices) {
  const char *value = read_value(given);
  int position = 0;
  for (const char *choice = choices; *choice; position++) {
    size_t length = strcspn(choice, "|");
    if (length == strlen(value) && !strncmp(choice, value, length))
      return position;
    choice += length + (choice[length] == '|');
  }
  gt_fail("--%s must be %s, not '%s'", given->name, choices, value);
  return 0;
}

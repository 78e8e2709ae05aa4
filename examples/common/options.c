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

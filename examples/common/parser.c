#include "examples/common/parser.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool is_switch(const parser *p, const char *name) {
  return !strcmp(*p->rest, name);
}

bool is_flag(parser *p, const char *name) {
  size_t length = strcspn(*p->rest, "=");
  p->flag = name;
  p->joined = (*p->rest)[length] ? *p->rest + length + 1 : NULL;
  return length == strlen(name) && !strncmp(*p->rest, name, length);
}

const char *read_value(parser *p) {
  if (p->joined)
    return p->joined;
  if (p->rest[1] && strncmp(p->rest[1], "--", 2) != 0)
    return *++p->rest;
  gt_fail("%s needs a value. See --help", p->flag);
  return "";
}

int64_t read_whole(parser *p, int64_t least, int64_t most) {
  const char *value = read_value(p);
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(value, &end, 10);
  if (errno || end == value || *end || number < least || number > most)
    gt_fail("%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'", p->flag, least,
            most, value);
  return number;
}

double read_real(parser *p) {
  const char *value = read_value(p);
  char *end = NULL;
  double number = strtod(value, &end);
  return end == value || *end ? NAN : number;
}

int read_choice(parser *p, const char *choices) {
  const char *value = read_value(p);
  int position = 0;
  for (const char *choice = choices; *choice; position++) {
    size_t length = strcspn(choice, "|");
    if (length == strlen(value) && !strncmp(choice, value, length))
      return position;
    choice += length + (choice[length] == '|');
  }
  gt_fail("%s must be %s, not '%s'", p->flag, choices, value);
  return 0;
}

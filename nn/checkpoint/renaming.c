#include "nn/checkpoint/renaming.h"

#include "runtime/error.h"

#include <string.h>

typedef struct span {
  const char *start;
  size_t length;
} span;

int count_stars(const char *pattern) {
  int stars = 0;
  for (; *pattern; pattern++)
    stars += *pattern == '*';
  return stars;
}

/* The text between two stars is matched at its first place, which leaves the most for the rest. */
static bool match(const char *pattern, const char *name, span *starred) {
  size_t plain = strcspn(pattern, "*");
  if (strncmp(pattern, name, plain) != 0)
    return false;
  for (pattern += plain, name += plain; *pattern; pattern += plain) {
    plain = strcspn(++pattern, "*");
    const size_t with_end = !pattern[plain];
    const char *found = memmem(name, strlen(name) + 1, pattern, plain + with_end);
    if (!found)
      return false;
    *starred++ = (span){name, (size_t)(found - name)};
    name = found + plain;
  }
  return !*name;
}

char *rename_by(const char *from, const char *to, const char *name) {
  span starred[MOST_STARS] = {{0}};
  if (!match(from, name, starred))
    return NULL;
  char *renamed = checked_calloc(strlen(to) + strlen(name) + 1, 1);
  char *end = renamed;
  for (const span *next = starred; *to; to++) {
    span piece = *to == '*' ? *next++ : (span){to, 1};
    for (size_t i = 0; i < piece.length; i++)
      *end++ = piece.start[i];
  }
  return renamed;
}

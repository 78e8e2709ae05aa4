/* Users' names, which must be UTF-8 wherever they are written as JSON. */
#ifndef RUNTIME_UTF8_H
#define RUNTIME_UTF8_H

#include <stdbool.h>

/* Of the character that the text begins with, or 0 if that is its end or is not UTF-8. */
int utf8_character_bytes(const char *text);
bool utf8_is_valid(const char *text);

#endif

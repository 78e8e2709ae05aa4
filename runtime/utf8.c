#include "runtime/utf8.h"

#include <jansson.h>

/* Jansson is the judge, since it is what reads the names back. */
int utf8_character_bytes(const char *text) {
  const int most_bytes = 4;
  if ((unsigned char)*text < 0x80)
    return *text != '\0';
  for (int bytes = 2; bytes <= most_bytes && text[bytes - 1]; bytes++) {
    json_t *character = json_stringn(text, (size_t)bytes);
    if (character) {
      json_decref(character);
      return bytes;
    }
  }
  return 0;
}

bool utf8_is_valid(const char *text) {
  for (int bytes = 0; (bytes = utf8_character_bytes(text));)
    text += bytes;
  return !*text;
}

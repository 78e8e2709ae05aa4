#include "nn/show/page.h"

#include "runtime/error.h"

#include <stdlib.h>

static char *text;
static size_t length;

FILE *page_begin(void) {
  free(text);
  FILE *page = open_memstream(&text, &length);
  if (!page)
    fatal("out of host memory for a text");
  return page;
}

const char *page_end(FILE *page) {
  if (fclose(page))
    fatal("out of host memory for a text");
  return text;
}

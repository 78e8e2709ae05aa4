/* The text that the functions of gestalt/show.h give. Each page replaces the one before. */
#ifndef NN_SHOW_PAGE_H
#define NN_SHOW_PAGE_H

#include <stdio.h>

FILE *page_begin(void);
const char *page_end(FILE *page);

#endif

/* Reading a command line. A bad value ends the job with a message that names its flag. */
#ifndef EXAMPLES_COMMON_PARSER_H
#define EXAMPLES_COMMON_PARSER_H

#include <gestalt.h>

typedef struct parser {
  char **rest;        /* of argv, from the argument being read */
  const char *flag;   /* the one being read */
  const char *joined; /* what follows its "=", or NULL */
} parser;

bool is_switch(const parser *p, const char *name);
/* Whether the argument is NAME VALUE or NAME=VALUE. If so, one of the rest reads the value. */
bool is_flag(parser *p, const char *name);

const char *read_value(parser *p);
int64_t read_whole(parser *p, int64_t least, int64_t most);
/* NaN if the value is not a number. */
double read_real(parser *p);
/* The position of the value among choices such as "cpu|cuda". */
int read_choice(parser *p, const char *choices);

#endif

/* Flags, as getopt_long finds them, and their values. A bad value ends the job with a message that
 * names its flag. */
#ifndef EXAMPLES_COMMON_OPTIONS_H
#define EXAMPLES_COMMON_OPTIONS_H

#include <gestalt.h>
#include <getopt.h>

/* A table's codes begin at FIRST_FLAG, past those of single letters. */
enum { NOT_A_FLAG = '?', SHORT_HELP = 'h', FIRST_FLAG = 256 };

typedef struct parsed_flag {
  int code;
  const char *word;  /* as it was typed */
  const char *name;  /* without its dashes */
  const char *value; /* from NAME=VALUE or NAME VALUE; NULL if there is none */
} parsed_flag;

/* Gives false at the end of the command line. A word that is no flag comes as NOT_A_FLAG. */
bool next_flag(int argc, char **argv, const struct option *options, parsed_flag *next);

/* Ends the job, and suggests the nearest flag if any is near. */
void refuse_flag(const parsed_flag *given, const struct option *options, const char *program);

const char *read_value(const parsed_flag *given);
int64_t read_whole(const parsed_flag *given, int64_t least, int64_t most);
/* NaN if the value is not a number. */
double read_real(const parsed_flag *given);
/* The position of the value among choices such as "cpu|cuda". */
int read_choice(const parsed_flag *given, const char *choices);

#endif

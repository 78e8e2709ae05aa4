/* What the fuzzers share. scripts/fuzz builds and runs them. */
#ifndef TESTS_FUZZ_HARNESS_H
#define TESTS_FUZZ_HARNESS_H

#include "gestalt/error.h"

#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Each fuzzer defines these two. */
void add_seeds(void);
void try_input(const char *data, size_t size);

void add_seed(const void *data, size_t size);
/* Whether an error was raised since the last call. */
bool took_error(void);

#endif

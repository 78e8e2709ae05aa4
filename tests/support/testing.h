/* What every test program includes: cmocka, the device under test and seeded random numbers. */
#ifndef TESTS_SUPPORT_TESTING_H
#define TESTS_SUPPORT_TESTING_H

#include "gestalt/types.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* CTest reports a program that exits with this as skipped. */
enum { EXIT_SKIPPED = 77 };

extern gt_device test_device;

/* Reads `PROGRAM [cpu|cuda] [TEST_NAME_PATTERN]`, and turns on guard bytes and NaN-filled memory.
 * Gives false, having said why, if the device is a GPU and there is none. */
bool test_choose_device(int argc, char **argv);

/* A stream of test data that is the same on every rank and machine. */
void test_seed(uint64_t seed);
uint64_t test_random(void);
/* In [low, high], both included. */
int64_t test_between(int64_t low, int64_t high);
double test_uniform(double low, double high);

#define COUNT_OF(list) ((int)(sizeof(list) / sizeof((list)[0])))

#endif

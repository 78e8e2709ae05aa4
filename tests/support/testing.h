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

/* The whole of main for tests of kernels, which run on one device without MPI. Errors are returned,
 * and the CPU has SEVERAL_THREADS. */
#define RUN_KERNEL_TESTS(argc, argv, tests)                                                        \
  (kernel_tests_begin(argc, argv) ? kernel_tests_end(cmocka_run_group_tests(tests, NULL, NULL))    \
                                  : EXIT_SKIPPED)
enum { SEVERAL_THREADS = 3 };
bool kernel_tests_begin(int argc, char **argv);
int kernel_tests_end(int failures);
/* Gives false, having said why, unless the device is a GPU with this much memory free. */
bool test_gpu_has_room(int gibibytes);

/* A stream of test data that is the same on every rank and machine. */
void test_seed(uint64_t seed);
uint64_t test_random(void);
/* In [low, high], both included. */
int64_t test_between(int64_t low, int64_t high);
double test_uniform(double low, double high);

#define COUNT_OF(list) ((int)(sizeof(list) / sizeof((list)[0])))

#endif

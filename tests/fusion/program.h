/* Seeded random programs of the ops that fuse, with views, writes, dropped handles and gradients.
 */
#ifndef TESTS_FUSION_PROGRAM_H
#define TESTS_FUSION_PROGRAM_H

#include "runtime/list.h"
#include "tests/engine/job.h"

typedef LIST(double) readings;

/* Gives every value that the program read, in a list that the caller frees. If `smooth`, it is in
 * f32 or f64 and has no steps, so that a change of rounding stays small. */
readings run_program(uint64_t seed, bool smooth);

/* Fuses every result, however small, and waits for a GPU's kernels. */
void fuse_everything(void);
void append_values(readings *list, gt_tensor t);
/* Each value within `tolerance` times the largest, or with 0 the same bits. Frees both lists. */
void check_readings(readings actual, readings expected, double tolerance);

#endif

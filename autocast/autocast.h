/* The autocast scope and the policy table: an op's name and dtypes in, dtypes out. */
#ifndef AUTOCAST_AUTOCAST_H
#define AUTOCAST_AUTOCAST_H

#include "gestalt/autocast.h"

typedef struct fp8_scope {
  bool by_blocks;
  int exempt_count;
  const uint64_t *exempt; /* numbers that stand for the weights that stay in bf16 */
} fp8_scope;

/* The dtype in force for each device type, or GT_DTYPE_DEFAULT where autocast is off. */
typedef struct autocast_state {
  gt_dtype dtype[GT_CUDA + 1];
  const fp8_scope *fp8[GT_CUDA + 1]; /* NULL unless the scope asked for FP8 */
} autocast_state;
extern autocast_state autocast;

/* Grows whenever the table changes, so that plans made under the old one are not used. */
extern uint32_t autocast_table_version;

/* Adds the row of a user's op. The name must last until autocast_reset. False if it is taken. */
bool autocast_add_row(const char *op, gt_autocast_policy policy);
/* Drops the users' rows. */
void autocast_reset(void);

/* Makes the innermost scope ask for FP8. It copies `scope`. */
void autocast_use_fp8(gt_device device, const fp8_scope *scope);
/* NULL unless this op, with this weight, is to run in FP8. */
const fp8_scope *autocast_fp8_for(const char *op, gt_device device, uint64_t weight);
/* Frees the copies. */
void autocast_forget_fp8(void);

/* Changes `dtypes` to what the op takes in a scope of dtype `low`. */
bool autocast_apply(const char *op, gt_dtype low, gt_dtype *dtypes, int count);

#endif

/* The autocast scope and the policy table: an op's name and dtypes in, dtypes out. */
#ifndef AUTOCAST_AUTOCAST_H
#define AUTOCAST_AUTOCAST_H

#include "gestalt/autocast.h"

/* The dtype in force for each device type, or GT_DTYPE_DEFAULT where autocast is off. */
typedef struct autocast_state {
  gt_dtype dtype[GT_CUDA + 1];
} autocast_state;
extern autocast_state autocast;

/* Grows whenever the table changes, so that plans made under the old one are not used. */
extern uint32_t autocast_table_version;

/* Adds the row of a user's op. The name must last until autocast_reset. False if it is taken. */
bool autocast_add_row(const char *op, gt_autocast_policy policy);
/* Drops the users' rows. */
void autocast_reset(void);

/* Changes `dtypes` to what the op takes in a scope of dtype `low`. */
bool autocast_apply(const char *op, gt_dtype low, gt_dtype *dtypes, int count);

#endif

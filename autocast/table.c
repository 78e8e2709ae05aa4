/* The policy of every op: the built-in ones as their headers declare them, and then the users'. */
#include "autocast/autocast.h"

#include "runtime/dtype.h"
#include "runtime/list.h"

typedef struct row {
  const char *op;
  gt_autocast_policy policy;
  bool has_fp8;
} row;

static row built_in[] = {
#include "autocast/policies.def"
};
enum { BUILT_IN_ROWS = sizeof built_in / sizeof *built_in };

static LIST(row) added;
uint32_t autocast_table_version;

static row *row_at(int index) {
  if (index < 0 || index >= BUILT_IN_ROWS + added.count)
    return NULL;
  return index < BUILT_IN_ROWS ? &built_in[index] : &added.items[index - BUILT_IN_ROWS];
}

/* A composite looks up its row at every call, so the search starts where that address last led. */
static row *find_row(const char *op) {
  static int last_found[251];
  int *index = &last_found[(uintptr_t)op % (sizeof last_found / sizeof *last_found)];
  int rows = BUILT_IN_ROWS + added.count;
  for (int tried = 0; op && tried < rows; tried++, ++*index) {
    *index %= rows;
    if (!strcmp(row_at(*index)->op, op))
      return row_at(*index);
  }
  return NULL;
}

static row *require_row(const char *op) {
  row *found = find_row(op);
  if (!found)
    gt_fail("autocast: no op is named \"%s\". gt_autocast_op_name lists them", op ? op : "");
  return found;
}

const char *gt_autocast_op_name(int index) {
  const row *found = row_at(index);
  return found ? found->op : NULL;
}

gt_autocast_policy gt_autocast_policy_of(const char *op) {
  const row *found = require_row(op);
  return found ? found->policy : GT_AUTOCAST_FOLLOW;
}

bool gt_autocast_set_policy(const char *op, gt_autocast_policy policy) {
  row *found = require_row(op);
  if (!found)
    return false;
  if ((unsigned)policy > GT_AUTOCAST_FULL)
    return gt_fail("gt_autocast_set_policy: %d is not a policy", policy);
  found->policy = policy;
  autocast_table_version++;
  return true;
}

bool gt_autocast_takes_fp8(const char *op) {
  const row *found = require_row(op);
  return found && found->has_fp8 && found->policy == GT_AUTOCAST_LOW;
}

bool autocast_add_row(const char *op, gt_autocast_policy policy) {
  if (find_row(op))
    return false;
  LIST_PUSH(added, (row){op, policy});
  return true;
}

void autocast_reset(void) {
  LIST_CLEAR(added);
}

static bool is_eligible(gt_dtype dtype) {
  return dtype_is_float(dtype) && dtype != GT_F64;
}

bool autocast_apply(const char *op, gt_dtype low, gt_dtype *dtypes, int count) {
  const row *found = require_row(op);
  if (!found || found->policy == GT_AUTOCAST_KEEP)
    return found != NULL;
  gt_dtype target = found->policy == GT_AUTOCAST_LOW ? low : GT_F32;
  if (found->policy == GT_AUTOCAST_FOLLOW) {
    target = GT_DTYPE_DEFAULT;
    for (int i = 0; i < count; i++)
      if (is_eligible(dtypes[i]))
        target = dtype_promote(target, dtypes[i]);
  }
  for (int i = 0; i < count; i++)
    if (is_eligible(dtypes[i]))
      dtypes[i] = target;
  return true;
}

/* The policy of every op. */
#include "autocast/autocast.h"

#include "runtime/dtype.h"
#include "runtime/list.h"

#define LOW GT_AUTOCAST_LOW
#define FOLLOW GT_AUTOCAST_FOLLOW
#define KEEP GT_AUTOCAST_KEEP
#define FULL GT_AUTOCAST_FULL

typedef struct row {
  const char *op;
  gt_autocast_policy policy;
} row;

static row built_in[] = {
    {"matmul", LOW},
    {"conv2d", LOW},
    {"linear", LOW},
    {"linear_activation", LOW},
    {"matmul_bias_add_grad", LOW},
    {"linear_cross_entropy", LOW},
    {"attention", LOW},

    {"add", FOLLOW},
    {"sub", FOLLOW},
    {"mul", FOLLOW},
    {"div", FOLLOW},
    {"minimum", FOLLOW},
    {"maximum", FOLLOW},
    {"neg", FOLLOW},
    {"abs", FOLLOW},
    {"sign", FOLLOW},
    {"sqrt", FOLLOW},
    {"rsqrt", FOLLOW},
    {"sin", FOLLOW},
    {"cos", FOLLOW},
    {"tanh", FOLLOW},
    {"sigmoid", FOLLOW},
    {"relu", FOLLOW},
    {"gelu", FOLLOW},
    {"gelu_tanh", FOLLOW},
    {"silu", FOLLOW},
    {"clamp", FOLLOW},
    {"eq", FOLLOW},
    {"ne", FOLLOW},
    {"lt", FOLLOW},
    {"le", FOLLOW},
    {"gt", FOLLOW},
    {"ge", FOLLOW},
    {"logical_and", FOLLOW},
    {"logical_or", FOLLOW},
    {"logical_xor", FOLLOW},
    {"logical_not", FOLLOW},
    {"isfinite", FOLLOW},
    {"where", FOLLOW},
    {"masked_fill", FOLLOW},
    {"dropout", FOLLOW},
    {"max_pool2d", FOLLOW},
    {"avg_pool2d", FOLLOW},
    {"adaptive_avg_pool2d", FOLLOW},
    {"max", FOLLOW},
    {"min", FOLLOW},
    {"argmax", FOLLOW},
    {"argmin", FOLLOW},
    {"any", FOLLOW},
    {"all", FOLLOW},
    {"topk", FOLLOW},
    {"reshape", FOLLOW},
    {"permute", FOLLOW},
    {"transpose", FOLLOW},
    {"expand", FOLLOW},
    {"squeeze", FOLLOW},
    {"unsqueeze", FOLLOW},
    {"slice", FOLLOW},
    {"contiguous", FOLLOW},
    {"concat", FOLLOW},
    {"stack", FOLLOW},
    {"pad", FOLLOW},
    {"tril", FOLLOW},
    {"triu", FOLLOW},
    {"embedding", FOLLOW},
    {"index_select", FOLLOW},
    {"gather", FOLLOW},
    {"scatter_add", FOLLOW},

    {"batch_norm", KEEP},
    {"layer_norm", KEEP},
    {"rms_norm", KEEP},
    {"add_layer_norm", KEEP},
    {"add_rms_norm", KEEP},
    {"rotary_embedding", KEEP},
    {"cast", KEEP},
    {"to_global", KEEP},
    {"to_local", KEEP},
    {"to_device", KEEP},
    {"box_gradient", KEEP},
    {"write", KEEP},
    {"detach", KEEP},
    {"full", KEEP},
    {"arange", KEEP},
    {"rand", KEEP},
    {"randn", KEEP},
    {"randint", KEEP},

    {"softmax", FULL},
    {"log_softmax", FULL},
    {"cross_entropy", FULL},
    {"mse_loss", FULL},
    {"binary_cross_entropy_with_logits", FULL},
    {"exp", FULL},
    {"log", FULL},
    {"pow", FULL},
    {"sum", FULL},
    {"mean", FULL},
    {"var", FULL},
    {"norm", FULL},
    {"logsumexp", FULL},
    {"cumsum", FULL},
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
  return found ? found->policy : FOLLOW;
}

bool gt_autocast_set_policy(const char *op, gt_autocast_policy policy) {
  row *found = require_row(op);
  if (!found)
    return false;
  if ((unsigned)policy > FULL)
    return gt_fail("gt_autocast_set_policy: %d is not a policy", policy);
  found->policy = policy;
  autocast_table_version++;
  return true;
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
  if (!found || found->policy == KEEP)
    return found != NULL;
  gt_dtype target = found->policy == LOW ? low : GT_F32;
  if (found->policy == FOLLOW) {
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

/* A call of gt_attention, with its data on the host and the results that it should give. */
#ifndef TESTS_ATTENTION_OP_SCENARIO_H
#define TESTS_ATTENTION_OP_SCENARIO_H

#include "gestalt.h"
#include "tests/support/arrays.h"

enum { MOST_SEQUENCES = 6, FIRST_LAYOUT = GT_BMHK, LAST_LAYOUT = GT_BM_H3K };
/* The tensors that have gradients, then the output and the tables of integers. */
enum { QUERY, KEY, VALUE, BIAS, OUT, QUERY_STARTS, KEY_STARTS, KEY_LENGTHS, TENSORS };

/* Zero is the default: f64, two rows of 7 tokens in BMHK, two heads of size 8, keys and values like
 * the queries, and everything B on every rank. So a size of 0 is written as -1. */
typedef struct scenario {
  gt_dtype dtype;
  gt_attention_layout layout, key_layout, value_layout, output_layout;
  gt_attention_backend backend;
  int64_t rows, queries, keys, heads, key_heads, head_size, value_size;

  /* Row r begins with sequence r of these lists, and wraps round. Without `sequences`, `used_keys`
   * has a length for each row. */
  int64_t sequences, query_lengths[MOST_SEQUENCES], key_slots[MOST_SEQUENCES];
  int64_t used_keys[MOST_SEQUENCES];
  int64_t padding; /* tokens after the last sequence */
  bool has_key_slots, has_key_lengths;

  bool key_left_out, value_left_out;
  bool autocast; /* the inputs are f32, and a scope narrows them to `dtype` */
  bool communicates_nothing;
  gt_attention_mask mask;
  int64_t offset, window;
  double scale, dropout;
  gt_shape bias; /* none if it has no dimensions */

  gt_placement placement;
  gt_sbp sbp[TENSORS][2]; /* that of OUT is what the output must have, if it is given */
} scenario;

#define FUSED .key_left_out = true, .value_left_out = true
#define CAUSAL .mask = GT_CAUSAL_FROM_TOP_LEFT
#define OPTIONS(...) GT_OPTIONS(gt_attention_options, __VA_ARGS__)

/* A whole tensor on the host. Padding and unused keys hold NaN. */
typedef struct host_tensor {
  gt_shape shape;
  double *values; /* NULL if the tensor is left out; for OUT, its gradient */
} host_tensor;

/* Where the query, key, value or output lies in the tensor that holds it. */
typedef struct role {
  int tensor;
  int64_t first, row_stride, token_stride, head_stride;
} role;

typedef struct data {
  scenario is;
  bool packed;
  int64_t longest_query, longest_key;
  host_tensor tensors[TENSORS];
  role roles[OUT + 1];
  const double *kept; /* with dropout: [rows, queries, heads, keys], and 0 where it drops */
} data;

/* The output, and the gradient of each tensor before it. */
typedef struct results {
  double *of[OUT + 1];
} results;

static inline int64_t role_at(const role *r, int64_t row, int64_t token, int64_t head) {
  return r->first + row * r->row_stride + token * r->token_stride + head * r->head_stride;
}

/* These three read the layout's name, and so share nothing else with the library's table. */
bool layout_is_packed(gt_attention_layout layout);
int layout_parts(gt_attention_layout layout);
/* The dimension that holds 'B', 'M', 'H' or 'K'. */
int layout_dim(gt_attention_layout layout, char letter);

static inline gt_placement grid(void) {
  return gt_placement_create(test_device, GT_SHAPE(2, gt_world_size() / 2), NULL);
}

/* Splits the query, key and value on one letter, and expects the same of the output. */
static inline scenario split_on(scenario is, int axis, char letter) {
  is.sbp[QUERY][axis] = GT_S(layout_dim(is.layout, letter));
  is.sbp[KEY][axis] = GT_S(layout_dim(is.key_layout, letter));
  is.sbp[VALUE][axis] = GT_S(layout_dim(is.value_layout, letter));
  is.sbp[OUT][axis] = GT_S(layout_dim(is.output_layout, letter));
  return is;
}

/* Begins a test case, and fills in the defaults. */
data *data_create(scenario is);
/* The reference's, with each intermediate result rounded to `rounding`. */
results expected_results(const data *d, gt_dtype rounding);

/* Runs forward and backward, and compares everything with the reference. */
void check(scenario is);
/* Small sizes, with every layout and feature drawn at random. */
scenario random_scenario(void);

/* A tensor of these values, rounded to the dtype. A P has unequal parts on a mesh of one axis. */
gt_tensor tensor_of(const double *values, gt_shape shape, gt_dtype dtype, gt_layout layout);
double *values_of(gt_tensor t);
void expect_values(const char *what, gt_tensor t, const double *expected, double allowed);

/* Gives the status to exit with. Errors are returned, and every test begins with the same seeds. */
int run_job(int argc, char **argv, const struct CMUnitTest *tests, int count);
int reseed(void **state);
#define TEST(name) cmocka_unit_test_setup(name, reseed)

#endif

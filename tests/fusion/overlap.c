/* Gathers and scatters that go a few rows at a time, beside the products that take or make them. */
#include "sbp/overlap.h"
#include "engine/handle.h"
#include "fusion/pieces.h"
#include "kernels/flops.h"
#include "tests/fusion/program.h"

enum { FEATURES = 6, HIDDEN = 10 };

static void set_overlap(bool on) {
  fuse_everything();
  overlap = (overlap_settings){.on_cpu = true, .least_bytes = on ? 1 : INT64_MAX};
}

/* With four ranks, one axis is tensor-parallel and the other splits the rows or the tokens. */
typedef struct mix {
  gt_placement mesh;
  int axis;
  gt_sbp data;
} mix;

static gt_layout on(const mix *m, gt_sbp along, bool is_data) {
  gt_layout layout = gt_layout_broadcast(m->mesh);
  if (gt_placement_mesh(m->mesh).ndim == 2 && is_data)
    layout.sbp[1 - m->axis] = m->data;
  layout.sbp[m->axis] = along;
  return layout;
}

typedef struct block {
  mix m;
  gt_tensor x, gate, up, down, bias, head, labels;
  int variant;
} block;

static gt_tensor run_block(void *context) {
  const block *b = context;
  gt_tensor x = gt_tanh(b->x);
  if (b->variant % 3 == 0)
    x = gt_to_global(x, on(&b->m, GT_B, true));
  gt_tensor hidden = gt_silu(gt_linear(x, b->gate, GT_NONE));
  if (b->variant % 2)
    hidden = gt_mul(hidden, gt_matmul(x, gt_transpose(b->up, 0, 1)));
  gt_tensor y = gt_linear(hidden, b->down, b->bias);
  y = gt_add(b->x, gt_to_global(y, on(&b->m, GT_S(1), true)));
  gt_tensor logits = gt_reshape(gt_linear(y, b->head, GT_NONE), GT_SHAPE(-1, HIDDEN));
  gt_tensor loss = gt_cross_entropy(logits, b->labels, NULL);
  CHECK(gt_backward(loss));
  return loss;
}

static gt_tensor leaf(gt_shape shape, gt_layout layout) {
  return gt_parameter(gt_randn(shape, GT_F32, layout));
}

static readings run_case(int seed, bool has_one_row, int64_t *bytes) {
  readings read = {0};
  test_seed((uint64_t)seed);
  gt_manual_seed((uint64_t)seed);
  gt_scope scope = gt_scope_begin();
  mix m = {gt_placement_all(test_device)};
  if (gt_world_size() == 4 && seed % 4)
    m = (mix){gt_placement_create(test_device, GT_SHAPE(2, 2), NULL), (int)test_between(0, 1),
              seed % 5 ? GT_S(0) : GT_S(1)};
  gt_shape shape = GT_SHAPE(test_between(1, 11), test_between(2, 9), FEATURES);
  if (has_one_row) /* for each rank that splits the rows */
    shape = GT_SHAPE(m.data == GT_S(0) ? 2 : 1, test_between(4, 13), FEATURES);
  block b = {m, gt_randn(shape, GT_F32, on(&m, GT_S(1), true)), .variant = seed};
  gt_set_requires_grad(b.x, true);
  gt_tensor *columns[] = {&b.gate, &b.up, &b.head};
  for (int i = 0; i < COUNT_OF(columns); i++)
    *columns[i] = leaf(GT_SHAPE(HIDDEN, FEATURES), on(&m, GT_S(0), false));
  b.down = leaf(GT_SHAPE(FEATURES, HIDDEN), on(&m, GT_S(1), false));
  b.bias = leaf(GT_SHAPE(FEATURES), on(&m, GT_B, false));
  b.labels =
      gt_randint(0, HIDDEN, GT_SHAPE(shape.dims[0] * shape.dims[1]), GT_I64, on(&m, GT_B, false));
  gt_collective_reset();
  gt_tensor loss = run_block(&b);
  *bytes = gt_collective_bytes(GT_ANY_COLLECTIVE);
  append_values(&read, loss);
  const gt_tensor leaves[] = {b.x, b.gate, b.down, b.bias, b.head};
  for (int i = 0; i < COUNT_OF(leaves); i++)
    append_values(&read, gt_grad(leaves[i]));
  gt_scope_end(scope);
  return read;
}

static void check_cases(bool has_one_row) {
  for (int seed = 0; seed < (test_device == GT_CUDA ? 12 : 60); seed++) {
    int64_t bytes[2];
    job_case("seed %d", seed);
    set_overlap(false);
    const readings expected = run_case(seed, has_one_row, &bytes[0]);
    set_overlap(true);
    check_readings(run_case(seed, has_one_row, &bytes[1]), expected, 2e-6);
    CHECK_EQUAL(bytes[1], bytes[0]);
  }
}

static void results_and_bytes_are_the_same(void **state) {
  check_cases(false);
}

static void so_they_are_with_one_row(void **state) {
  check_cases(true);
}

static gt_tensor tokens(int64_t rows) {
  return gt_randn(GT_SHAPE(rows, 2 * gt_world_size(), FEATURES), GT_F32, ALL(GT_S(1)));
}

static void consumers_share_a_gather_whose_size_decides_its_pieces(void **state) {
  const int64_t row_bytes = 2 * gt_world_size() * FEATURES * (int64_t)sizeof(float);
  const struct {
    int64_t rows, least_rows, pieces;
  } cases[] = {{1, 1, 1}, {2, 1, 2}, {9, 1, MOST_ROW_PIECES}, {9, 3, 3}, {9, 5, 1}};
  gt_tensor weight = leaf(GT_SHAPE(HIDDEN, FEATURES), ALL(GT_S(0)));
  set_overlap(true);
  for (int i = 0; i < COUNT_OF(cases); i++) {
    job_case("case %d", i);
    overlap.least_bytes = cases[i].least_rows * row_bytes;
    gt_tensor x = tokens(cases[i].rows);
    gt_collective_reset();
    for (int consumer = 0; consumer < 3; consumer++)
      gt_linear(x, weight, GT_NONE);
    CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), cases[i].pieces);
  }
}

static void one_row_may_have_its_width_split_too(void **state) {
  if (gt_world_size() != 4)
    skip();
  gt_placement mesh = gt_placement_create(test_device, GT_SHAPE(2, 2), NULL);
  set_overlap(true);
  for (int64_t width = 1; width <= 8; width += 3) {
    gt_tensor x = gt_randn(GT_SHAPE(1, 6, FEATURES), GT_F32, GT_ON(mesh, GT_B, GT_S(2)));
    gt_tensor w = gt_randn(GT_SHAPE(width, FEATURES), GT_F32, GT_ON(mesh, GT_S(0), GT_S(1)));
    gt_tensor y = gt_to_global(gt_linear(x, w, GT_NONE), GT_ON(mesh, GT_S(2), GT_S(1)));
    CHECK_SAME(y, gt_linear(x, w, GT_NONE), 1e-6);
  }
}

static void one_row_arrives_in_turns_and_counts_as_one_gather(void **state) {
  set_overlap(true);
  gt_tensor x = tokens(1);
  gt_collective_reset();
  gt_tensor whole = gt_to_global(x, ALL(GT_B));
  CHECK(storage_is_arriving(handle_peek(whole)->value.memory));
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 1);
  CHECK_EQUAL(gt_collective_bytes(GT_ALL_GATHER), sizeof(float[2][FEATURES]));
  set_overlap(false);
  CHECK_SAME(whole, x, 0);
}

static double flops_at[MOST_ROW_PIECES];

static void note_flops(int piece) {
  flops_at[piece] = flops.total;
}

/* Collectives on the CPU block, so the order of the work is all that can be seen there. */
static void products_take_turns_with_the_pieces(void **state) {
  const row_pieces halves = {2, {0, 1, 2}, note_flops};
  const double half = 2 * 4 * FEATURES * HIDDEN;
  gt_tensor weight = gt_ones(GT_SHAPE(HIDDEN, FEATURES), GT_F32, HERE);
  gt_tensor x = gt_ones(GT_SHAPE(2, 4, FEATURES), GT_F32, HERE);
  set_overlap(true);
  flops = (flop_counter){.on = true};
  gt_tensor y = gt_linear(x, weight, GT_NONE);
  CHECK(storage_compute_in_pieces(handle_peek(y)->value.memory, &halves));
  CHECK(flops_at[0] == half && flops_at[1] == 2 * half);

  gt_tensor term = gt_linear(x, weight, GT_NONE);
  gt_tensor sum = gt_add(y, term);
  gt_release(term);
  flops.total = 0;
  CHECK(storage_compute_in_pieces(handle_peek(sum)->value.memory, &halves));
  CHECK(flops_at[0] == half && flops_at[1] == 2 * half);
  CHECK_VALUES(gt_min(sum, GT_ALL_DIMS, false), 2 * FEATURES);

  global *arriving = &handle_peek(x)->value;
  arriving->local.data = (void *)PROMISED_ADDRESS; // NOLINT(performance-no-int-to-ptr)
  arrival_begin("test", arriving->memory, &arriving->local, NULL, &halves);
  flops.total = 0;
  y = gt_linear(x, weight, GT_NONE);
  CHECK(gt_evaluate(x)); /* as a weight's gradient asks for it, before anything asks for y */
  CHECK(flops_at[0] == 0 && flops_at[1] == half && flops.total == 2 * half);
  CHECK_VALUES(gt_min(y, GT_ALL_DIMS, false), FEATURES);
  flops.on = false;
}

static void logits_of_a_gather_stay_pending(void **state) {
  set_overlap(true);
  gt_tensor logits = gt_linear(tokens(2), leaf(GT_SHAPE(HIDDEN, FEATURES), ALL(GT_S(0))), GT_NONE);
  const recipe *product = handle_peek(logits)->value.memory->recipe;
  CHECK(product && storage_is_arriving(product->in[PRODUCT_A].memory));
  gt_tensor rows = gt_reshape(logits, GT_SHAPE(-1, HIDDEN));
  gt_tensor labels = gt_zeros(GT_SHAPE(gt_size(rows, 0)), GT_I64, ALL(GT_B));
  CHECK(gt_backward(gt_cross_entropy(rows, labels, NULL)));
  CHECK(handle_peek(logits)->value.memory->recipe != NULL);
}

static void a_write_waits_for_the_gather_that_reads_it(void **state) {
  set_overlap(true);
  for (int rows = 1; rows <= 3; rows += 2) {
    gt_tensor x = tokens(rows);
    gt_tensor other = tokens(rows);
    gt_tensor before = gt_neg(gt_neg(x));
    gt_tensor whole = gt_to_global(x, ALL(GT_B));
    CHECK(gt_write(other, NULL, gt_zeros(gt_shape_of(x), GT_F32, ALL(GT_S(1)))));
    CHECK(storage_is_arriving(handle_peek(whole)->value.memory));
    CHECK(gt_write(x, NULL, gt_zeros(gt_shape_of(x), GT_F32, ALL(GT_S(1)))));
    CHECK(!storage_is_arriving(handle_peek(whole)->value.memory));
    CHECK_SAME(whole, before, 0);
  }
}

static void pieces_can_be_forbidden(void **state) {
  set_overlap(true);
  gt_tensor weight = leaf(GT_SHAPE(HIDDEN, FEATURES), ALL(GT_S(0)));
  gt_forbid_boxing_begin();
  for (int rows = 1; rows <= 2; rows++)
    CHECK_NO_TENSOR(gt_linear(tokens(rows), weight, GT_NONE), "*forbidden*");
  gt_forbid_boxing_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(results_and_bytes_are_the_same),
      JOB_TEST(so_they_are_with_one_row),
      JOB_TEST(one_row_arrives_in_turns_and_counts_as_one_gather),
      JOB_TEST(one_row_may_have_its_width_split_too),
      JOB_TEST(consumers_share_a_gather_whose_size_decides_its_pieces),
      JOB_TEST(products_take_turns_with_the_pieces),
      JOB_TEST(logits_of_a_gather_stay_pending),
      JOB_TEST(a_write_waits_for_the_gather_that_reads_it),
      JOB_TEST(pieces_can_be_forbidden)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}

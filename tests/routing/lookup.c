/* Lookups in a table that is split by rows, on 4 ranks. */
#include "tests/engine/job.h"

enum { WIDTH = 12, MOST_ROWS = 11, MOST_IDS = 18 };

typedef struct lookup {
  int64_t rows, batch, length;
  double table[MOST_ROWS * WIDTH], ids[MOST_IDS], seed[MOST_IDS * WIDTH];
} lookup;

static lookup lookup_draw(int64_t rows, int64_t batch, int64_t length, bool is_lopsided) {
  lookup l = {rows, batch, length};
  for (int i = 0; i < MOST_ROWS * WIDTH; i++)
    l.table[i] = (double)test_between(-9, 9);
  for (int i = 0; i < MOST_IDS; i++)
    l.ids[i] = (double)(is_lopsided ? rows - 1 : test_between(0, rows - 1));
  for (int i = 0; i < MOST_IDS * WIDTH; i++)
    l.seed[i] = (double)test_between(-9, 9);
  return l;
}

static gt_tensor table_of(const lookup *l, gt_layout layout) {
  return gt_parameter(tensor_of(l->table, GT_SHAPE(l->rows, WIDTH), GT_F32, layout));
}

static gt_tensor ids_of(const lookup *l, gt_layout layout) {
  return tensor_of(l->ids, GT_SHAPE(l->batch, l->length), GT_I64, layout);
}

/* Makes two passes, so that the second adds to a gradient. Tells whether rows were routed. */
static bool check_lookup(const lookup *l, gt_layout table_layout, gt_layout ids_layout,
                         int64_t padding) {
  double rows[MOST_IDS * WIDTH];
  double gradient[MOST_ROWS * WIDTH] = {0};
  const int64_t count = l->batch * l->length * WIDTH;
  for (int64_t i = 0; i < count; i++) {
    const int64_t id = (int64_t)l->ids[i / WIDTH];
    rows[i] = l->table[id * WIDTH + i % WIDTH];
    gradient[id * WIDTH + i % WIDTH] += id == padding ? 0 : 2 * l->seed[i];
  }
  const gt_scope scope = gt_scope_begin();
  const gt_tensor table = table_of(l, table_layout);
  const gt_tensor ids = ids_of(l, ids_layout);
  bool routed = false;
  for (int pass = 0; pass < 2; pass++) {
    gt_collective_reset();
    const gt_tensor found =
        gt_embedding_with(table, ids,
                          GT_OPTIONS(gt_embedding_options, .use_padding_index = padding >= 0,
                                     .padding_index = padding));
    routed = gt_collective_count(GT_ALL_TO_ALL) >= 3;
    CHECK_ARRAY(found, rows, count, 0);
    const gt_tensor seed =
        tensor_of(l->seed, gt_shape_of(found), GT_F32, gt_layout_broadcast(ids_layout.placement));
    gt_backward_with(found, GT_OPTIONS(gt_backward_options, .gradient = seed));
  }
  CHECK_ARRAY(gt_grad(table), gradient, l->rows * WIDTH, 0);
  gt_scope_end(scope);
  return routed;
}

static void lookups_match_a_loop_whatever_the_ids(void **state) {
  const gt_placement all = gt_placement_all(test_device);
  const gt_placement some = gt_placement_create(test_device, GT_SHAPE(3), (int[]){3, 0, 2});
  /* Uneven shards, ranks with no ids, ranks with no rows, and one row that every id names. */
  const lookup cases[] = {lookup_draw(11, 6, 3, false), lookup_draw(11, 2, 9, false),
                          lookup_draw(2, 9, 2, false), lookup_draw(11, 6, 3, true)};
  for (int i = 0; i < COUNT_OF(cases); i++) {
    job_case("case %d", i);
    CHECK(check_lookup(&cases[i], GT_ON(all, GT_S(0)), GT_ON(all, GT_S(0)), -1));
    CHECK(check_lookup(&cases[i], GT_ON(all, GT_S(0)), GT_ON(all, GT_S(1)), 1));
    CHECK(check_lookup(&cases[i], GT_ON(some, GT_S(0)), GT_ON(some, GT_S(0)), -1) ==
          (gt_rank() != 1));
  }
}

static void lookups_match_a_loop_on_two_axes(void **state) {
  const gt_placement square = gt_placement_create(test_device, GT_SHAPE(2, 2), NULL);
  const gt_sbp sbps[] = {GT_S(0), GT_B, GT_S(1)};
  const lookup l = lookup_draw(11, 6, 3, false);
  for (int n = 0; n < 81; n++) {
    const gt_layout table = GT_ON(square, sbps[n % 3], sbps[n / 3 % 3]);
    const gt_layout ids = GT_ON(square, sbps[n / 9 % 3], sbps[n / 27]);
    job_case("layouts %d", n);
    if ((table.sbp[0] == GT_S(0) && ids.sbp[0] != GT_B) ||
        (table.sbp[1] == GT_S(0) && ids.sbp[1] != GT_B))
      CHECK(check_lookup(&l, table, ids, -1));
  }
}

static gt_tensor look_up(void *context) {
  const gt_tensor *inputs = context;
  return gt_to_global(gt_embedding(inputs[0], inputs[1]), ALL(GT_S(0)));
}

static void routing_sends_less_and_a_graph_does_without_it(void **state) {
  lookup l = lookup_draw(8, 4, 4, false);
  for (int i = 0; i < 16; i++)
    l.ids[i] = 2 * (i % 4);
  gt_tensor inputs[] = {table_of(&l, ALL(GT_S(0))), ids_of(&l, ALL(GT_S(0)))};
  const gt_tensor routed = look_up(inputs);
  CHECK_EQUAL(gt_collective_bytes(GT_ANY_COLLECTIVE),
              3 * (sizeof(int64_t) + sizeof(int32_t) + sizeof(float[WIDTH])));

  gt_collective_reset();
  CHECK(gt_set_routing_enabled(false));
  CHECK_SAME(look_up(inputs), routed, 0);
  CHECK(!gt_set_routing_enabled(true));
  CHECK_EQUAL(gt_collective_bytes(GT_REDUCE_SCATTER), 16 * sizeof(float[WIDTH]));

  gt_graph *graph = gt_graph_create(look_up, inputs);
  for (int run = 0; run < 3; run++)
    CHECK_SAME(gt_graph_run(graph), routed, 0);
  gt_graph_destroy(graph);
  CHECK_EQUAL(gt_collective_count(GT_ALL_TO_ALL), 0);
}

static gt_tensor squared_rows(const gt_tensor *inputs, void *context) {
  const gt_tensor rows = gt_embedding(inputs[0], inputs[1]);
  return gt_sum(gt_mul(rows, rows), GT_ALL_DIMS, false);
}

static void a_recomputation_takes_the_plan_that_its_first_run_took(void **state) {
  const lookup l = lookup_draw(11, 6, 3, false);
  const gt_tensor alone[] = {table_of(&l, ALL(GT_B)), ids_of(&l, ALL(GT_B))};
  gt_backward(squared_rows(alone, NULL));
  for (int routes = 0; routes < 2; routes++) {
    const gt_tensor inputs[] = {table_of(&l, ALL(GT_S(0))), ids_of(&l, ALL(GT_S(0)))};
    gt_set_routing_enabled(routes);
    const gt_tensor loss = gt_recompute(squared_rows, inputs, 2, NULL);
    gt_set_routing_enabled(!routes);
    gt_backward(loss);
    CHECK_SAME(gt_grad(inputs[0]), gt_grad(alone[0]), 0);
  }
  gt_set_routing_enabled(true);
}

static void forbidden_routing_is_refused_on_every_rank(void **state) {
  const gt_layout split = GT_ON(gt_placement_create(test_device, GT_SHAPE(3), NULL), GT_S(0));
  const lookup l = lookup_draw(11, 6, 3, false);
  const gt_tensor inputs[] = {table_of(&l, split), ids_of(&l, split)};
  const gt_tensor loss = squared_rows(inputs, NULL);
  gt_forbid_boxing_begin();
  CHECK_NO_TENSOR(gt_embedding(inputs[0], inputs[1]), "embedding: rows routed by*forbidden");
  CHECK_REFUSED(gt_backward(loss), "embedding: rows routed by*forbidden");
  gt_forbid_boxing_end();
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(lookups_match_a_loop_whatever_the_ids),
      JOB_TEST(lookups_match_a_loop_on_two_axes),
      JOB_TEST(routing_sends_less_and_a_graph_does_without_it),
      JOB_TEST(a_recomputation_takes_the_plan_that_its_first_run_took),
      JOB_TEST(forbidden_routing_is_refused_on_every_rank),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}

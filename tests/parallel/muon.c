/* Muon on 4 ranks: its results on every layout, and what it sends. */
#include "sbp/layout.h"
#include "tests/engine/job.h"

#include <math.h>

enum { MATRICES = 14, STEPS = 4, MOST_ELEMENTS = 7 * 5 };

typedef struct run {
  gt_tensor weights[MATRICES], targets[MATRICES], factor;
  gt_scaler *scaler;
  gt_optimizer *muon;
} run;

static gt_tensor step(void *context) {
  const run *r = context;
  for (int i = 0; i < MATRICES; i++) {
    gt_tensor loss = gt_sum(gt_sin(gt_mul(r->weights[i], r->targets[i])), GT_ALL_DIMS, false);
    gt_backward(gt_scaler_scale(r->scaler, gt_mul(loss, r->factor)));
  }
  gt_optimizer_step(r->muon);
  return GT_NONE;
}

static run make_run(gt_layout layout, const gt_sharding_options *zero, bool scales) {
  const gt_layout whole = gt_layout_broadcast(layout.placement);
  run r = {.factor = gt_ones(GT_SCALAR, GT_F64, whole),
           .scaler = scales ? gt_scaler_create(test_device, NULL) : NULL};
  gt_manual_seed(1);
  for (int i = 0; i < MATRICES; i++) {
    const gt_shape shape = GT_SHAPE(1 + i % 7, 1 + i % 5);
    r.weights[i] = gt_sharded_parameter(gt_randn(shape, GT_F64, whole), layout, zero);
    r.targets[i] = gt_randn(shape, GT_F64, layout);
  }
  r.muon = gt_muon(r.weights, MATRICES, GT_OPTIONS(gt_muon_options, .lr = 0.1, .scaler = r.scaler));
  return r;
}

/* With a scaler there is one more step, which overflows. */
static void train(gt_layout layout, const gt_sharding_options *zero, bool scales, double *results) {
  run r = make_run(layout, zero, scales);
  gt_graph *graph = gt_graph_create(step, &r);
  for (int i = 0; i < STEPS + scales; i++) {
    gt_write(r.factor, NULL,
             gt_full(GT_SCALAR, scales && i == 2 ? INFINITY : 1, GT_F64, gt_layout_of(r.factor)));
    if (i == STEPS + scales - 1)
      gt_optimizer_set(r.muon, r.weights, 3, "ns_steps", 2);
    gt_graph_run(graph);
  }
  for (int i = 0; i < MATRICES; i++, results += MOST_ELEMENTS)
    gt_to_host(r.weights[i], GT_F64, results, sizeof(double[MOST_ELEMENTS]));
  gt_graph_destroy(graph);
  gt_optimizer_destroy(r.muon);
  gt_scaler_destroy(r.scaler);
}

static void every_layout_gives_the_weights_of_one_rank(void **state) {
  gt_placement mesh = gt_placement_create(test_device, GT_SHAPE(2, 2), NULL);
  gt_placement three = gt_placement_create(test_device, GT_SHAPE(3), (int[]){3, 0, 2});
  const gt_layout layouts[] = {ALL(GT_B), GT_ON(three, GT_S(1)), GT_ON(mesh, GT_B, GT_S(0)),
                               GT_ON(mesh, GT_B, GT_B)};
  double expected[MATRICES * MOST_ELEMENTS] = {0};
  double results[MATRICES * MOST_ELEMENTS] = {0};
  train(GT_ON(gt_placement_create(test_device, GT_SHAPE(1), NULL), GT_B), NULL, false, expected);
  for (int i = 0; i < 4 * COUNT_OF(layouts); i++) {
    job_case("%s, ZeRO %d", layout_text(&layouts[i / 4]).text, i % 4);
    train(layouts[i / 4], GT_OPTIONS(gt_sharding_options, .level = i % 4), i % 3 == 0, results);
    for (int k = 0; k < COUNT_OF(results) && CHECK_NEAR(results[k], expected[k], 1e-10);)
      k++;
  }
}

static void a_split_matrix_costs_two_exchanges_and_a_whole_one_none(void **state) {
  for (int splits = 0; splits < 2; splits++) {
    run r = make_run(ALL(GT_B), GT_OPTIONS(gt_sharding_options, .level = 3 * splits), false);
    for (int i = 0; i < MATRICES; i++)
      gt_backward(gt_sum(r.weights[i], GT_ALL_DIMS, false));
    gt_collective_reset();
    gt_optimizer_step(r.muon);
    CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), 2 * MATRICES * splits);
    CHECK_EQUAL(gt_collective_count(GT_EXCHANGE), 2 * MATRICES * splits);
    gt_optimizer_destroy(r.muon);
  }
}

static void only_matrices_are_taken(void **state) {
  gt_tensor vector = gt_parameter(VECTOR(ALL(GT_B), 1));
  CHECK_REFUSED(gt_muon(&vector, 1, NULL), "Muon takes matrices");
  run r = make_run(ALL(GT_B), NULL, false);
  CHECK_REFUSED(gt_optimizer_add(r.muon, &vector, 1), "Muon takes matrices");
  CHECK_REFUSED(gt_optimizer_set(r.muon, NULL, 0, "ns_b", NAN), "ns_b must be finite");
  gt_optimizer_destroy(r.muon);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(every_layout_gives_the_weights_of_one_rank),
      JOB_TEST(a_split_matrix_costs_two_exchanges_and_a_whole_one_none),
      JOB_TEST(only_matrices_are_taken),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}

/* AdamW, SGD, groups, the schedule and clipping, against their definitions, on every layout. */
#include "runtime/allocator.h"
#include "sbp/layout.h"
#include "tests/engine/job.h"

#include <math.h>

enum { ELEMENTS = 15, PARAMETERS = 3 };
static const gt_shape SHAPE = {2, {5, 3}};

typedef struct reference {
  double value[ELEMENTS], gradient[ELEMENTS], mean[ELEMENTS], square[ELEMENTS];
  int steps;
  bool has_gradient;
} reference;

static double norm_of(const reference *list) {
  double sum = 0;
  for (const reference *p = list; p < list + PARAMETERS; p++)
    for (int i = 0; p->has_gradient && i < ELEMENTS; i++)
      sum += p->gradient[i] * p->gradient[i];
  return sqrt(sum);
}

static void reference_step(reference *list, const gt_adamw_options *o) {
  double clip = o->max_grad_norm ? fmin(1, o->max_grad_norm / (norm_of(list) + 1e-6)) : 1;
  for (reference *p = list; p < list + PARAMETERS; p++) {
    p->steps += p->has_gradient;
    for (int i = 0; p->has_gradient && i < ELEMENTS; i++) {
      double g = p->gradient[i] * clip;
      p->mean[i] = o->beta1 * p->mean[i] + (1 - o->beta1) * g;
      p->square[i] = o->beta2 * p->square[i] + (1 - o->beta2) * g * g;
      double mean = p->mean[i] / (1 - pow(o->beta1, p->steps));
      double square = p->square[i] / (1 - pow(o->beta2, p->steps));
      p->value[i] -= o->lr * (o->weight_decay * p->value[i] + mean / (sqrt(square) + o->epsilon));
    }
  }
}

/* Sixteenths, so that partial sums are exact. */
static void draw(double *values) {
  for (int i = 0; i < ELEMENTS; i++)
    values[i] = (double)test_between(-32, 32) / 16;
}

static void give_gradient(gt_tensor parameter, reference *r) {
  draw(r->gradient);
  gt_layout partial = gt_layout_of(parameter);
  if (!partial.placement->local)
    partial = layout_replace(partial, GT_B, GT_P);
  gt_tensor gradient = tensor_of(r->gradient, SHAPE, gt_dtype_of(parameter), partial);
  CHECK(gt_backward_with(parameter, GT_OPTIONS(gt_backward_options, .gradient = gradient)));
}

static gt_placement mesh(void) {
  return gt_world_size() == 4 ? gt_placement_create(test_device, GT_SHAPE(2, 2), NULL)
                              : gt_placement_all(test_device);
}

/* The first parameter has the layout. The others are on all ranks, and on the last alone. */
static void make_parameters(gt_layout layout, gt_dtype dtype, gt_tensor *parameters, reference *r) {
  const int last = gt_world_size() - 1;
  const gt_layout layouts[] = {layout, ALL(GT_S(1)),
                               GT_ON(gt_placement_create(test_device, GT_SHAPE(1), &last), GT_B)};
  job_case("%s %s", gt_dtype_name(dtype), layout_text(&layout).text);
  for (int i = 0; i < PARAMETERS; i++) {
    r[i] = (reference){.has_gradient = true};
    draw(r[i].value);
    parameters[i] = gt_parameter(
        tensor_of(r[i].value, SHAPE, dtype, layout.placement->local ? layout : layouts[i]));
  }
}

/* The middle parameter misses a step, so its count falls behind. */
static void compare_steps(gt_layout layout, gt_dtype dtype, const gt_adamw_options *given,
                          gt_adamw_options meant, double tolerance) {
  gt_tensor parameters[PARAMETERS];
  reference r[PARAMETERS];
  make_parameters(layout, dtype, parameters, r);
  gt_optimizer *adamw = gt_adamw(parameters, PARAMETERS, given);
  for (int step = 0; step < 4; step++) {
    r[1].has_gradient = step != 1;
    for (int i = 0; i < PARAMETERS; i++)
      if (r[i].has_gradient)
        give_gradient(parameters[i], &r[i]);
    if (step == 2)
      CHECK(gt_optimizer_set_lr(adamw, meant.lr /= 2));
    CHECK(gt_optimizer_step(adamw) && gt_is_null(gt_grad(parameters[0])));
    reference_step(r, &meant);
  }
  CHECK(gt_optimizer_step(adamw));
  for (int i = 0; i < PARAMETERS; i++)
    CHECK_ARRAY(parameters[i], r[i].value, ELEMENTS, tolerance);
  gt_optimizer_destroy(adamw);
}

static const gt_adamw_options UNUSUAL = {sizeof UNUSUAL,    .lr = 0.1,       .beta1 = 0.8,
                                         .beta2 = 0.9,      .epsilon = 0.05, .weight_decay = 0.2,
                                         .max_grad_norm = 2};

static void adamw_follows_its_definition_on_every_layout(void **state) {
  for (int i = 0; i < layout_count(mesh(), 2); i++) {
    gt_layout layout = layout_number(mesh(), 2, i);
    if (layout.sbp[0] != GT_P && layout.sbp[1] != GT_P)
      compare_steps(layout, GT_F32, &UNUSUAL, UNUSUAL, 2e-6);
  }
  compare_steps(HERE, GT_F64, &UNUSUAL, UNUSUAL, 1e-14);
  compare_steps(HERE, GT_BF16, &UNUSUAL, UNUSUAL, 4 * 0x1p-7);
}

static void zero_means_the_default(void **state) {
  gt_adamw_options usual = {.lr = 1e-3, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-8};
  compare_steps(ALL(GT_B), GT_F64, NULL, usual, 1e-14);
  usual.beta1 = 0;
  compare_steps(ALL(GT_B), GT_F64, GT_OPTIONS(gt_adamw_options, .beta1 = GT_ZERO), usual, 1e-14);
}

static void reference_sgd_step(reference *list, const gt_sgd_options *o, const double *lr_factors,
                               const double *decays) {
  double clip = o->max_grad_norm ? fmin(1, o->max_grad_norm / (norm_of(list) + 1e-6)) : 1;
  for (int k = 0; k < PARAMETERS; k++) {
    reference *p = &list[k];
    for (int i = 0; i < ELEMENTS; i++) {
      double g = p->gradient[i] * clip + decays[k] * p->value[i];
      p->mean[i] = p->steps == 0 ? g : o->momentum * p->mean[i] + g;
      p->value[i] -=
          o->lr * lr_factors[k] * (o->nesterov ? g + o->momentum * p->mean[i] : p->mean[i]);
    }
    p->steps++;
  }
}

static void compare_sgd_steps(gt_layout layout, const gt_sgd_options *options) {
  gt_tensor parameters[PARAMETERS];
  reference r[PARAMETERS];
  make_parameters(layout, GT_F64, parameters, r);
  gt_optimizer *sgd = gt_sgd(parameters, PARAMETERS, options);
  CHECK(gt_optimizer_group(sgd, parameters + 1, 2, GT_OPTIONS(gt_group_options, .lr_factor = 3)));
  CHECK(gt_optimizer_group(sgd, parameters + 2, 1,
                           GT_OPTIONS(gt_group_options, .weight_decay = GT_ZERO)));
  for (int step = 0; step < 3; step++) {
    for (int i = 0; i < PARAMETERS; i++)
      give_gradient(parameters[i], &r[i]);
    CHECK(gt_optimizer_step(sgd));
    reference_sgd_step(r, options, (double[]){1, 3, 1},
                       (double[]){options->weight_decay, options->weight_decay, 0});
  }
  for (int i = 0; i < PARAMETERS; i++)
    CHECK_ARRAY(parameters[i], r[i].value, ELEMENTS, 1e-14);
  gt_optimizer_destroy(sgd);
}

static void sgd_and_its_groups_follow_their_definition(void **state) {
  gt_sgd_options options = {sizeof options, .lr = 0.1};
  compare_sgd_steps(HERE, &options);
  options.weight_decay = 0.2;
  compare_sgd_steps(ALL(GT_B), &options);
  options.momentum = 0.9;
  compare_sgd_steps(ALL(GT_S(0)), &options);
  options.nesterov = true;
  options.max_grad_norm = 2;
  compare_sgd_steps(ALL(GT_S(1)), &options);
}

static void a_frozen_parameter_stays_as_it_is_and_has_no_state(void **state) {
  gt_tensor w[] = {gt_parameter(VECTOR(ALL(GT_B), 1, 2)),
                   gt_parameter(gt_ones(GT_SHAPE(100000), GT_F32, ALL(GT_B)))};
  CHECK(gt_set_requires_grad(w[1], false));
  gt_optimizer *adamw = gt_adamw(w, 2, GT_OPTIONS(gt_adamw_options, .lr = 0.5, .weight_decay = 1));
  CHECK(gt_backward(gt_add(gt_sum(w[0], GT_ALL_DIMS, false), gt_sum(w[1], GT_ALL_DIMS, false))));
  size_t before = memory_usage_of(test_device)->in_use;
  CHECK(gt_optimizer_step(adamw));
  CHECK(memory_usage_of(test_device)->in_use < before + 100000);
  CHECK_ARRAY(w[0], ((double[]){0, 0.5}), 2, 1e-6);
  CHECK_VALUES(gt_sum(w[1], GT_ALL_DIMS, false), 100000);
  gt_optimizer_destroy(adamw);
}

static void the_rate_warms_up_and_decays(void **state) {
  const double expected[] = {0.5, 1, 1, 0.8, 0.4, 0.2, 0.2};
  for (int step = 0; step < COUNT_OF(expected); step++)
    CHECK_NEAR(gt_warmup_cosine(step, 2, 5, 0.2), expected[step], 1e-15);
  CHECK_EQUAL(gt_warmup_cosine(0, 0, 10, 0), 1);
  CHECK_EQUAL(gt_warmup_cosine(3, 8, 4, 0), 0.5);
  CHECK_EQUAL(gt_warmup_cosine(4, 4, 4, 0.25), 0.25);
  CHECK_RAISES(gt_warmup_cosine(-1, 2, 5, 0), "steps are 0 or more");
  CHECK_RAISES(gt_warmup_cosine(1, 2, 5, NAN), "final_factor is in");
}

static void clipping_counts_each_element_once(void **state) {
  for (int i = 0; i <= layout_count(mesh(), 2); i++) {
    gt_layout layout = i < layout_count(mesh(), 2) ? layout_number(mesh(), 2, i) : HERE;
    gt_tensor parameters[PARAMETERS];
    reference r[PARAMETERS];
    if (layout.sbp[0] == GT_P || layout.sbp[1] == GT_P)
      continue;
    make_parameters(layout, GT_F32, parameters, r);
    for (int p = 0; p < PARAMETERS; p++)
      give_gradient(parameters[p], &r[p]);
    double norm = norm_of(r);
    CHECK_ARRAY(gt_clip_grad_norm(parameters, PARAMETERS, 100), &norm, 1, 1e-12);
    CHECK_ARRAY(gt_clip_grad_norm(parameters, PARAMETERS, 1), &norm, 1, 1e-12);
    for (int p = 0; p < PARAMETERS; p++) {
      for (int e = 0; e < ELEMENTS; e++)
        r[p].gradient[e] /= norm;
      CHECK_ARRAY(gt_grad(parameters[p]), r[p].gradient, ELEMENTS, 1e-6);
    }
  }
}

static void a_replicated_gradient_has_its_own_norm(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 0, 0));
  CHECK_VALUES(gt_clip_grad_norm(&w, 1, 1), 0);
  CHECK(gt_backward(gt_sum(gt_mul(w, VECTOR(ALL(GT_B), 3, 4)), GT_ALL_DIMS, false)));
  gt_collective_reset();
  gt_tensor norm = gt_clip_grad_norm(&w, 1, INFINITY);
  CHECK(gt_collective_bytes(GT_ANY_COLLECTIVE) <= 8);
  CHECK(gt_dtype_of(norm) == GT_F64 && gt_layout_of(norm).placement == ALL(GT_B).placement);
  CHECK_VALUES(norm, 5);
  CHECK_VALUES(gt_grad(w), 3, 4);
}

static void the_optimiser_keeps_its_parameters_and_spares_their_source(void **state) {
  gt_tensor source = VECTOR(ALL(GT_B), 1);
  gt_tensor w = gt_parameter(source);
  gt_optimizer *adamw = gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .lr = 0.5));
  CHECK(gt_backward(w) && gt_optimizer_step(adamw));
  CHECK_ARRAY(w, &(double){0.5}, 1, 2e-7);
  CHECK_VALUES(source, 1);
  gt_release(w);
  CHECK(gt_optimizer_step(adamw));
  gt_optimizer_destroy(adamw);
}

typedef struct changing_run {
  gt_tensor weights[3];
  gt_optimizer *sgd;
} changing_run;

static gt_tensor step_on_ones(void *context) {
  const changing_run *run = context;
  for (int i = 0; i < 3; i++) {
    gt_zero_grad(run->weights[i]);
    gt_backward(gt_sum(run->weights[i], GT_ALL_DIMS, false));
  }
  gt_optimizer_step(run->sgd);
  return GT_NONE;
}

static void a_graph_follows_new_settings_and_parameters(void **state) {
  changing_run run;
  gt_tensor *w = run.weights;
  for (int i = 2; i >= 0; i--)
    w[i] = gt_parameter(VECTOR(ALL(GT_S(0)), 0, 0));
  run.sgd = gt_sgd(w, 2, GT_OPTIONS(gt_sgd_options, .lr = 1));
  gt_graph *graph = gt_graph_create(step_on_ones, &run);
  for (int step = 0; step < 12; step++) {
    if (step == 3)
      CHECK(gt_optimizer_group(run.sgd, w, 1, GT_OPTIONS(gt_group_options, .lr_factor = 2)));
    if (step == 4)
      CHECK(gt_optimizer_set(run.sgd, NULL, 0, "maximize", 1));
    if (step == 6)
      CHECK(gt_optimizer_add(run.sgd, w + 2, 1));
    if (step == 9)
      CHECK(gt_optimizer_set(run.sgd, w + 1, 2, "momentum", 0.5));
    gt_graph_run(graph);
  }
  CHECK_VALUES(w[0], 11, 11);
  CHECK_VALUES(w[1], 5.25, 5.25);
  CHECK_VALUES(w[2], 7.25, 7.25);
  CHECK_VALUES(gt_optimizer_state(run.sgd, w[2], "step"), 6);
  CHECK(gt_is_null(gt_optimizer_state(run.sgd, w[0], "momentum")));
  gt_graph_destroy(graph);
  gt_optimizer_destroy(run.sgd);
}

#define ADAMW_OF(...) gt_adamw((gt_tensor[]){__VA_ARGS__}, 2, NULL)

static void bad_parameters_and_options_are_refused(void **state) {
  gt_tensor w = gt_parameter(VECTOR(ALL(GT_B), 1));
  CHECK_REFUSED(gt_adamw(&w, 0, NULL), "at least one parameter");
  CHECK_REFUSED(ADAMW_OF(w, w), "listed twice");
  CHECK_REFUSED(ADAMW_OF(w, gt_neg(w)), "parameter 1, \\[1] f32 B, is not a float leaf");
  CHECK_REFUSED(ADAMW_OF(w, gt_parameter(VECTOR(HERE, 1))), "all local or all global");
  if (gt_world_size() > 1)
    CHECK_REFUSED(ADAMW_OF(w, gt_parameter(VECTOR(ALL(GT_P), 1))), "is a partial sum");
  CHECK_REFUSED(gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .beta2 = 1)), "beta2 must be in");
  CHECK_REFUSED(gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .lr = NAN)), "lr must be in");
  CHECK_REFUSED(gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .max_grad_norm = -1)), "max_grad");
  CHECK_NO_TENSOR(gt_clip_grad_norm(&w, 1, -1), "max_norm must be 0 or more");
  CHECK_REFUSED(gt_optimizer_step(NULL), "the optimiser is NULL");
  gt_optimizer *adamw = gt_adamw(&w, 1, NULL);
  CHECK_REFUSED(gt_optimizer_set_lr(adamw, -1), "lr must be in");
  CHECK_REFUSED(gt_sgd(&w, 1, GT_OPTIONS(gt_sgd_options, .nesterov = true)), "needs a momentum");
  CHECK_REFUSED(gt_sgd(&w, 1, GT_OPTIONS(gt_sgd_options, .momentum = 1)), "momentum must be in");
  gt_tensor other = gt_parameter(w);
  CHECK_REFUSED(gt_optimizer_group(adamw, &other, 1, NULL), "not one of this optimiser's");
  CHECK_REFUSED(gt_optimizer_group(adamw, NULL, 1, NULL), "no list of 1 parameters");
  CHECK_REFUSED(gt_optimizer_group(adamw, &w, 1, GT_OPTIONS(gt_group_options, .lr_factor = -1)),
                "lr_factor must be in");
  CHECK(gt_optimizer_step(adamw));
  CHECK_REFUSED(gt_optimizer_set(adamw, &w, 1, "momentum", 0.5), "no setting \"momentum\".*beta1");
  CHECK_REFUSED(gt_optimizer_set(adamw, &w, 1, "beta1", 1), "beta1 must be in");
  CHECK_REFUSED(gt_optimizer_set(adamw, NULL, 0, "amsgrad", 0.5), "amsgrad must be 0 or 1");
  CHECK_REFUSED(gt_optimizer_set(adamw, &other, 1, "beta1", 0), "not one of this optimiser's");
  CHECK_REFUSED(gt_optimizer_add(adamw, (gt_tensor[]){other, w}, 2), "1, * optimiser's already");
  CHECK_REFUSED(gt_optimizer_add(adamw, (gt_tensor[]){gt_parameter(VECTOR(HERE, 1))}, 1),
                "parameters are global on");
  gt_optimizer_destroy(adamw);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(adamw_follows_its_definition_on_every_layout),
      JOB_TEST(zero_means_the_default),
      JOB_TEST(sgd_and_its_groups_follow_their_definition),
      JOB_TEST(a_frozen_parameter_stays_as_it_is_and_has_no_state),
      JOB_TEST(the_rate_warms_up_and_decays),
      JOB_TEST(clipping_counts_each_element_once),
      JOB_TEST(a_replicated_gradient_has_its_own_norm),
      JOB_TEST(the_optimiser_keeps_its_parameters_and_spares_their_source),
      JOB_TEST(a_graph_follows_new_settings_and_parameters),
      JOB_TEST(bad_parameters_and_options_are_refused),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}

/* Random programs that keep state: ops, backward passes, writes, clipping and optimiser steps in
 * any order, under any layout plan. Each shows the values, and raises the errors, of its one-rank
 * run. */
#include "runtime/shape.h"
#include "tests/engine/job.h"
#include "tests/ops/trial.h"

#include <math.h>
#include <stdlib.h>

enum { SIDE = 3, ELEMENTS = SIDE * SIDE, PARAMETERS = 3, VARIABLES = 4, ACTIONS = 30 };
enum { MOST_READINGS = ACTIONS + VARIABLES + 3 * PARAMETERS };

typedef struct reading {
  bool failed;
  double values[ELEMENTS];
} reading;

/* Every tensor is [SIDE, SIDE]. Both runs of a program make the same draws. */
typedef struct program {
  bool distributed;
  gt_placement placements[2];
  gt_model *model;
  gt_tensor parameters[PARAMETERS], variables[VARIABLES];
  const gt_site *sites[PARAMETERS];
  gt_optimizer *optimizer;
  int count;
  reading readings[MOST_READINGS];
} program;

static int draw(int choices) {
  return (int)test_between(0, choices - 1);
}

static gt_layout draw_layout(const program *p, gt_placement placement, bool may_be_partial) {
  const gt_sbp choices[] = {GT_B, GT_B, GT_S(0), GT_S(1), GT_P};
  gt_layout layout = gt_layout_broadcast(placement);
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++) {
    gt_sbp sbp = choices[draw(COUNT_OF(choices) - !may_be_partial)];
    if (p->distributed && layout.sbp[axis])
      layout.sbp[axis] = sbp;
  }
  return layout;
}

static gt_layout anywhere(const program *p, bool may_be_partial) {
  return draw_layout(p, p->placements[draw(3) == 0], may_be_partial);
}

static gt_tensor beside(const program *p, gt_tensor t, gt_tensor other) {
  gt_placement placement = gt_layout_of(other).placement;
  return gt_to_global(t, draw_layout(p, placement ? placement : p->placements[0], true));
}

static gt_tensor parameter(const program *p) {
  return p->parameters[draw(PARAMETERS)];
}

static gt_tensor operand(const program *p) {
  return draw(2) ? parameter(p) : p->variables[draw(VARIABLES)];
}

static void assign(program *p, gt_tensor value) {
  gt_tensor *variable = &p->variables[draw(VARIABLES)];
  if (!gt_is_null(value))
    *variable = value;
}

static void note(program *p, gt_tensor t) {
  reading *r = &p->readings[p->count++];
  *r = (reading){0};
  if (!gt_is_null(t))
    gt_to_host(t, GT_F64, r->values, sizeof r->values);
  r->failed = gt_error() != NULL;
  gt_clear_error();
}

static gt_tensor layer(const gt_tensor *inputs, void *context) {
  return gt_tanh(gt_dropout(gt_matmul(inputs[0], inputs[1]), 0.25));
}

static void compute(program *p) {
  gt_tensor x = operand(p);
  gt_tensor y = beside(p, operand(p), x);
  switch (draw(7)) {
  case 0:
    assign(p, gt_sub(x, y));
    break;
  case 1:
    assign(p, gt_sin(gt_mul(y, x)));
    break;
  case 2:
    assign(p, gt_tanh(gt_linear(y, x, gt_mean(x, GT_DIMS(0), false))));
    break;
  case 3:
    assign(p, gt_recompute(layer, (gt_tensor[]){y, x}, 2, NULL));
    break;
  case 4:
    assign(p, gt_softmax(x, draw(2)));
    break;
  case 5:
    assign(p, gt_matmul(gt_softmax(y, 0), x));
    break;
  default: {
    int tied = draw(PARAMETERS);
    assign(p, gt_neg(gt_site_apply(p->sites[tied], p->parameters[tied])));
    break;
  }
  }
}

/* Views, and copies that may share memory, of whatever is changed in place. */
static void keep(program *p) {
  int kind = draw(4);
  gt_tensor x = kind == 0   ? gt_grad(parameter(p))
                : kind == 1 ? gt_optimizer_state(p->optimizer, parameter(p), "momentum")
                            : operand(p);
  gt_layout layout = anywhere(p, true);
  int way = draw(5);
  if (gt_is_null(x))
    x = p->parameters[0];
  assign(p, way == 0   ? gt_transpose(x, 0, 1)
            : way == 1 ? gt_detach(x)
            : way == 2 ? gt_cast(x, GT_F32)
                       : gt_to_global(x, layout));
}

static void backward(program *p) {
  gt_tensor x = p->variables[draw(VARIABLES)];
  gt_tensor gradient = beside(p, gt_detach(parameter(p)), x);
  bool keep_graph = draw(2);
  gt_backward_with(x, GT_OPTIONS(gt_backward_options, .gradient = gradient,
                                 .keep_graph = keep_graph, .more_follow = draw(2)));
}

static void overwrite(program *p) {
  gt_tensor base = draw(4) ? operand(p) : gt_grad(parameter(p));
  base = gt_is_null(base) ? p->variables[0] : base;
  gt_tensor source = beside(p, operand(p), base);
  int dim = draw(2);
  int64_t start[2] = {0};
  start[dim] = draw(SIDE);
  bool recording = gt_set_grad_enabled(draw(2));
  gt_write(base, start, gt_slice(source, dim, start[dim], SIDE, 1));
  gt_set_grad_enabled(recording);
}

static void manage(program *p) {
  int choice = draw(6);
  gt_tensor chosen = parameter(p);
  if (choice == 0)
    gt_zero_grad(chosen);
  else if (choice == 1)
    gt_clip_grad_norm(p->parameters, PARAMETERS, 1);
  else
    gt_optimizer_step(p->optimizer);
}

/* A product with the identity shows the cast that autocast keeps of a parameter or its loan. */
static void check_cast(program *p) {
  int chosen = draw(PARAMETERS);
  gt_tensor x = p->parameters[chosen];
  x = draw(2) ? x : gt_site_apply(p->sites[chosen], x);
  gt_layout whole = gt_layout_broadcast(gt_layout_of(x).placement);
  gt_tensor identity = gt_tril(gt_triu(gt_ones(GT_SHAPE(SIDE, SIDE), GT_F32, whole), 0), 0);
  double values[2][ELEMENTS] = {{0}};
  gt_autocast_begin(test_device, GT_BF16);
  gt_to_host(gt_matmul(identity, x), GT_F64, values[0], sizeof values[0]);
  gt_autocast_end();
  gt_to_host(gt_cast(p->parameters[chosen], GT_BF16), GT_F64, values[1], sizeof values[1]);
  for (int i = 0; i < ELEMENTS; i++)
    CHECK_EQUAL(values[0][i], values[1][i]);
}

static void declare(program *p) {
  p->model = gt_model_create(p->placements[0]);
  for (int i = 0; i < PARAMETERS; i++) {
    const char name[] = {(char)('a' + i), 0};
    const char site[] = {(char)('A' + i), 0};
    gt_layout layout = anywhere(p, false);
    gt_layout lent = anywhere(p, false);
    p->parameters[i] = gt_model_parameter(p->model, GT_SHAPE(SIDE, SIDE),
                                          (gt_initializer){.deviation = 1}, "%s", name);
    p->sites[i] = gt_model_site(p->model, "%s", site);
    gt_placement other = p->placements[layout.placement == p->placements[0]];
    int axes = (int)gt_placement_mesh(layout.placement).ndim;
    if (draw(2) && gt_placement_mesh(other).ndim == axes) {
      lent = layout;
      lent.placement = other;
    }
    gt_model_place(p->model, name, layout);
    gt_model_place(p->model, site, lent);
    int axis = draw(12) % axes;
    gt_model_shard(p->model, name, axis, (gt_sharding)draw(GT_SHARD_PARAMETERS + 1));
  }
  CHECK(gt_model_initialize(p->model));
  p->optimizer =
      gt_sgd(p->parameters, PARAMETERS, GT_OPTIONS(gt_sgd_options, .lr = 0.1, .momentum = 0.5));
}

/* Half of the time the second placement is the first with its ranks reversed, as a stage is. */
static void choose_placements(program *p) {
  enum { MOST_RANKS = 16 };
  int reversed[MOST_RANKS];
  for (int i = 0; i < 2; i++)
    p->placements[i] = placement_from_seed(test_device, test_random());
  gt_shape mesh = gt_placement_mesh(p->placements[0]);
  for (int i = 0; i < shape_count(&mesh); i++)
    reversed[i] = gt_world_size() - 1 - gt_placement_ranks(p->placements[0])[i];
  if (draw(2))
    p->placements[1] = gt_placement_create(test_device, mesh, reversed);
  if (!p->distributed)
    p->placements[0] = p->placements[1] = gt_placement_create(test_device, GT_SHAPE(1), NULL);
}

static void run(program *p, uint64_t seed, bool distributed) {
  static void (*const actions[])(program *) = {compute,  compute,  compute,   keep,   keep,
                                               backward, backward, overwrite, manage, check_cast};
  gt_scope scope = gt_scope_begin();
  *p = (program){.distributed = distributed};
  test_seed(seed);
  gt_manual_seed(seed);
  choose_placements(p);
  declare(p);
  for (int i = 0; i < VARIABLES; i++)
    p->variables[i] = gt_sin(parameter(p));
  for (int i = 0; i < ACTIONS; i++) {
    actions[draw(COUNT_OF(actions))](p);
    note(p, draw(4) ? GT_NONE : p->variables[draw(VARIABLES)]);
  }
  for (int i = 0; i < VARIABLES; i++)
    note(p, p->variables[i]);
  for (int i = 0; i < PARAMETERS; i++) {
    note(p, p->parameters[i]);
    note(p, gt_grad(p->parameters[i]));
    note(p, gt_optimizer_state(p->optimizer, p->parameters[i], "momentum"));
  }
  gt_optimizer_destroy(p->optimizer);
  gt_model_destroy(p->model);
  gt_scope_end(scope);
}

static bool readings_agree(const reading *actual, const reading *expected) {
  bool agree = CHECK_EQUAL(actual->failed, expected->failed);
  for (int i = 0; agree && i < ELEMENTS; i++)
    agree =
        CHECK_NEAR(actual->values[i], expected->values[i], 1e-3 * (1 + fabs(expected->values[i])));
  return agree;
}

static void programs_give_the_one_rank_result(void **state) {
  static program actual;
  static program expected;
  const char *chosen = getenv("GESTALT_TEST_SEED");
  const uint64_t first = chosen ? strtoull(chosen, NULL, 10) << 32 : 0;
  const uint64_t programs = test_device == GT_CUDA ? 5 : 120;
  for (uint64_t i = 0; i < programs; i++) {
    const size_t memory = gt_memory_in_use(GT_CPU);
    run(&expected, first + i, false);
    run(&actual, first + i, true);
    for (int r = 0; r < expected.count; r++) {
      job_case("program %d, reading %d", (int)i, r);
      if (!readings_agree(&actual.readings[r], &expected.readings[r]))
        break;
    }
    CHECK_EQUAL(gt_memory_in_use(GT_CPU), memory);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(programs_give_the_one_rank_result)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}

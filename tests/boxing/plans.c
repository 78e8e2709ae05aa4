/* Boxing plans, with no MPI: every rank's plan is carried out here, on meshes of up to 16 ranks. */
#include "sbp/boxing_plan.h"
#include "tests/engine/job.h"

#include <math.h>

enum { RANKS = 16, ELEMENTS = 128 };

/* A rank keeps its part where it lies in the whole tensor, with NaN for what it does not hold. */
typedef struct actor {
  boxing_plan plan;
  int next;
  double values[ELEMENTS];
} actor;

static actor actors[RANKS];
static gt_shape shape;
static gt_layout from, to;

static gt_placement mesh_of(gt_shape mesh, const int *ranks) {
  static const int IN_ORDER[RANKS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return placement_intern(GT_CPU, false, &mesh, ranks ? ranks : IN_ORDER);
}

static void require(bool holds, const char *problem) {
  if (!holds)
    fail_msg("%s: %s from %s to %s", problem, shape_text(&shape).text, layout_text(&from).text,
             layout_text(&to).text);
}

static bool contains(const box *part, int64_t index) {
  bool inside = shape_count(&part->shape) > 0;
  for (int64_t d = shape.ndim - 1; d >= 0; index /= shape.dims[d--])
    inside &= index % shape.dims[d] >= part->offset[d] &&
              index % shape.dims[d] < part->offset[d] + part->shape.dims[d];
  return inside;
}

static box part_of(gt_layout layout, int rank) {
  int member = placement_member(layout.placement, rank);
  box part = {.shape = GT_SHAPE(0)};
  if (member >= 0)
    part.shape = shard_place(shape, layout, member, part.offset);
  return part;
}

static const boxing_step *next_step(int rank) {
  const actor *a = &actors[rank];
  return a->next < a->plan.step_count ? &a->plan.steps[a->next] : NULL;
}

static int peer_of(int rank, int position) {
  const boxing_step *step = next_step(rank);
  int member = placement_member(from.placement, rank);
  if (step->axis < 0)
    return actors[rank].plan.ranks[position];
  return from.placement->ranks[member_along(from.placement, member, step->axis, position)];
}

static void run_alone(actor *a, const boxing_step *step) {
  for (int i = 0; i < shape_count(&shape); i++) {
    if (!contains(&step->to, i))
      a->values[i] = NAN;
    else if (step->kind == STEP_ZERO || (step->kind == STEP_PAD && !contains(&step->from, i)))
      a->values[i] = 0;
  }
  a->next++;
}

static void receive(int rank, int position, double *values) {
  const boxing_step *step = next_step(rank);
  for (int i = 0; i < shape_count(&shape); i++)
    values[i] = contains(&step->to, i) ? 0 : NAN;
  for (int p = 0; p < step->group_size; p++) {
    int peer = peer_of(rank, p);
    const boxing_step *theirs = next_step(peer);
    const box *sent = theirs->sends.boxes ? &theirs->sends.boxes[position] : &theirs->from;
    const box *wanted = step->receives.boxes ? &step->receives.boxes[p] : &step->to;
    bool silent = theirs->sends.counts && theirs->sends.counts[position] == 0;
    bool deaf = step->receives.counts && step->receives.counts[p] == 0;
    for (int i = 0; i < shape_count(&shape); i++) {
      bool travels = !silent && contains(sent, i);
      require(travels == (!deaf && contains(wanted, i)), "a send and its receive differ");
      values[i] += travels ? actors[peer].values[i] : 0;
    }
  }
}

/* A collective runs once all of its group have reached it. */
static bool run_together(int rank, const boxing_step *step) {
  static double results[RANKS][ELEMENTS];
  int peers[RANKS];
  int size = step->group_size;
  for (int p = 0; p < size; p++) {
    const boxing_step *theirs = next_step(peers[p] = peer_of(rank, p));
    if (!theirs || theirs->kind != STEP_COLLECTIVE || theirs->axis != step->axis)
      return false;
    require(theirs->collective == step->collective, "a group's collectives differ");
  }
  for (int p = 0; p < size; p++)
    receive(peers[p], p, results[p]);
  for (int p = 0; p < size; p++) {
    memcpy(actors[peers[p]].values, results[p], sizeof results[p]);
    actors[peers[p]].next++;
  }
  return true;
}

/* Element i of the whole, over the ranks that share the member's coordinates along B axes. */
static double value_seen_by(gt_layout layout, int member, int i) {
  gt_placement p = layout.placement;
  double sum = 0;
  for (int other = 0; other < p->size; other++) {
    box part = part_of(layout, p->ranks[other]);
    bool counts = contains(&part, i);
    for (int axis = 0; axis < p->mesh.ndim; axis++)
      counts &= layout.sbp[axis] != GT_B ||
                member_coordinate(p, other, axis) == member_coordinate(p, member, axis);
    sum += counts ? actors[p->ranks[other]].values[i] : 0;
  }
  return sum;
}

static void deal(int rank) {
  actor *a = &actors[rank];
  box part = part_of(from, rank);
  int member = placement_member(from.placement, rank);
  for (int axis = 0; member >= 0 && axis < GT_MAX_MESH_AXES; axis++)
    if (from.sbp[axis] == GT_B)
      member = member_along(from.placement, member, axis, 0);
  for (int i = 0; i < shape_count(&shape); i++)
    a->values[i] = contains(&part, i) ? ldexp(i + 1, member) + member : NAN;
  a->next = 0;
  boxing_plan_make(&a->plan, &shape, &from, &to, NULL, rank);
}

static void simulate(void) {
  double expected[ELEMENTS];
  bool communicated = false;
  for (int rank = 0; rank < RANKS; rank++)
    deal(rank);
  for (int i = 0; i < shape_count(&shape); i++)
    expected[i] = value_seen_by(from, 0, i);
  for (int rank = 0, idle = 0; idle < RANKS; rank = (rank + 1) % RANKS) {
    const boxing_step *step = next_step(rank);
    bool collective = step && step->kind == STEP_COLLECTIVE;
    communicated |= collective;
    if (step && !collective)
      run_alone(&actors[rank], step);
    idle = step && (!collective || run_together(rank, step)) ? 0 : idle + 1;
  }
  for (int rank = 0; rank < RANKS; rank++) {
    require(!next_step(rank), "the ranks deadlock");
    require(actors[rank].plan.communicates == communicated, "a rank is wrong about communicating");
    boxing_plan_destroy(&actors[rank].plan);
  }
  for (int member = 0; member < to.placement->size; member++)
    for (int i = 0; i < shape_count(&shape); i++)
      require(value_seen_by(to, member, i) == expected[i], "the value changes");
}

static void every_pair_of_layouts_keeps_the_value(void **state) {
  const gt_shape meshes[] = {GT_SHAPE(5), GT_SHAPE(2, 3), GT_SHAPE(3, 1), GT_SHAPE(2, 2, 2)};
  const gt_shape shapes[] = {GT_SHAPE(7, 2), GT_SCALAR};
  for (int m = 0; m < COUNT_OF(meshes); m++) {
    for (int s = 0; s < COUNT_OF(shapes); s++) {
      gt_placement p = mesh_of(meshes[m], NULL);
      int count = layout_count(p, shapes[s].ndim);
      shape = shapes[s];
      for (int pair = 0; pair < count * count; pair++) {
        from = layout_number(p, shape.ndim, pair / count);
        to = layout_number(p, shape.ndim, pair % count);
        simulate();
      }
    }
  }
}

static gt_placement random_placement(void) {
  int ranks[RANKS];
  gt_shape mesh = {.ndim = test_between(1, GT_MAX_MESH_AXES)};
  do {
    for (int axis = 0; axis < mesh.ndim; axis++)
      mesh.dims[axis] = test_between(1, 4);
  } while (shape_count(&mesh) > RANKS);
  for (int i = 0; i < RANKS; i++) {
    int64_t other = test_between(0, i);
    ranks[i] = i;
    ranks[i] = ranks[other];
    ranks[other] = i;
  }
  return mesh_of(mesh, ranks);
}

static gt_layout random_layout(gt_placement p) {
  return layout_number(p, shape.ndim, (int)test_between(0, layout_count(p, shape.ndim) - 1));
}

static void random_placements_keep_the_value(void **state) {
  test_seed(3);
  for (int trial = 0; trial < 1000; trial++) {
    shape = (gt_shape){.ndim = test_between(0, 3)};
    for (int d = 0; d < shape.ndim; d++)
      shape.dims[d] = test_between(0, 5);
    from = random_layout(random_placement());
    to = random_layout(trial % 2 ? from.placement : random_placement());
    simulate();
  }
}

static void expect_steps(gt_layout source, gt_layout target, const char *expected) {
  static const char *const ALONE[] = {"slice", "pad", "zero"};
  boxing_plan plan;
  label steps = {""};
  boxing_plan_make(&plan, &GT_SHAPE(8, 8), &source, &target, NULL, source.placement->size - 1);
  for (const boxing_step *s = plan.steps; s < plan.steps + plan.step_count; s++)
    label_append(&steps, "%s%s %d", s > plan.steps ? ", " : "",
                 s->kind == STEP_COLLECTIVE ? collective_name(s->collective) : ALONE[s->kind],
                 s->axis);
  boxing_plan_destroy(&plan);
  assert_string_equal(steps.text, expected);
}

static void one_axis_takes_the_textbook_collective(void **state) {
  gt_placement line = mesh_of(GT_SHAPE(4), NULL);
  expect_steps(GT_ON(line, GT_B), GT_ON(line, GT_S(0)), "slice 0");
  expect_steps(GT_ON(line, GT_B), GT_ON(line, GT_P), "zero 0");
  expect_steps(GT_ON(line, GT_S(0)), GT_ON(line, GT_B), "all-gather 0");
  expect_steps(GT_ON(line, GT_S(0)), GT_ON(line, GT_S(1)), "all-to-all 0");
  expect_steps(GT_ON(line, GT_S(0)), GT_ON(line, GT_P), "pad 0");
  expect_steps(GT_ON(line, GT_P), GT_ON(line, GT_B), "all-reduce 0");
  expect_steps(GT_ON(line, GT_P), GT_ON(line, GT_S(1)), "reduce-scatter 0");
}

static void several_axes_go_in_the_cheapest_valid_order(void **state) {
  gt_placement grid = mesh_of(GT_SHAPE(2, 2), NULL);
  expect_steps(GT_ON(grid, GT_P, GT_B), GT_ON(grid, GT_B, GT_S(0)), "slice 1, all-reduce 0");
  expect_steps(GT_ON(grid, GT_S(0), GT_P), GT_ON(grid, GT_B, GT_B), "all-reduce 1, all-gather 0");
  expect_steps(GT_ON(grid, GT_S(0), GT_S(0)), GT_ON(grid, GT_B, GT_B),
               "all-gather 1, all-gather 0");
  expect_steps(GT_ON(grid, GT_S(0), GT_S(0)), GT_ON(grid, GT_B, GT_S(0)), "exchange -1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(one_axis_takes_the_textbook_collective),
      cmocka_unit_test(several_axes_go_in_the_cheapest_valid_order),
      cmocka_unit_test(every_pair_of_layouts_keeps_the_value),
      cmocka_unit_test(random_placements_keep_the_value),
  };
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  placements_destroy();
  return failed != 0;
}

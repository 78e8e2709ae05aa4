/* Drawings of layouts and tables of plans, on 4 ranks. */
#include "tests/engine/job.h"

#include <string.h>

static gt_placement square(void) {
  return gt_placement_create(GT_CPU, GT_SHAPE(2, 2), (int[]){3, 1, 2, 0});
}

static const char *drawing(gt_shape shape, gt_sbp first, gt_sbp second) {
  const char *text =
      gt_draw_layout(gt_zeros(shape, GT_F32, GT_ON(square(), first, second)), GT_DRAWING_TEXT);
  return strchr(text, '\n') + 1;
}

static void a_cell_has_its_ranks_and_its_slice(void **state) {
  assert_string_equal(drawing(GT_SHAPE(3, 4), GT_S(1), GT_S(0)), "+------------+------------+\n"
                                                                 "| rank 3     | rank 2     |\n"
                                                                 "| [0:2, 0:2] | [0:2, 2:4] |\n"
                                                                 "+------------+------------+\n"
                                                                 "| rank 1     | rank 0     |\n"
                                                                 "| [2:3, 0:2] | [2:3, 2:4] |\n"
                                                                 "+------------+------------+");
  CHECK(strstr(drawing(GT_SHAPE(3), GT_S(0), GT_S(0)), "| [2:3]       | [3:3] empty |"));
  CHECK(
      strstr(drawing(GT_SHAPE(2, 2, 2), GT_B, GT_S(1)), "| ranks 1, 0      |\n| [0:2, 1:2, 0:2]"));
  CHECK(strstr(drawing(GT_SCALAR, GT_P, GT_B), "| ranks 3+2, 1+0 |\n| []  "));
}

static void the_picture_has_the_same_cells(void **state) {
  gt_tensor t = gt_zeros(GT_SHAPE(3, 4), GT_F32, GT_ON(square(), GT_S(0), GT_P));
  gt_collective_reset();
  const char *svg = gt_draw_layout(t, GT_DRAWING_SVG);
  CHECK(!strncmp(svg, "<svg ", 5) && strstr(svg, ">ranks 2+0<") && strstr(svg, ">[2:3, 0:4]<"));
  CHECK_EQUAL(gt_collective_count(GT_ALL_REDUCE), 0);
  CHECK_REFUSED(gt_draw_layout(t, (gt_drawing_format)2), "*2 is not a format*");
}

static void a_plan_gives_layouts_and_bytes(void **state) {
  gt_model *model = gt_model_create(square());
  const gt_layer layer = gt_model_linear(model, 64, 17, 0.1, "up");
  CHECK(gt_model_place(model, "up.weight", GT_ON(square(), GT_S(0), GT_B)) &&
        gt_model_shard(model, "up.weight", 1, GT_SHARD_PARAMETERS) &&
        gt_model_shard(model, "up.bias", 1, GT_SHARD_STATE));
  assert_string_equal(
      gt_describe_plan((gt_named_tensor[]){{"weight", layer.weight}, {"bias", layer.bias}}, 2),
      "name    shape     dtype  layout     ZeRO             on a rank\n"
      "on cpu [[3, 1], [2, 0]]:\n"
      "weight  [17, 64]  f32    [S(0), B]  3: [S(0), S(0)]   1.25 KiB\n"
      "bias    [17]      f32    [B, B]     1: [B, S(0)]          68 B\n"
      "1105 elements take 4.32 KiB. Rank 3 holds the most: 1.32 KiB.");
  gt_model_destroy(model);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(a_cell_has_its_ranks_and_its_slice),
                                     JOB_TEST(the_picture_has_the_same_cells),
                                     JOB_TEST(a_plan_gives_layouts_and_bytes)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}

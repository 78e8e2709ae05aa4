/* Gestalt's side of loss_curve.py: trains a GPT from the weights and batches in a folder, eager and
 * then captured, and prints the loss of every step. Each file is a bare array:
 *
 *   sizes       i64 [7]: vocabulary, context, width, heads, layers, rows, steps
 *   rates       f64 [steps]
 *   batches     i32 [steps, 2, rows, context]: ids and targets
 *   PARAMETER   f32, under the name and in the shape that the model gives it */
#include "examples/gpt/trainer.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *folder;

static gt_tensor load(const char *name, gt_shape shape, gt_dtype dtype, gt_layout layout) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  size_t bytes = gt_dtype_size(dtype);
  for (int d = 0; d < shape.ndim; d++)
    bytes *= (size_t)shape.dims[d];
  gt_tensor t = GT_NONE;
  void *data = malloc(bytes);
  FILE *file = fopen(path, "rb");
  if (data && file && fread(data, 1, bytes, file) == bytes && fgetc(file) == EOF)
    t = gt_from_host(data, shape, dtype, layout);
  else
    gt_fail("%s is not a file of %zu bytes. loss_curve.py writes it", path, bytes);
  if (file)
    fclose(file);
  free(data);
  return t;
}

static void load_weights(const gt_model *model) {
  bool recording = gt_set_grad_enabled(false);
  for (int i = 0; i < gt_model_parameter_count(model); i++) {
    gt_tensor parameter = gt_model_parameters(model)[i];
    gt_tensor value = load(gt_model_parameter_name(model, i), gt_shape_of(parameter), GT_F32,
                           gt_layout_of(parameter));
    gt_write(parameter, NULL, value);
    gt_release(value);
  }
  gt_set_grad_enabled(recording);
}

static gt_tensor entry(gt_tensor t, int64_t index) {
  return gt_squeeze(gt_slice(t, 0, index, index + 1, 1), GT_DIMS(0));
}

static void train(gt_device device, bool graph) {
  gt_scope all = gt_scope_begin();
  int64_t sizes[7] = {0};
  gt_to_host(load("sizes", GT_SHAPE(7), GT_I64, GT_LOCAL(GT_CPU)), GT_I64, sizes, sizeof sizes);
  const gpt_config config = {sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]};
  const int64_t rows = sizes[5];
  const int64_t steps = sizes[6];
  gpt model = gpt_create(config, (gpt_plan){device, .dp = gt_world_size()});
  gt_tensor rates = load("rates", GT_SHAPE(steps), GT_F64, GT_LOCAL(GT_CPU));
  gt_tensor batches = load("batches", GT_SHAPE(steps, 2, rows, config.context), GT_I32,
                           GT_ON(model.meshes[0], GT_B, GT_S(2)));
  load_weights(model.parameters);

  trainer t = trainer_create(&model, (trainer_settings){.autocast = GT_BF16, .graph = graph});
  for (int64_t step = 0; step < steps; step++) {
    gt_scope scope = gt_scope_begin();
    gt_tensor pair = entry(batches, step);
    gt_optimizer_set_lr(t.optimizer, gt_item(entry(rates, step)));
    gt_tensor loss = trainer_step(&t, &(gpt_batch){entry(pair, 0), entry(pair, 1)});
    gt_report("%s %" PRId64 " %.9g", graph ? "graph" : "eager", step + 1, gt_item(loss));
    gt_scope_end(scope);
  }
  trainer_destroy(&t);
  gpt_destroy(&model);
  gt_scope_end(all);
}

int main(int argc, char **argv) {
  gt_init(&argc, &argv);
  if (argc != 3 || (strcmp(argv[1], "cpu") != 0 && strcmp(argv[1], "cuda") != 0)) {
    gt_fail(
        "usage: loss_curve cpu|cuda FOLDER. bench/loss_curve.py writes the folder and runs this");
    return EXIT_FAILURE;
  }
  gt_device device = strcmp(argv[1], "cpu") ? GT_CUDA : GT_CPU;
  folder = argv[2];
  train(device, false);
  train(device, true);
  gt_finalize();
  return 0;
}

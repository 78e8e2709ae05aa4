/* resnet_step cpu|cuda DEPTH WEIGHTS BATCH OUTPUT: saves the logits of a batch in evaluation, and
 * then the activations, loss, gradients and running statistics of a training step. The ranks share
 * the batch, and the model takes the dtype of its images. */
#include "examples/resnet/model.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE = 1, DEPTH, WEIGHTS, BATCH, OUTPUT, ARGUMENTS };
enum { CLASSES = 1000, MOST_RESULTS = 512, NAME_BYTES = 24 };

static gt_named_tensor results[MOST_RESULTS];
static int result_count;

/* Puts a copy in `dtype` in place of one of the model's tensors. */
static void convert(gt_tensor *own, gt_dtype dtype) {
  gt_tensor copy = gt_parameter(gt_cast(*own, dtype));
  for (int i = 0; i < result_count; i++)
    if (!memcmp(&results[i].tensor, own, sizeof *own))
      results[i].tensor = copy;
  *own = copy;
}

static void convert_unit(resnet_unit *unit, gt_dtype dtype) {
  convert(&unit->weight, dtype);
  convert(&unit->norm.weight, dtype);
  convert(&unit->norm.bias, dtype);
  convert(&unit->norm.running_mean, dtype);
  convert(&unit->norm.running_variance, dtype);
  gt_set_requires_grad(unit->norm.running_mean, false);
  gt_set_requires_grad(unit->norm.running_variance, false);
}

static void convert_model(resnet *net, gt_dtype dtype) {
  convert_unit(&net->stem, dtype);
  for (resnet_block *block = net->blocks; block < net->blocks + net->block_count; block++) {
    for (int i = 0; i < block->unit_count; i++)
      convert_unit(&block->units[i], dtype);
    if (block->projects)
      convert_unit(&block->projection, dtype);
  }
  convert(&net->classifier.weight, dtype);
  convert(&net->classifier.bias, dtype);
}

static void add_result(const char *name, gt_tensor t) {
  results[result_count++] = (gt_named_tensor){name, t};
}

/* The linker sends the model's calls of gt_batch_norm to `observe`. */
gt_tensor normalise(gt_tensor x, gt_batch_norm_layer layer,
                    const gt_batch_norm_options *options) __asm__("__real_gt_batch_norm");
gt_tensor observe(gt_tensor x, gt_batch_norm_layer layer,
                  const gt_batch_norm_options *options) __asm__("__wrap_gt_batch_norm");

gt_tensor observe(gt_tensor x, gt_batch_norm_layer layer, const gt_batch_norm_options *options) {
  static char names[MOST_RESULTS][NAME_BYTES];
  static int count;
  gt_tensor y = normalise(x, layer, options);
  if (options->evaluate || options->activation != GT_ACTIVATION_RELU)
    return y;
  snprintf(names[count], NAME_BYTES, "relu%d", count);
  add_result(names[count++], gt_retain(gt_detach(y)));
  return y;
}

int main(int argc, char **argv) {
  if (argc != ARGUMENTS || !gt_init(&argc, &argv))
    return EXIT_FAILURE;
  gt_placement all = gt_placement_all(strcmp(argv[DEVICE], "cuda") != 0 ? GT_CPU : GT_CUDA);
  resnet *net = resnet_create(all, &(resnet_config){(int)strtol(argv[DEPTH], NULL, 10), CLASSES});
  const gt_model *model = net->model;
  gt_weights *weights = gt_weights_open(argv[WEIGHTS]);
  gt_model_load(net->model, weights, NULL);
  gt_weights_close(weights);
  gt_weights *batch = gt_weights_open(argv[BATCH]);
  gt_tensor images = gt_weights_read(batch, "images", GT_DTYPE_DEFAULT, GT_ON(all, GT_S(0)));
  gt_tensor labels = gt_weights_read(batch, "labels", GT_I64, GT_ON(all, GT_S(0)));
  gt_weights_close(batch);
  for (int i = 0; i < gt_model_parameter_count(model); i++)
    add_result(gt_model_parameter_name(model, i), gt_model_parameters(model)[i]);
  for (int i = 0; i < gt_model_buffer_count(model); i++)
    add_result(gt_model_buffer_name(model, i), gt_model_buffers(model)[i]);

  gt_set_convolution_tf32(false);
  gt_set_grad_enabled(false);
  convert_model(net, gt_dtype_of(images));
  add_result("logits", resnet_forward(net, images, false));
  gt_set_grad_enabled(true);
  gt_tensor loss = gt_cross_entropy(resnet_forward(net, images, true), labels, NULL);
  gt_backward(loss);
  add_result("loss", loss);
  for (int i = 0; i < gt_model_parameter_count(model); i++)
    results[i].tensor = gt_grad(results[i].tensor);
  gt_save(argv[OUTPUT], results, result_count, NULL);
  resnet_destroy(net);
  gt_finalize();
  return EXIT_SUCCESS;
}

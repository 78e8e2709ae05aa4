/* resnet_step cpu|cuda DEPTH WEIGHTS BATCH OUTPUT: saves the logits of a batch in evaluation, and
 * then the loss, gradients and running statistics of a training step. The ranks share the batch. */
#include "examples/resnet/model.h"

#include <stdlib.h>
#include <string.h>

enum { DEVICE = 1, DEPTH, WEIGHTS, BATCH, OUTPUT, ARGUMENTS };
enum { CLASSES = 1000, MOST_RESULTS = 512 };

int main(int argc, char **argv) {
  if (argc != ARGUMENTS || !gt_init(&argc, &argv))
    return EXIT_FAILURE;
  gt_placement all = gt_placement_all(strcmp(argv[DEVICE], "cuda") ? GT_CPU : GT_CUDA);
  resnet *net = resnet_create(all, &(resnet_config){(int)strtol(argv[DEPTH], NULL, 10), CLASSES});
  gt_weights *weights = gt_weights_open(argv[WEIGHTS]);
  gt_model_load(net->model, weights, NULL);
  gt_weights_close(weights);
  gt_weights *batch = gt_weights_open(argv[BATCH]);
  gt_tensor images = gt_weights_read(batch, "images", GT_F32, GT_ON(all, GT_S(0)));
  gt_tensor labels = gt_weights_read(batch, "labels", GT_I64, GT_ON(all, GT_S(0)));
  gt_weights_close(batch);
  gt_set_convolution_tf32(false);

  gt_named_tensor results[MOST_RESULTS];
  int count = 0;
  gt_set_grad_enabled(false);
  results[count++] = (gt_named_tensor){"logits", resnet_forward(net, images, false)};
  gt_set_grad_enabled(true);
  gt_tensor loss = gt_cross_entropy(resnet_forward(net, images, true), labels, NULL);
  gt_backward(loss);
  results[count++] = (gt_named_tensor){"loss", loss};
  for (int i = 0; i < gt_model_parameter_count(net->model); i++)
    results[count++] = (gt_named_tensor){gt_model_parameter_name(net->model, i),
                                         gt_grad(gt_model_parameters(net->model)[i])};
  for (int i = 0; i < gt_model_buffer_count(net->model); i++)
    results[count++] =
        (gt_named_tensor){gt_model_buffer_name(net->model, i), gt_model_buffers(net->model)[i]};
  gt_save(argv[OUTPUT], results, count, NULL);
  resnet_destroy(net);
  gt_finalize();
  return EXIT_SUCCESS;
}

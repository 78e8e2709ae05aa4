#include "examples/resnet/network.h"

#include <inttypes.h>

/* A unit has a convolution's weight, and four tensors for its batch norm. */
enum { MOST_TENSORS = 5 * (1 + RESNET_MOST_BLOCKS * (RESNET_MOST_UNITS + 1)) };

static bool has(const gt_weights *weights, const char *name) {
  return gt_weights_find(weights, name, NULL, NULL);
}

/* ResNet-34, -101 and -152 hold every tensor of a smaller one, so those must be told apart. */
static int stored_depth(const gt_weights *weights, const flags *f) {
  int depth = has(weights, "layer1.0.conv3.weight") ? 50 : 18;
  if (!has(weights, "layer1.0.conv1.weight") ||
      has(weights, depth == 50 ? "layer3.6.conv1.weight" : "layer3.2.conv1.weight"))
    gt_fail("%s holds neither a ResNet-18 nor a ResNet-50 under timm's or torchvision's names",
            f->common.weights);
  if (f->depth && f->depth != depth)
    gt_fail("%s holds a ResNet-%d. Leave out --model resnet%d", f->common.weights, depth, f->depth);
  return depth;
}

static int64_t stored_classes(const gt_weights *weights) {
  gt_shape shape = GT_SHAPE(0);
  gt_weights_find(weights, "fc.bias", &shape, NULL);
  return shape.dims[0];
}

static void load(resnet *net, const gt_weights *weights, const flags *f) {
  const int64_t stored = stored_classes(weights);
  if (stored == net->config.classes) {
    gt_model_load(net->model, weights, NULL);
    return;
  }
  if (f->evaluate || f->classify)
    gt_fail("%s is for %" PRId64 " classes, and %s has %" PRId64 ". Give every class a subfolder, "
            "even an empty one",
            f->common.weights, stored, f->images, net->config.classes);
  say(&f->common, "%s is for %" PRId64 " classes, so the classifier starts afresh",
      f->common.weights, stored);

  gt_named_tensor body[MOST_TENSORS];
  int count = 0;
  /* The classifier's weight and bias are declared last. */
  for (int i = 0; i < gt_model_parameter_count(net->model) - 2; i++)
    body[count++] = (gt_named_tensor){gt_model_parameter_name(net->model, i),
                                      gt_model_parameters(net->model)[i]};
  for (int i = 0; i < gt_model_buffer_count(net->model); i++)
    body[count++] =
        (gt_named_tensor){gt_model_buffer_name(net->model, i), gt_model_buffers(net->model)[i]};
  gt_weights_load(weights, body, count, NULL);
}

resnet *network_create(const flags *f, int64_t classes) {
  resnet_config config = {f->depth ? f->depth : 18, classes, f->per_shard_statistics,
                          f->common.zero};
  gt_weights *weights = f->common.weights ? gt_weights_open(f->common.weights) : NULL;
  if (weights)
    config.depth = stored_depth(weights, f);
  if (!classes && !(config.classes = stored_classes(weights)))
    gt_fail("%s has no classifier: it lacks fc.bias", f->common.weights);
  resnet *net = resnet_create(gt_placement_all(f->common.device), &config);
  if (weights)
    load(net, weights, f);
  gt_weights_close(weights);
  if (f->common.show_plan)
    gt_show_plan(net->model);
  return net;
}

#include "examples/resnet/classify.h"

#include "examples/common/job.h"
#include "examples/resnet/trainer.h"

#include <inttypes.h>

enum { MOST_SHOWN = 5 };

void classify(const resnet *net, const flags *f, const gt_image_folder *names) {
  const int64_t count = net->config.classes < MOST_SHOWN ? net->config.classes : MOST_SHOWN;
  double chances[MOST_SHOWN] = {0};
  int64_t labels[MOST_SHOWN] = {0};
  gt_scope scope = gt_scope_begin();
  gt_set_grad_enabled(false);
  gt_tensor image = gt_image_read(
      f->classify, gt_layout_broadcast(gt_placement_all(f->common.device)),
      GT_OPTIONS(gt_image_loader_options, .resolution = f->size, .max_pixels = f->max_pixels,
                 .crop_fraction = f->crop_fraction, .upright = f->upright));
  gt_tensor all = gt_softmax(gt_cast(run_network(net, f, image, false), GT_F32), 1);
  gt_tensor best = GT_NONE;
  gt_to_host(gt_topk(all, count, 1, true, &best), GT_F64, chances, sizeof chances);
  gt_to_host(best, GT_I64, labels, sizeof labels);
  gt_scope_end(scope);
  for (int i = 0; i < count && results_are_real(); i++) {
    say(&f->common, "%6.2f%%  class %" PRId64 "%s%s", 100 * chances[i], labels[i],
        names ? "  " : "", names ? gt_image_folder_class(names, labels[i]) : "");
    if (f->common.json)
      gt_report("{\"class\": %" PRId64 ", \"probability\": %.9g}", labels[i], chances[i]);
  }
}

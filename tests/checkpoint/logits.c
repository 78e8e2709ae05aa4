/* logits WEIGHTS OUTPUT ID...: saves the logits that follow the ids, with tensor parallelism over
 * all the ranks. */
#include "examples/gpt/weights.h"

#include <stdlib.h>

enum { FIRST_ID = 3, MOST_IDS = 64 };

int main(int argc, char **argv) {
  int64_t ids[MOST_IDS];
  const int count = argc - FIRST_ID;
  if (count < 1 || count > MOST_IDS || !gt_init(&argc, &argv))
    return EXIT_FAILURE;
  for (int i = 0; i < count; i++)
    ids[i] = strtol(argv[FIRST_ID + i], NULL, 10);
  gpt model = gpt_declare(gpt_stored_config(argv[1]), (gpt_plan){GT_CPU, .tp = gt_world_size()});
  gpt_load_weights(&model, argv[1]);
  gt_set_grad_enabled(false);

  gt_tensor rows[MOST_IDS];
  gt_layout everywhere = gt_layout_broadcast(model.meshes[0]);
  for (int i = 0; i < count; i++)
    rows[i] =
        gpt_next_logits(&model, gt_from_host(ids, GT_SHAPE(1, i + 1), GT_I64, everywhere), NULL);
  gt_save(argv[2], &(gt_named_tensor){"logits", gt_concat(rows, count, 0)}, 1, NULL);
  gpt_destroy(&model);
  gt_finalize();
  return EXIT_SUCCESS;
}

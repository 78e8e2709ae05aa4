/* The Swin recipe on a folder of photos. Unlike PyTorch's, these batches also go to the device. */
#include "bench/bench.h"

#include <time.h>

enum { BATCH = 32, WARM_UP_BATCHES = 16 };

static double cpu_seconds(void) {
  return (double)clock() / CLOCKS_PER_SEC;
}

static gt_image_loader *swin_loader(const gt_image_folder *folder, gt_layout layout, int workers) {
  return gt_image_loader_create(
      folder, layout,
      GT_OPTIONS(gt_image_loader_options, .batch = bench.small ? 2 : BATCH, .workers = workers,
                 .resolution = bench.small ? 8 : 224, .shuffle = true, .augment = true));
}

/* Gives their number. */
static int take_batches(gt_image_loader *loader, int64_t until) {
  int count = 0;
  for (; gt_image_loader_position(loader) < until; count++) {
    gt_scope scope = gt_scope_begin();
    gt_image_loader_next(loader);
    gt_scope_end(scope);
  }
  return count;
}

static void check_next_batch(const gt_image_folder *folder, gt_image_loader *loader) {
  gt_scope scope = gt_scope_begin();
  gt_image_loader *plain = swin_loader(folder, GT_ON(gt_placement_all(GT_CPU), GT_B), 1);
  gt_image_loader_seek(plain, gt_image_loader_position(loader));
  check("a batch of images", gt_to_device(gt_image_loader_next(loader).images, GT_CPU),
        gt_image_loader_next(plain).images, 0);
  gt_image_loader_destroy(plain);
  gt_scope_end(scope);
}

/* The ring is no fuller at the start of the timing than at its end, since it runs on into the next
 * epoch. */
void bench_loader(void) {
  static const int WORKERS[] = {1, 4, 8};
  const int64_t warm_up = bench.small ? 1 : WARM_UP_BATCHES * BATCH;
  gt_image_folder *folder = gt_image_folder_open(bench.images, NULL);
  for (int i = 0; i < COUNT_OF(WORKERS); i++) {
    gt_image_loader *loader = swin_loader(folder, split_rows(), WORKERS[i]);
    take_batches(loader, warm_up);
    double start = synchronized_seconds(), cpu_start = cpu_seconds();
    int count = take_batches(loader, gt_image_folder_count(folder));
    double ms = (synchronized_seconds() - start) * 1e3, cpu_ms = (cpu_seconds() - cpu_start) * 1e3;
    if (count == 0)
      gt_fail("%s has too few images to time. Write a folder with bench/photos.py", bench.images);
    check_next_batch(folder, loader);
    gt_image_loader_destroy(loader);
    report("swin_loader", "'workers': %d, 'ms_per_batch': %.4f, 'cpu_ms_per_batch': %.4f",
           WORKERS[i], ms / count, cpu_ms / count);
  }
  gt_image_folder_close(folder);
}

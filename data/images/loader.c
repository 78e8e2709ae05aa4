/* The order of the images, and the ring of batches that the workers fill. A position counts files
 * from the start of the first epoch, so it names an epoch and a place in that epoch's order. */
#include "data/images/batch.h"
#include "data/images/folder.h"
#include "data/images/workers.h"
#include "gestalt.h"
#include "runtime/device.h"

#include <inttypes.h>
#include <unistd.h>

static const char CREATE[] = "gt_image_loader_create";
/* The key of the stream that shuffles an epoch. An image's key is its index. */
enum { ORDER_KEY = -1 };

struct gt_image_loader {
  const gt_image_folder *folder;
  gt_layout layout;
  recipe recipe;
  int64_t given, scheduled; /* positions: the ring holds the batches between the two */
  int *order;
  int64_t order_epoch;
  batch *ring;
  workbench *benches;
  workers *team;
  pid_t process; /* that has the team's threads */
};

/* A loader may outlive the job, but its layout is not valid after gt_finalize. */
static enum { NONE_MADE, JOB_RUNNING, JOB_ENDED } phase;

static void note_end_of_job(void) {
  phase = JOB_ENDED;
}

static bool loader_check(const char *caller, const gt_image_loader *loader) {
  if (phase == JOB_ENDED)
    return gt_fail("%s: called after gt_finalize", caller);
  if (!loader)
    return gt_fail("%s: the loader is NULL", caller);
  return loader->process == getpid() ||
         gt_fail("%s: the loader was made before a fork, and its threads stayed in the parent. Use "
                 "it there, or make another in this process",
                 caller);
}

static int64_t epoch_at(const gt_image_loader *l, int64_t position) {
  return position / l->folder->entries.count;
}

static chance stream_for(const gt_image_loader *l, int64_t epoch, int64_t key) {
  return chance_branch(chance_branch((chance){l->recipe.seed}, epoch), key);
}

static const int *order_of(gt_image_loader *l, int64_t epoch) {
  if (epoch == l->order_epoch)
    return l->order;
  chance c = stream_for(l, epoch, ORDER_KEY);
  for (int i = 0; i < l->folder->entries.count; i++) {
    int other = l->recipe.shuffle ? chance_below(&c, i + 1) : i;
    l->order[i] = l->order[other];
    l->order[other] = i;
  }
  l->order_epoch = epoch;
  return l->order;
}

static void schedule_batch(gt_image_loader *l) {
  batch *b = &l->ring[workers_next_slot(l->team)];
  int64_t place = l->scheduled % l->folder->entries.count;
  int64_t left = l->folder->entries.count - place;
  b->position = l->scheduled;
  b->all_rows = left < l->recipe.batch ? left : l->recipe.batch;
  row_range mine = rows_held(&l->layout, b->all_rows);
  b->rows = b->capacity ? mine.count : 0;
  const int *order = order_of(l, epoch_at(l, b->position)) + place + mine.first;
  for (int row = 0; row < b->rows; row++) {
    *(int64_t *)batch_row(b, BATCH_INDICES, row) = order[row];
    *(int64_t *)batch_row(b, BATCH_LABELS, row) = l->folder->entries.items[order[row]].label;
  }
  l->scheduled += b->all_rows;
  workers_add(l->team, (int)b->rows);
}

static void prepare_row(void *context, int worker, int slot, int row) {
  gt_image_loader *l = context;
  batch *b = &l->ring[slot];
  workbench *bench = &l->benches[worker];
  int64_t index = *(int64_t *)batch_row(b, BATCH_INDICES, row);
  const char *path = l->folder->entries.items[index].path;
  bool done = recipe_prepare(&l->recipe, path, stream_for(l, epoch_at(l, b->position), index),
                             bench, batch_row(b, BATCH_IMAGES, row));
  batch_set_problem(b, row, path, done ? NULL : bench->file.problem);
}

static void upload_batch(void *context, int slot) {
  batch *b = &((gt_image_loader *)context)->ring[slot];
  b->upload_problem = staging_upload(&b->memory);
}

static bool layout_is_by_rows(const gt_layout *layout) {
  gt_tensor trial = gt_zeros(GT_SHAPE(0, CHANNELS, 1, 1), GT_F32, *layout);
  if (gt_is_null(trial))
    return false;
  gt_release(trial);
  for (int axis = 0; axis < gt_placement_mesh(layout->placement).ndim; axis++)
    if (layout->sbp[axis] != GT_B && layout->sbp[axis] != GT_S(0))
      return gt_fail("%s: axis %d of the layout is neither S(0) nor B. Load with one of those, and "
                     "pass the images to gt_to_global",
                     CREATE, axis);
  return true;
}

static bool ranks_see_the_same(const gt_image_folder *folder) {
  int64_t mine[2] = {folder->entries.count, (int64_t)folder_fingerprint(folder)};
  int64_t(*all)[2] = checked_calloc((size_t)gt_world_size(), sizeof mine);
  gt_scope scope = gt_scope_begin();
  gt_tensor gathered = gt_to_global(gt_from_host(mine, GT_SHAPE(2), GT_I64, GT_LOCAL(GT_CPU)),
                                    GT_ON(gt_placement_all(GT_CPU), GT_S(0)));
  bool same = gt_to_host(gathered, GT_I64, all, (size_t)gt_world_size() * sizeof mine);
  gt_scope_end(scope);
  for (int rank = 1; same && rank < gt_world_size(); rank++)
    if (all[rank][1] != all[0][1])
      same = gt_fail("%s: ranks 0 and %d see different files in %s (%" PRId64 " and %" PRId64
                     " images). Give every host the same copy",
                     CREATE, rank, folder->root, all[0][0], all[rank][0]);
  free(all);
  return same;
}

static bool start(gt_image_loader *l) {
  const recipe *r = &l->recipe;
  if (phase == NONE_MADE)
    at_shutdown(note_end_of_job);
  phase = JOB_RUNNING;
  l->order = checked_calloc((size_t)l->folder->entries.count, sizeof *l->order);
  l->benches = checked_calloc((size_t)r->workers, sizeof *l->benches);
  l->ring = checked_calloc((size_t)r->prefetch, sizeof *l->ring);
  for (int slot = 0; slot < r->prefetch; slot++)
    if (!batch_create(&l->ring[slot], r, &l->layout))
      return false;
  l->team = workers_start(r->workers, r->prefetch, (workers_job){prepare_row, upload_batch, l});
  return l->team && gt_image_loader_seek(l, 0);
}

gt_image_loader *gt_image_loader_create(const gt_image_folder *folder, gt_layout layout,
                                        const gt_image_loader_options *options) {
  recipe r;
  if (!folder) {
    gt_fail("%s: the folder is NULL", CREATE);
    return NULL;
  }
  if (!recipe_read(CREATE, &r, options) || !layout_is_by_rows(&layout) ||
      (!gt_placement_is_local(layout.placement) && !ranks_see_the_same(folder)))
    return NULL;
  if (gt_rank() == 0 || gt_placement_is_local(layout.placement))
    folder_report_unreadable(folder);
  r.batch = r.batch < folder->entries.count ? r.batch : folder->entries.count;
  gt_image_loader *l = checked_calloc(1, sizeof *l);
  *l = (gt_image_loader){folder, layout, r, .given = -1, .order_epoch = -1, .process = getpid()};
  if (start(l))
    return l;
  gt_image_loader_destroy(l);
  return NULL;
}

void gt_image_loader_destroy(gt_image_loader *loader) {
  /* A fork may have caught the threads in the middle of changing its memory. */
  if (!loader || loader->process != getpid())
    return;
  workers_stop(loader->team);
  for (int slot = 0; slot < loader->recipe.prefetch; slot++)
    batch_release(&loader->ring[slot]);
  for (int worker = 0; worker < loader->recipe.workers; worker++)
    workbench_release(&loader->benches[worker]);
  free(loader->ring);
  free(loader->benches);
  free(loader->order);
  free(loader);
}

gt_image_batch gt_image_loader_next(gt_image_loader *loader) {
  if (!loader_check("gt_image_loader_next", loader))
    return (gt_image_batch){0};
  batch *b = &loader->ring[workers_take(loader->team)];
  gt_tensor tensors[BATCH_FIELDS] = {GT_NONE};
  if (!batch_deliver(b, &loader->layout, tensors))
    for (int field = 0; field < BATCH_FIELDS; field++) {
      gt_release(tensors[field]);
      tensors[field] = GT_NONE;
    }
  int64_t epoch = epoch_at(loader, b->position);
  loader->given = b->position + b->all_rows;
  schedule_batch(loader);
  return (gt_image_batch){tensors[BATCH_IMAGES], tensors[BATCH_LABELS], tensors[BATCH_INDICES],
                          epoch, epoch_at(loader, loader->given) > epoch};
}

int64_t gt_image_loader_position(const gt_image_loader *loader) {
  return loader ? loader->given : 0;
}

bool gt_image_loader_seek(gt_image_loader *loader, int64_t position) {
  if (!loader_check("gt_image_loader_seek", loader))
    return false;
  if (position < 0 || position > INT64_MAX / 2)
    return gt_fail("gt_image_loader_seek: %" PRId64 " is not a position. Use one that "
                   "gt_image_loader_position gave",
                   position);
  if (position == loader->given)
    return true;
  workers_cancel(loader->team);
  loader->given = loader->scheduled = position;
  for (int slot = 0; slot < loader->recipe.prefetch; slot++)
    schedule_batch(loader);
  return true;
}

/* A save has two stages on libuv's threads: each rank writes its own files, and then rank 0 commits
 * the index. Only the main thread may use MPI, so it is there that the ranks agree that a stage is
 * over. The threads touch nothing but the writer's own memory. */
#include "nn/checkpoint/writer.h"

#include "engine/host_sharing.h"
#include "gestalt/job.h"
#include "nn/checkpoint/file.h"
#include "nn/checkpoint/folder.h"

#include <uv.h>

#define DEFAULT_FILE_BYTES INT64_C(5000000000)

typedef struct set_file {
  int rank;
  bool is_state;
  int64_t bytes;
  char *name;
  /* The rest are used on its rank alone. */
  uv_work_t request;
  const char *folder;
  stored_list tensors; /* until the header is made; the names are the caller's */
  blob header;
  LIST(global) snapshots;
  problem problem;
} set_file;

struct set_writer {
  char *folder;
  int64_t generation;
  LIST(set_file) files;
  blob index;
  uv_loop_t loop;
  uv_work_t conclusion;
  bool is_concluding, some_rank_failed;
  problem problem;
};

/* A rank that holds some of a tensor writes it, so a pipeline's stages keep to themselves. */
static int least_loaded(gt_placement placement, const int64_t *loads) {
  int best = placement->local ? 0 : placement->ranks[0];
  for (int member = 1; member < placement->size; member++)
    if (loads[placement->ranks[member]] < loads[best])
      best = placement->ranks[member];
  return best;
}

/* Spreads the weights, or the state, over the ranks, and names their files. */
static void assign_files(set_writer *w, const set_contents *contents, bool is_state) {
  const int64_t most = contents->file_bytes ? contents->file_bytes : DEFAULT_FILE_BYTES;
  const int first = w->files.count;
  int64_t *loads = checked_calloc((size_t)gt_world_size(), sizeof *loads);
  int *latest = checked_calloc((size_t)gt_world_size(), sizeof *latest); /* plus 1 */
  for (int i = 0; i < contents->count; i++) {
    stored_tensor *stored = &contents->tensors[i].stored;
    if (stored->is_state != is_state)
      continue;
    int rank = least_loaded(contents->tensors[i].value->layout.placement, loads);
    if (!latest[rank] || w->files.items[latest[rank] - 1].bytes + stored->bytes > most) {
      LIST_PUSH(w->files, (set_file){rank, is_state, .folder = w->folder});
      latest[rank] = w->files.count;
    }
    stored->file = latest[rank] - 1;
    w->files.items[stored->file].bytes += stored->bytes;
    loads[rank] += stored->bytes;
  }
  for (int i = first; i < w->files.count; i++)
    w->files.items[i].name =
        generation_file_name(is_state, i - first + 1, w->files.count - first, w->generation);
  free(loads);
  free(latest);
}

static void make_headers(set_writer *w, const set_contents *contents, problem *p) {
  for (int i = 0; i < contents->count; i++) {
    set_file *file = &w->files.items[contents->tensors[i].stored.file];
    if (file->rank == gt_rank())
      LIST_PUSH(file->tensors, contents->tensors[i].stored);
  }
  for (int i = 0; i < w->files.count; i++) {
    set_file *file = &w->files.items[i];
    if (file->rank == gt_rank())
      header_write(&file->tensors, &file->header, p);
    LIST_CLEAR(file->tensors);
  }
}

static void make_index(set_writer *w, const set_contents *contents, problem *p) {
  set_index index = {.weight_map = json_object(),
                     .generation = w->generation,
                     .state_map = contents->training ? json_object() : NULL,
                     .training = contents->training};
  int64_t weight_bytes = 0;
  for (int i = 0; i < contents->count; i++) {
    const stored_tensor *stored = &contents->tensors[i].stored;
    json_object_set_new(stored->is_state ? index.state_map : index.weight_map, stored->name,
                        json_string(w->files.items[stored->file].name));
    weight_bytes += stored->is_state ? 0 : stored->bytes;
  }
  index_write(&index, weight_bytes, &w->index, p);
  json_decref(index.weight_map);
  json_decref(index.state_map);
}

/* What a killed save left behind goes now, before any rank needs the room or the names. */
static bool prepare(const char *caller, set_writer *w, const set_contents *contents) {
  problem cause = {0};
  problem p = {0};
  assign_files(w, contents, false);
  assign_files(w, contents, true);
  make_headers(w, contents, &cause);
  if (gt_rank() == 0)
    make_index(w, contents, &cause);
  if (problem_exists(&cause))
    problem_set(&p, "a file in %s could not be read back: %s", w->folder, cause.text);
  if (gt_rank() == 0 && saves_are_written())
    folder_sweep(w->folder, w->generation - 1);
  int status = uv_loop_init(&w->loop);
  if (status)
    problem_set(&p, "cannot start writing to %s: %s", w->folder, uv_strerror(status));
  w->loop.data = status ? NULL : w;
  return problem_agree(caller, &p);
}

static bool take_snapshots(const char *caller, set_writer *w, const set_contents *contents) {
  for (int i = 0; i < contents->count; i++) {
    set_file *file = &w->files.items[contents->tensors[i].stored.file];
    global whole;
    if (!outgoing_collect(caller, &contents->tensors[i], file->rank, &whole))
      return false;
    if (file->rank == gt_rank())
      LIST_PUSH(file->snapshots, whole);
  }
  return true;
}

static void write_file(uv_work_t *request) {
  set_file *file = request->data;
  problem *p = &file->problem;
  char *path = text_printf("%s/%s", file->folder, file->name);
  open_file out;
  bool good =
      file_create(&out, path, p) && file_append(&out, file->header.data, file->header.size, p);
  for (int i = 0; good && i < file->snapshots.count; i++) {
    const array *elements = &file->snapshots.items[i].local;
    good = file_append(&out, elements->data, array_bytes(elements), p);
  }
  if (good && file_finish(&out, p))
    folder_sync(file->folder, p);
  file_close(&out);
  free(path);
}

static void conclude(uv_work_t *request) {
  set_writer *w = request->data;
  if (w->some_rank_failed)
    folder_sweep(w->folder, w->generation - 1);
  else
    folder_commit(w->folder, w->generation, &w->index, &w->problem);
}

static void in_background(set_writer *w, uv_work_t *request, uv_work_cb work, void *data) {
  request->data = data;
  if (saves_are_written())
    uv_queue_work(&w->loop, request, work, NULL);
}

static void drop_files(set_writer *w) {
  for (int i = 0; i < w->files.count; i++) {
    set_file *file = &w->files.items[i];
    if (!problem_exists(&w->problem))
      w->problem = file->problem;
    for (int j = 0; j < file->snapshots.count; j++)
      global_release(&file->snapshots.items[j]);
    free(file->snapshots.items);
    free(file->header.data);
    free(file->name);
  }
  LIST_CLEAR(w->files);
}

static void destroy(set_writer *w) {
  drop_files(w);
  if (w->loop.data)
    uv_loop_close(&w->loop);
  free(w->index.data);
  free(w->folder);
  free(w);
}

set_writer *writer_start(const char *caller, const char *folder, const set_contents *contents) {
  int64_t current = 0;
  if (!folder_generation(caller, folder, contents->training != NULL, &current))
    return NULL;
  set_writer *w = checked_calloc(1, sizeof *w);
  w->folder = checked_strdup(folder);
  w->generation = current + 1;
  if (!prepare(caller, w, contents) || !take_snapshots(caller, w, contents)) {
    destroy(w);
    return NULL;
  }
  for (set_file *file = w->files.items; file != w->files.items + w->files.count; file++)
    if (file->rank == gt_rank())
      in_background(w, &file->request, write_file, file);
  return w;
}

static bool stage_is_over(set_writer *w, bool wait) {
  bool busy = uv_run(&w->loop, wait ? UV_RUN_DEFAULT : UV_RUN_NOWAIT) != 0;
  return first_rank_where(busy) < 0;
}

writer_progress writer_advance(const char *caller, set_writer *writer, bool wait) {
  if (!writer->is_concluding) {
    if (!stage_is_over(writer, wait))
      return WRITER_BUSY;
    drop_files(writer);
    writer->is_concluding = true;
    writer->some_rank_failed = first_rank_where(problem_exists(&writer->problem)) >= 0;
    if (gt_rank() == 0)
      in_background(writer, &writer->conclusion, conclude, writer);
  }
  if (!stage_is_over(writer, wait))
    return WRITER_BUSY;
  bool committed = problem_agree(caller, &writer->problem);
  destroy(writer);
  return committed ? WRITER_COMMITTED : WRITER_FAILED;
}

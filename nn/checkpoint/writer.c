/* A save has two stages in the background: each rank writes its own files, and then rank 0 commits
 * the index. Only the main thread may use MPI, so it is there that the ranks agree that a stage is
 * over. The threads touch nothing but the writer's own memory. */
#include "nn/checkpoint/writer.h"

#include "engine/host_sharing.h"
#include "gestalt/job.h"
#include "nn/checkpoint/disk/background.h"
#include "nn/checkpoint/disk/folder.h"
#include "nn/checkpoint/disk/generation.h"
#include "nn/checkpoint/disk/output.h"

#define DEFAULT_FILE_BYTES INT64_C(5000000000)

typedef struct set_file {
  int rank;
  bool is_state;
  int64_t bytes;
  char *name;
  /* The rest are used on its rank alone. */
  stored_list tensors; /* until the header is made; the names are the caller's */
  blob header;
  LIST(global) snapshots;
  problem problem;
} set_file;

struct set_writer {
  char *folder;
  generation generation;
  LIST(set_file) files;
  LIST(set_file *) own_files;
  blob index;
  background stage;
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
      LIST_PUSH(w->files, (set_file){rank, is_state});
      latest[rank] = w->files.count;
    }
    stored->file = latest[rank] - 1;
    w->files.items[stored->file].bytes += stored->bytes;
    loads[rank] += stored->bytes;
  }
  for (int i = first; i < w->files.count; i++)
    w->files.items[i].name =
        generation_file_name(&w->generation, is_state, i - first + 1, w->files.count - first);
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
    if (file->rank == gt_rank()) {
      header_write(&file->tensors, &file->header, p);
      LIST_PUSH(w->own_files, file);
    }
    LIST_CLEAR(file->tensors);
  }
}

static void make_index(set_writer *w, const set_contents *contents, problem *p) {
  set_index index = {.weight_map = json_object(),
                     .generation = w->generation.number,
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

static bool owns_folder(void) {
  return gt_rank() == 0 && saves_are_written();
}

/* A folder that holds something else is refused before any file is made in it. */
static bool begin(const char *caller, set_writer *w, bool for_checkpoint, file_lock **claim) {
  problem p = {0};
  w->generation.number =
      (reads_for_all() ? folder_generation(w->folder, for_checkpoint, &p) : 0) + 1;
  if (owns_folder() && !problem_exists(&p) && folder_claim(w->folder, claim, &p) &&
      !generation_begin(w->folder, for_checkpoint, &w->generation, &p))
    generation_abandon(w->folder, &w->generation);
  share_from(0, &w->generation, sizeof w->generation);
  return problem_agree(caller, &p);
}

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

static void write_file(void *writer, int number) {
  const set_writer *w = writer;
  set_file *file = w->own_files.items[number];
  problem *p = &file->problem;
  char *path = text_printf("%s/%s", w->folder, file->name);
  output out;
  bool good = output_begin(&out, path, &file->header, p);
  for (int i = 0; good && i < file->snapshots.count; i++) {
    const array *elements = &file->snapshots.items[i].local;
    good = output_tensor(&out, elements->data, array_bytes(elements), p);
  }
  if (good && output_finish(&out, p))
    folder_sync(w->folder, p);
  file_close(&out.file);
  free(path);
}

static void conclude(void *writer, int unused) {
  (void)unused;
  set_writer *w = writer;
  if (w->some_rank_failed)
    generation_abandon(w->folder, &w->generation);
  else
    generation_commit(w->folder, &w->generation, &w->index, &w->problem);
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
  LIST_CLEAR(w->own_files);
}

static void destroy(set_writer *w) {
  drop_files(w);
  free(w->index.data);
  free(w->folder);
  free(w);
}

set_writer *writer_start(const char *caller, const char *folder, const set_contents *contents,
                         file_lock **claim) {
  set_writer *w = checked_calloc(1, sizeof *w);
  w->folder = checked_strdup(folder);
  w->generation.keep = contents->keep;
  const bool began = begin(caller, w, contents->training != NULL, claim);
  if (!began || !prepare(caller, w, contents) || !take_snapshots(caller, w, contents)) {
    if (began && owns_folder())
      generation_abandon(w->folder, &w->generation);
    destroy(w);
    return NULL;
  }
  if (saves_are_written())
    background_start(&w->stage, write_file, w, w->own_files.count);
  return w;
}

static bool stage_is_over(set_writer *w, bool wait) {
  return first_rank_where(!background_is_done(&w->stage, wait)) < 0;
}

writer_progress writer_advance(const char *caller, set_writer *writer, bool wait) {
  if (!writer->is_concluding) {
    if (!stage_is_over(writer, wait))
      return WRITER_BUSY;
    drop_files(writer);
    writer->is_concluding = true;
    writer->some_rank_failed = first_rank_where(problem_exists(&writer->problem)) >= 0;
    if (owns_folder())
      background_start(&writer->stage, conclude, writer, 1);
  }
  if (!stage_is_over(writer, wait))
    return WRITER_BUSY;
  bool committed = problem_agree(caller, &writer->problem);
  destroy(writer);
  return committed ? WRITER_COMMITTED : WRITER_FAILED;
}

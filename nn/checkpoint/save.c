/* Exporting tensors, as one file or as a set. */
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "nn/checkpoint/disk/folder.h"
#include "nn/checkpoint/disk/output.h"
#include "nn/checkpoint/writer.h"
#include "nn/model.h"
#include "runtime/options.h"

#include <inttypes.h>
#include <unistd.h>

static bool make_header(const char *path, const outgoing *tensors, int count, blob *header,
                        problem *p) {
  stored_list list = {0};
  problem cause = {0};
  for (int i = 0; i < count; i++)
    LIST_PUSH(list, tensors[i].stored);
  const bool made = header_write(&list, header, &cause) ||
                    problem_set(p, "%s could not be read back: %s", path, cause.text);
  free(list.items);
  return made;
}

/* The usual name is used again, which clears away what a killed save left. But two processes must
 * never share a draft, so one that does not get the lock takes a name of its own. */
static char *choose_draft(const char *path, int writer, file_lock **lock) {
  char *stem = writer ? text_printf("%s.%d", path, writer) : checked_strdup(path);
  char *lock_path = text_printf("%s.claim", stem);
  *lock = lock_take(lock_path, &(label){""});
  char *draft = *lock ? text_printf("%s.partial", stem)
                      : text_printf("%s.%016" PRIx64 ".partial", stem, random_token());
  free(lock_path);
  free(stem);
  return draft;
}

/* After a problem the writer goes on collecting, since the others do not know of it yet. */
static bool save_file(const char *caller, const char *path, const outgoing *tensors, int count,
                      int writer) {
  char *folder = path_parent(path);
  char *draft = NULL; /* unless this rank writes */
  file_lock *lock = NULL;
  blob header = {0};
  output out = {.file.descriptor = -1};
  problem p = {0};
  if (gt_rank() == writer && saves_are_written() && folder_make(folder, &p) &&
      make_header(path, tensors, count, &header, &p)) {
    draft = choose_draft(path, writer, &lock);
    output_begin(&out, draft, &header, &p);
  }
  bool collected = true;
  for (int i = 0; collected && i < count; i++) {
    global whole;
    collected = outgoing_collect(caller, &tensors[i], writer, &whole);
    if (collected && draft && !problem_exists(&p))
      output_tensor(&out, whole.local.data, array_bytes(&whole.local), &p);
    global_release(&whole);
  }
  if (collected && draft && !problem_exists(&p) && output_finish(&out, &p) &&
      file_rename(draft, path, &p))
    folder_sync(folder, &p);
  file_close(&out.file);
  if (draft)
    unlink(draft);
  lock_release(lock);
  free(header.data);
  free(draft);
  free(folder);
  return collected && problem_agree(caller, &p);
}

static bool save_alone(const char *caller, const char *path, const outgoing *tensors, int count) {
  if (!path)
    return gt_fail("%s: the path is NULL", caller);
  for (int i = 0; i < count; i++)
    if (!tensors[i].value->layout.placement->local)
      return gt_fail("%s: \"%s\" is global, so one rank cannot save it alone", caller,
                     tensors[i].stored.name);
  set_acting_alone(true);
  bool saved = save_file(caller, path, tensors, count, gt_rank());
  set_acting_alone(false);
  return saved;
}

static bool save_set(const char *caller, const char *folder, const set_contents *contents) {
  file_lock *claim = NULL;
  set_writer *writer =
      folder_prepare(caller, folder) ? writer_start(caller, folder, contents, &claim) : NULL;
  const bool saved = writer && writer_advance(caller, writer, true) == WRITER_COMMITTED;
  lock_release(claim);
  return saved;
}

static bool save(const char *caller, const char *path, const gt_named_tensor *tensors, int count,
                 const gt_save_options *options) {
  gt_save_options chosen;
  if (!job_check(caller) || !options_read(caller, &chosen, sizeof chosen, options) ||
      (!chosen.alone && !job_check_peers(caller)))
    return false;
  if (chosen.dtype && !(gt_dtype_size(chosen.dtype) && dtype_is_float(chosen.dtype)))
    return gt_fail("%s: the dtype must be a floating-point one, not %s", caller,
                   gt_dtype_name(chosen.dtype));
  if (chosen.file_bytes < 0 || chosen.keep < 0)
    return gt_fail("%s: %s must not be negative", caller, chosen.keep < 0 ? "keep" : "file_bytes");
  const bool is_one_file = chosen.alone || (path && path_ends_in(path, ".safetensors"));
  if (is_one_file && chosen.keep > 1)
    return gt_fail("%s: only a folder can keep several saves, and this call writes one file",
                   caller);
  outgoing *list = outgoing_list(caller, tensors, count, count, chosen.dtype);
  if (!list)
    return false;
  if (!chosen.alone)
    outgoing_agree(caller, list, count);
  bool saved = chosen.alone ? save_alone(caller, path, list, count)
               : is_one_file
                   ? save_file(caller, path, list, count, 0)
                   : save_set(caller, path,
                              &(set_contents){list, count, chosen.file_bytes, .keep = chosen.keep});
  free(list);
  return saved;
}

bool gt_save(const char *path, const gt_named_tensor *tensors, int count,
             const gt_save_options *options) {
  return save("gt_save", path, tensors, count, options);
}

bool gt_model_save(const gt_model *model, const char *path, const gt_save_options *options) {
  if (!model_check("gt_model_save", model))
    return false;
  int count = 0;
  gt_named_tensor *tensors = model_tensors(model, &count);
  bool saved = save("gt_model_save", path, tensors, count, options);
  free(tensors);
  return saved;
}

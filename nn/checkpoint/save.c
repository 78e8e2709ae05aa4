/* Exporting tensors, as one file or as a set. */
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "nn/checkpoint/file.h"
#include "nn/checkpoint/folder.h"
#include "nn/checkpoint/writer.h"
#include "nn/model.h"
#include "runtime/options.h"

#include <unistd.h>

static void write_header(const open_file *file, const outgoing *tensors, int count, problem *p) {
  stored_list list = {0};
  blob header = {0};
  problem cause = {0};
  for (int i = 0; i < count; i++)
    LIST_PUSH(list, tensors[i].stored);
  if (header_write(&list, &header, &cause))
    file_append(file, header.data, header.size, p);
  else
    problem_set(p, "%s could not be read back: %s", file->path, cause.text);
  free(header.data);
  free(list.items);
}

/* After a problem the writer goes on collecting, since the others do not know of it yet. */
static bool save_file(const char *caller, const char *path, const outgoing *tensors, int count,
                      int writer) {
  const bool writes = gt_rank() == writer && saves_are_written();
  char *draft =
      writer ? text_printf("%s.%d.partial", path, writer) : text_printf("%s.partial", path);
  char *folder = path_parent(path);
  open_file file = {.descriptor = -1};
  problem p = {0};
  if (writes && folder_make(folder, &p) && file_create(&file, draft, &p))
    write_header(&file, tensors, count, &p);
  bool collected = true;
  for (int i = 0; collected && i < count; i++) {
    global whole;
    collected = outgoing_collect(caller, &tensors[i], writer, &whole);
    if (collected && writes && !problem_exists(&p))
      file_append(&file, whole.local.data, array_bytes(&whole.local), &p);
    global_release(&whole);
  }
  if (collected && writes && !problem_exists(&p) && file_finish(&file, &p) &&
      file_rename(draft, path, &p))
    folder_sync(folder, &p);
  file_close(&file);
  if (writes)
    unlink(draft);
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
  set_writer *writer =
      folder_prepare(caller, folder) ? writer_start(caller, folder, contents) : NULL;
  return writer && writer_advance(caller, writer, true) == WRITER_COMMITTED;
}

static bool save(const char *caller, const char *path, const gt_named_tensor *tensors, int count,
                 const gt_save_options *options) {
  gt_save_options chosen;
  if (!job_check(caller) || !options_read(caller, &chosen, sizeof chosen, options))
    return false;
  if (chosen.dtype && !(gt_dtype_size(chosen.dtype) && dtype_is_float(chosen.dtype)))
    return gt_fail("%s: the dtype must be a floating-point one, not %s", caller,
                   gt_dtype_name(chosen.dtype));
  if (chosen.file_bytes < 0)
    return gt_fail("%s: file_bytes must not be negative", caller);
  outgoing *list = outgoing_list(caller, tensors, count, count, chosen.dtype);
  if (!list)
    return false;
  bool saved = chosen.alone ? save_alone(caller, path, list, count)
               : path && path_ends_in(path, ".safetensors")
                   ? save_file(caller, path, list, count, 0)
                   : save_set(caller, path, &(set_contents){list, count, chosen.file_bytes});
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

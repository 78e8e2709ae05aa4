/* Loading: every check that can be made comes before the first tensor changes. */
#include "engine/graph/step_log.h"
#include "engine/host_sharing.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "engine/lineage.h"
#include "engine/write.h"
#include "nn/checkpoint/disk/file.h"
#include "nn/checkpoint/source.h"
#include "nn/checkpoint/verify.h"
#include "nn/model.h"
#include "runtime/options.h"

#include <stdio.h>

typedef struct target {
  tensor *tensor;
  source from;
} target;

/* As many names as an error has room for. */
typedef struct complaint {
  char text[600];
  int count, shown;
} complaint;

/* Frees `item`. */
static void complain(complaint *c, char *item) {
  size_t used = strlen(c->text);
  if (c->count++ == c->shown && (used == 0 || used + strlen(item) + 3 < sizeof c->text)) {
    snprintf(c->text + used, sizeof c->text - used, "%s%s", used ? ", " : "", item);
    c->shown++;
  }
  free(item);
}

static bool raise_complaints(const char *caller, const gt_weights *weights,
                             const complaint *missing, const complaint *misshapen,
                             const complaint *unused) {
  const complaint *all[] = {missing, misshapen, unused};
  const char *titles[] = {"missing", "misshapen", "unused"};
  char *text = checked_strdup("");
  for (int i = 0; i < 3; i++) {
    if (all[i]->count == 0)
      continue;
    char *longer = text_printf("%s. %d %s: %s%s", text, all[i]->count, titles[i], all[i]->text,
                               all[i]->shown < all[i]->count ? " and more" : "");
    free(text);
    text = longer;
  }
  bool fits = !*text ||
              gt_fail("%s: %s does not fit, so nothing was loaded%s", caller, weights->path, text);
  free(text);
  return fits;
}

static bool find_sources(const char *caller, const gt_weights *weights,
                         const gt_named_tensor *tensors, int count, const gt_load_options *options,
                         target *targets) {
  complaint missing = {0};
  complaint misshapen = {0};
  complaint unused = {0};
  bool *used = checked_calloc((size_t)weights->tensors.count, sizeof(bool));
  for (int i = 0; i < count; i++) {
    const char *name = tensors[i].name;
    const gt_shape *shape = &targets[i].tensor->value.shape;
    bool fits =
        source_find(weights, options->rules, options->rule_count, name, shape, &targets[i].from);
    const stored_tensor *stored = targets[i].from.stored;
    if (stored)
      used[stored - weights->tensors.items] = true;
    if (!stored && !options->allow_missing)
      complain(&missing, text_printf("\"%s\"", name));
    else if (stored && !fits)
      complain(&misshapen, text_printf("\"%s\" %s from \"%s\" %s", name, shape_text(shape).text,
                                       stored->name, shape_text(&stored->shape).text));
    else if (stored && !stored->dtype)
      complain(&misshapen, text_printf("\"%s\" in a dtype that Gestalt lacks", stored->name));
  }
  for (int i = 0; options->refuse_unused && i < weights->tensors.count; i++)
    if (!used[i] && !weights->tensors.items[i].is_state)
      complain(&unused, text_printf("\"%s\"", weights->tensors.items[i].name));
  free(used);
  return raise_complaints(caller, weights, &missing, &misshapen, &unused);
}

/* A meta tensor is loaded as the local tensor that it stands for. */
static gt_layout layout_to_load(const tensor *t) {
  return global_is_meta(&t->value) ? GT_LOCAL(GT_CPU) : t->value.layout;
}

/* Of the parts of a partial sum, the first gets the value and the rest get zeros. */
static bool reads_here(const tensor *t) {
  const gt_layout layout = layout_to_load(t);
  box shard = shard_box(&t->value.shape, &layout, layout.placement->me);
  return shape_count(&shard.shape) > 0 && member_is_first(&layout, layout.placement->me, GT_P);
}

static bool files_are_sound(const char *caller, const gt_weights *weights, const target *targets,
                            int count) {
  problem p = {0};
  bool *checked = checked_calloc((size_t)weights->files.count, sizeof(bool));
  for (int i = 0; i < count; i++) {
    const stored_tensor *stored = targets[i].from.stored;
    if (!stored || checked[stored->file] || !reads_here(targets[i].tensor))
      continue;
    checked[stored->file] = true;
    const stored_file *expected = &weights->files.items[stored->file];
    open_file file;
    if (weights_open_file(weights, stored->file, &file, &p) && file.bytes != expected->bytes)
      problem_set(&p, "%s has changed since it was opened", expected->path);
    file_close(&file);
  }
  free(checked);
  wanted_tensor *wanted = checked_calloc((size_t)count, sizeof *wanted);
  for (int i = 0; i < count; i++)
    wanted[i] =
        (wanted_tensor){targets[i].from.stored, layout_to_load(targets[i].tensor).placement};
  verify_share(weights, wanted, count, &p);
  free(wanted);
  return problem_agree(caller, &p);
}

/* Gives false only if it raised an error. After a problem of its own a rank still counts the write
 * and gives a declared tensor memory, so that the ranks stay alike. */
static bool load_one(const char *caller, const gt_weights *weights, const target *t, problem *p) {
  global *value = &t->tensor->value;
  global loaded = {.shape = value->shape, .layout = layout_to_load(t->tensor)};
  const box shard = global_box(&loaded);
  if ((value->memory && !tensor_begin_write(caller, t->tensor)) ||
      !global_allocate(&loaded, &shard.shape, value->local.dtype, GT_CPU))
    return false;
  bool done = reads_here(t->tensor) && !problem_exists(p)
                  ? source_read(weights, &t->from, &shard, &loaded.local, p) || problem_exists(p)
                  : launch_fill("load", &loaded.local, 0);
  done = done && global_move(&loaded, loaded.layout.placement);
  if (done && global_is_meta(value) && !problem_exists(p))
    global_release(value);
  if (done && !value->memory)
    *value = global_share(&loaded);
  else if (done && !problem_exists(p))
    done = launch_copy("load", &value->local, &loaded.local);
  lineage_restart(value, hash_text(0, t->from.stored->name));
  global_release(&loaded);
  return done;
}

static bool load_all(const char *caller, const gt_weights *weights, const target *targets,
                     int count) {
  problem p = {0};
  for (int i = 0; i < count; i++)
    if (targets[i].from.stored && !load_one(caller, weights, &targets[i], &p))
      return false;
  return problem_agree(caller, &p);
}

static bool find_targets(const char *caller, const gt_named_tensor *tensors, int count,
                         target *targets) {
  for (int i = 0; i < count; i++) {
    tensor *t = targets[i].tensor = handle_resolve(caller, tensors[i].tensor);
    if (!t)
      return false;
    if (t->version.is_view || t->autograd.node)
      return gt_fail("%s: \"%s\" is %s. Load into the tensor that it comes from", caller,
                     tensors[i].name,
                     t->version.is_view ? "a view" : "the result of a recorded op");
  }
  return true;
}

static bool all_are_local(const char *caller, const gt_named_tensor *tensors, int count) {
  for (int i = 0; i < count; i++)
    if (!gt_layout_of(tensors[i].tensor).placement->local)
      return gt_fail("%s: \"%s\" is global, so it needs weights that all ranks opened", caller,
                     tensors[i].name);
  return true;
}

bool weights_load(const char *caller, const gt_weights *weights, const gt_named_tensor *tensors,
                  int count, const gt_load_options *options) {
  gt_load_options chosen;
  if (!weights_check(caller, weights) || (!weights->alone && !job_check_peers(caller)) ||
      !step_allows(caller) || !options_read(caller, &chosen, sizeof chosen, options) ||
      !rules_check(caller, chosen.rules, chosen.rule_count) || !names_check(caller, tensors, count))
    return false;
  target *targets = checked_calloc((size_t)count, sizeof *targets);
  set_acting_alone(weights->alone);
  bool done = find_targets(caller, tensors, count, targets) &&
              (!weights->alone || all_are_local(caller, tensors, count)) &&
              find_sources(caller, weights, tensors, count, &chosen, targets) &&
              files_are_sound(caller, weights, targets, count) &&
              load_all(caller, weights, targets, count);
  set_acting_alone(false);
  free(targets);
  return done;
}

bool gt_weights_load(const gt_weights *weights, const gt_named_tensor *tensors, int count,
                     const gt_load_options *options) {
  return weights_load("gt_weights_load", weights, tensors, count, options);
}

bool gt_model_load(gt_model *model, const gt_weights *weights, const gt_load_options *options) {
  if (!model_check("gt_model_load", model))
    return false;
  int count = 0;
  gt_named_tensor *tensors = model_tensors(model, &count);
  bool done = weights_load("gt_model_load", weights, tensors, count, options);
  free(tensors);
  model_link_successors(model);
  return done;
}

gt_tensor gt_weights_read(const gt_weights *weights, const char *name, gt_dtype dtype,
                          gt_layout layout) {
  const char *caller = "gt_weights_read";
  if (!weights_check(caller, weights))
    return FAILED;
  const stored_tensor *stored = weights_find(weights, name);
  if (!stored || !stored->dtype) {
    gt_fail("%s: %s has no \"%s\"%s", caller, weights->path, name ? name : "",
            stored ? " in a dtype that Gestalt has" : "");
    return FAILED;
  }
  dtype = dtype ? dtype : stored->dtype;
  if ((!gt_dtype_size(dtype) && !gt_fail("%s: %d is not a dtype", caller, dtype)) ||
      !shape_check(caller, &stored->shape) ||
      !layout_check(caller, &layout, stored->shape.ndim, dtype))
    return FAILED;
  gt_tensor made = handle_create(
      tensor_create(&(global){.shape = stored->shape,
                              .layout = layout,
                              .local = {.dtype = dtype, .device = layout.placement->device}}));
  if (weights_load(caller, weights, &(gt_named_tensor){name, made}, 1, NULL))
    return made;
  gt_release(made);
  return FAILED;
}

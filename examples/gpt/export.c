#include "examples/gpt/export.h"

#include "examples/common/allocate.h"
#include "examples/common/job.h"
#include "examples/gpt/config_file.h"
#include "examples/gpt/names.h"
#include "examples/gpt/token_file.h"

#include <errno.h>
#include <jansson.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const COMPANIONS[] = {"tokenizer.json",
                                         "tokenizer_config.json",
                                         "tokenizer.model",
                                         "vocab.json",
                                         "merges.txt",
                                         "added_tokens.json",
                                         "special_tokens_map.json",
                                         "chat_template.jinja",
                                         "chat_template.json",
                                         "generation_config.json",
                                         NULL};

static void join(char path[PATH_MAX], const char *folder, const char *name) {
  if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
    gt_fail("the path of --export is too long");
}

static bool are_the_same(const char *a, const char *b) {
  struct stat first;
  struct stat second;
  return !strcmp(a, b) || (!stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
                           first.st_ino == second.st_ino);
}

void gpt_check_export(const char *folder, const char *weights, const char *checkpoint) {
  char path[PATH_MAX];
  if (weights)
    find_beside(weights, ".", path);
  if ((weights && are_the_same(folder, path)) || (checkpoint && are_the_same(folder, checkpoint)))
    gt_fail("--export %s is also the folder of --weights or --checkpoint. Give it another", folder);
  join(path, folder, "model.safetensors.index.json");
  if (!access(path, F_OK))
    gt_fail("%s already holds a checkpoint or a model in several files. Give --export another "
            "folder",
            folder);
  char *existing = path;
  join(path, folder, ".");
  while (access(existing, F_OK) && errno == ENOENT && strcmp(existing, ".") != 0)
    existing = dirname(existing);
  if (gt_rank() == 0 && access(existing, W_OK))
    gt_fail("--export cannot write to %s: %s", folder, strerror(errno));
}

/* Undoes what the rule does in loading. */
static gt_tensor as_they_store_it(gt_tensor ours, const gt_weight_rule *rule) {
  const int64_t *view = rule->view.dims;
  if (!rule->order.ndim) /* only the experts' gate and up have a view and no order */
    return rule->view.ndim ? gt_reshape(ours, GT_SHAPE(view[0], view[1] * view[2], view[3])) : ours;
  if (!rule->view.ndim)
    return gt_permute(ours, rule->order);
  gt_shape ordered = rule->view;
  gt_dims back = rule->order;
  for (int d = 0; d < back.ndim; d++) {
    ordered.dims[d] = view[rule->order.dims[d]];
    back.dims[rule->order.dims[d]] = d;
  }
  const gt_shape shape = gt_shape_of(ours);
  return gt_reshape(gt_permute(gt_reshape(ours, ordered), back),
                    shape.ndim == 2 ? GT_SHAPE(shape.dims[1], shape.dims[0]) : shape);
}

static void save_weights(const gpt *model, const char *folder) {
  const naming names = their_naming(&model->config, true);
  const int count = gt_model_parameter_count(model->parameters);
  gt_named_tensor *tensors = allocate(count, sizeof *tensors, "--model");
  char(*theirs)[NAME_BYTES] = allocate(count, sizeof *theirs, "--model");
  char path[PATH_MAX];
  gt_scope scope = gt_scope_begin();
  const bool recording = gt_set_grad_enabled(false);
  for (int i = 0; i < count; i++) {
    const gt_weight_rule *rule =
        their_name(&names, gt_model_parameter_name(model->parameters, i), theirs[i]);
    tensors[i] = (gt_named_tensor){
        theirs[i], as_they_store_it(gt_model_parameters(model->parameters)[i], rule)};
  }
  join(path, folder, "model.safetensors");
  gt_save(path, tensors, count, NULL);
  gt_set_grad_enabled(recording);
  gt_scope_end(scope);
  free((void *)theirs);
  free(tensors);
}

/* If there is such a file. */
static void copy_beside(const char *weights, const char *name, const char *folder) {
  char path[PATH_MAX];
  char bytes[BUFSIZ];
  find_beside(weights, name, path);
  FILE *from = fopen(path, "r");
  if (!from && errno != ENOENT)
    gt_fail("cannot read %s: %s", path, strerror(errno));
  if (!from)
    return;
  join(path, folder, name);
  unlink(path); /* it may be a link into Hugging Face's cache */
  FILE *to = fopen(path, "w");
  bool done = to != NULL;
  while (done && !feof(from)) {
    const size_t count = fread(bytes, 1, sizeof bytes, from);
    done = !ferror(from) && fwrite(bytes, 1, count, to) == count;
  }
  done = to && !fclose(to) && done;
  fclose(from);
  if (!done)
    gt_fail("cannot write %s: %s", path, strerror(errno));
}

/* Hugging Face's byte-level tokenizers write a byte as the character of that number, unless that is
 * blank. Those take the characters from 256 on, in order. */
static json_t *vocabulary_of_bytes(void) {
  json_t *vocabulary = json_object();
  for (int byte = 0, spare = TEXT_VOCABULARY; byte < TEXT_VOCABULARY; byte++) {
    const int c = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD) ? byte : spare++;
    const char ascii[] = {(char)c, 0};
    const char pair[] = {(char)(0xC0 | c >> 6), (char)(0x80 | (c & 0x3F)), 0};
    json_object_set_new(vocabulary, c <= '~' ? ascii : pair, json_integer(byte));
  }
  return vocabulary;
}

static void write_tokenizer_of_bytes(const char *folder) {
  json_t *level = json_pack("{ss sb sb sb}", "type", "ByteLevel", "add_prefix_space", false,
                            "trim_offsets", false, "use_regex", false);
  write_json(json_pack("{ss s[] sO so s{ss so s[]}}", "version", "1.0", "added_tokens",
                       "pre_tokenizer", level, "decoder", level, "model", "type", "BPE", "vocab",
                       vocabulary_of_bytes(), "merges"),
             folder, "tokenizer.json");
  write_json(json_pack("{ss}", "tokenizer_class", "PreTrainedTokenizerFast"), folder,
             "tokenizer_config.json");
}

void gpt_export(const gpt *model, const char *folder, const char *weights) {
  gpt_check_export(folder, weights, NULL);
  save_weights(model, folder);
  if (gt_rank() != 0 || !results_are_real())
    return;
  gpt_write_config_file(&model->config, weights, folder);
  if (model->config.vocabulary == TEXT_VOCABULARY)
    write_tokenizer_of_bytes(folder);
  for (const char *const *name = COMPANIONS; weights && *name; name++)
    copy_beside(weights, *name, folder);
}

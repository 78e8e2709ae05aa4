#include "examples/resnet/dataset.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* In order of preference. A part that went unrecognised would be trained on as a class. */
static const char *const TRAINING_NAMES[] = {"train", "training", NULL};
static const char *const HELD_OUT_NAMES[] = {"val",  "valid", "validation", "dev",
                                             "eval", "test",  "testing",    NULL};

static bool is_subfolder(char path[PATH_MAX], const char *root, const char *name) {
  struct stat status;
  return snprintf(path, PATH_MAX, "%s/%s", root, name) < PATH_MAX && stat(path, &status) == 0 &&
         S_ISDIR(status.st_mode);
}

static bool has_a_class(const char *part, const gt_image_folder *training) {
  char path[PATH_MAX];
  for (int64_t label = 0; label < gt_image_folder_class_count(training); label++)
    if (is_subfolder(path, part, gt_image_folder_class(training, label)))
      return true;
  return false;
}

/* The first of the names that is a subfolder, in any letter case. If `training` is not NULL, it
 * must have one of that folder's classes. */
static bool find_subfolder(char path[PATH_MAX], const char *root, const char *const *names,
                           const gt_image_folder *training) {
  struct dirent **entries = NULL;
  int count = scandir(root, &entries, NULL, alphasort);
  bool found = false;
  for (; *names && !found; names++)
    for (int i = 0; i < count && !found; i++)
      found = !strcasecmp(entries[i]->d_name, *names) &&
              is_subfolder(path, root, entries[i]->d_name) &&
              (!training || has_a_class(path, training));
  for (int i = 0; i < count; i++)
    free(entries[i]);
  free((void *)entries);
  return found;
}

static bool mentions(const char *name, const char *const *words) {
  while (*words && !strcasestr(name, *words))
    words++;
  return *words != NULL;
}

/* Whether a class's own folder has no image, and two or more folders within it do. */
static bool holds_classes(const gt_image_folder *folder, const char *root, const char *class) {
  const size_t length = strlen(class);
  size_t skipped = strlen(root);
  while (skipped > 1 && root[skipped - 1] == '/')
    skipped--;
  const char *first = NULL;
  bool has_two = false;
  for (int64_t i = 0; i < gt_image_folder_count(folder); i++) {
    const char *name = gt_image_folder_file(folder, i) + skipped + 1;
    if (strncmp(name, class, length) != 0 || name[length] != '/')
      continue;
    const size_t parent = (size_t)(strrchr(name, '/') - name);
    if (parent == length)
      return false;
    first = first ? first : name;
    has_two |= strncmp(first, name, parent + 1) != 0;
  }
  return has_two;
}

/* The parts of a data set would be taken for its classes. Their names can settle it. */
static void check_for_parts(const dataset *d, const flags *f) {
  const int most_parts = 4;
  const char *training = NULL;
  const char *held_out = NULL;
  int nested = 0;
  for (int label = 0; d->classes <= most_parts && label < d->classes; label++) {
    const char *class = gt_image_folder_class(d->training, label);
    const bool is_nested = holds_classes(d->training, f->images, class);
    nested += is_nested;
    if (is_nested && mentions(class, TRAINING_NAMES))
      training = class;
    else if (mentions(class, HELD_OUT_NAMES))
      held_out = class;
  }
  if (training && held_out)
    gt_fail("'%s' and '%s' in %s seem to be the parts of a data set, and would be taken for its "
            "classes. Rename them to train and test, or give --images %s/%s",
            training, held_out, f->images, f->images, training);
  if (nested == d->classes)
    say(&f->common,
        "warning: every class in %s has only subfolders. If those are the real classes, rename the "
        "parts to train and test, or give --images one of them",
        f->images);
}

/* "train" alone may well be a class. */
dataset dataset_open(const flags *f) {
  char training[PATH_MAX], held_out[PATH_MAX], unlabelled[PATH_MAX];
  const bool is_split = find_subfolder(training, f->images, TRAINING_NAMES, NULL) &&
                        find_subfolder(unlabelled, f->images, HELD_OUT_NAMES, NULL);
  dataset d = {.training = gt_image_folder_open(is_split ? training : f->images, NULL)};
  d.classes = gt_image_folder_class_count(d.training);
  if (d.classes < 2)
    gt_fail("%s has only the class '%s'. Give --images a folder with a subfolder for each class",
            is_split ? training : f->images, gt_image_folder_class(d.training, 0));
  if (f->classify)
    return d;
  if (!is_split)
    check_for_parts(&d, f);
  else if (find_subfolder(held_out, f->images, HELD_OUT_NAMES, d.training))
    d.held_out = gt_image_folder_open(
        held_out, GT_OPTIONS(gt_image_folder_options, .classes_from = d.training));
  else if (f->evaluate)
    gt_fail("%s has no subfolder that is named for a class, so its images have no labels to "
            "evaluate on",
            unlabelled);
  else
    say(&f->common, "%s has no subfolder that is named for a class, so it is not evaluated",
        unlabelled);
  if (f->common.validate_every && !d.held_out)
    gt_fail("--validate-every needs --images to have a labelled val or test beside its train");
  if (!f->evaluate)
    return d;
  if (is_split)
    gt_image_folder_close(d.training);
  return (dataset){NULL, is_split ? d.held_out : d.training, d.classes};
}

void dataset_close(dataset *d) {
  gt_image_folder_close(d->training);
  gt_image_folder_close(d->held_out);
}

void dataset_name_classes(const dataset *d, const flags *f) {
  say(&f->common, "the classes are '%s'%s '%s'", gt_image_folder_class(d->training, 0),
      d->classes == 2 ? " and" : " to", gt_image_folder_class(d->training, d->classes - 1));
}

bookmark bookmark_at_start(const dataset *d) {
  uint32_t hash = 0;
  for (int64_t label = 0; label < d->classes; label++, hash *= 31)
    for (const char *c = gt_image_folder_class(d->training, label); *c; c++)
      hash = hash * 31 + (unsigned char)*c;
  return (bookmark){0, gt_image_folder_count(d->training), hash};
}

void bookmark_fit(bookmark *mark, const dataset *d, const flags *f) {
  bookmark now = bookmark_at_start(d);
  if (mark->classes_hash != now.classes_hash)
    gt_fail("%s was trained on other classes than those of %s. To fine-tune it, give it to "
            "--weights, and give --checkpoint another folder",
            f->common.checkpoint, f->images);
  if (mark->images == now.images)
    return;
  say(&f->common,
      "there were %" PRId64 " images and are now %" PRId64
      ", so this epoch may repeat or miss some",
      mark->images, now.images);
  int64_t before = mark->images > 0 ? mark->images : 1, place = mark->position % before;
  now.position = mark->position / before * now.images + (place < now.images ? place : now.images);
  *mark = now;
}

static gt_image_loader *make_loader(const gt_image_folder *folder, const flags *f,
                                    gt_image_loader_options options) {
  options.size = sizeof options;
  options.batch = f->common.batch;
  options.resolution = f->size;
  options.workers = f->workers;
  options.skip_corrupt = f->skip_corrupt;
  options.max_pixels = f->max_pixels;
  options.upright = f->upright;
  options.crop_fraction = f->crop_fraction;
  gt_layout rows = GT_ON(gt_placement_all(f->common.device), GT_S(0));
  return gt_image_loader_create(folder, rows, &options);
}

gt_image_loader *training_loader(const dataset *d, const flags *f) {
  gt_image_loader_options options = {
      .seed = (uint64_t)f->common.seed, .shuffle = true, .augment = f->augment != AUGMENT_OFF};
  if (f->augment == AUGMENT_LIGHT) {
    options.min_crop_area = 0.7;
    options.rand_augment_probability = options.erase_probability = GT_ZERO;
  }
  return make_loader(d->training, f, options);
}

gt_image_loader *held_out_loader(const dataset *d, const flags *f) {
  return make_loader(d->held_out, f, (gt_image_loader_options){0});
}

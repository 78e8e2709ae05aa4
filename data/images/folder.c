#include "data/images/folder.h"

#include "data/images/decode.h"
#include "runtime/options.h"

#include <inttypes.h>
#include <string.h>
#include <uv.h>

static const char OPEN[] = "gt_image_folder_open";

/* A folder that is being listed. A link back to one of its ancestors is not followed. */
typedef struct visit {
  const char *path;
  int label; /* -1 at the root */
  const struct visit *parent;
  uint64_t device, inode;
} visit;

static char *join(const char *folder, const char *name) {
  size_t bytes = strlen(folder) + strlen(name) + 2;
  char *path = checked_calloc(bytes, 1);
  snprintf(path, bytes, "%s/%s", folder, name);
  return path;
}

/* Of images, whether or not this build reads them. */
static const char *const OTHER_ENDINGS[] = {".avif", ".bmp", ".gif",  ".heic", ".heif",
                                            ".jp2",  ".jxl", ".pbm",  ".pgm",  ".pnm",
                                            ".ppm",  ".tif", ".tiff", ".webp", NULL};

/* Names that archivers and file systems leave behind. Taking one for a class would shift the labels
 * of the others. */
static bool is_clutter(const char *name) {
  return name[0] == '.' || !strcmp(name, "__MACOSX") || !strcmp(name, "lost+found") ||
         !strcmp(name, "@eaDir");
}

/* Follows links. All zero if there is nothing there. */
static uv_stat_t status_of(const char *path) {
  uv_fs_t request;
  uv_stat_t status = uv_fs_stat(NULL, &request, path, NULL) < 0 ? (uv_stat_t){0} : request.statbuf;
  uv_fs_req_cleanup(&request);
  return status;
}

/* A broken link counts as a file, so that it is reported when it is read. */
static uv_dirent_type_t type_of(const char *path, uv_dirent_type_t listed) {
  if (listed != UV_DIRENT_LINK && listed != UV_DIRENT_UNKNOWN)
    return listed;
  uint64_t mode = status_of(path).st_mode;
  if (S_ISDIR(mode))
    return UV_DIRENT_DIR;
  return !mode || S_ISREG(mode) ? UV_DIRENT_FILE : UV_DIRENT_UNKNOWN;
}

static int compare_to_class(const void *name, const void *class) {
  return strcmp(name, *(char *const *)class);
}

/* Gives -1 after an error. The binary search works because folders are listed in sorted order. */
static int label_of(gt_image_folder *folder, const char *name, const gt_image_folder *model) {
  if (!model) {
    LIST_PUSH(folder->classes, checked_strdup(name));
    return folder->classes.count - 1;
  }
  char **found = bsearch(name, model->classes.items, (size_t)model->classes.count, sizeof *found,
                         compare_to_class);
  if (found)
    return (int)(found - model->classes.items);
  fail_alone("%s: %s has the class '%s', which %s lacks. Remove it, or add it there", OPEN,
             folder->root, name, model->root);
  return -1;
}

static bool closes_a_loop(visit *v) {
  uv_stat_t status = status_of(v->path);
  v->device = status.st_dev;
  v->inode = status.st_ino;
  for (const visit *above = v->parent; above && v->inode; above = above->parent)
    if (above->device == v->device && above->inode == v->inode)
      return true;
  return false;
}

static void add_file(gt_image_folder *folder, const char *path, int label) {
  if (is_named_as_image(path))
    LIST_PUSH(folder->entries, (folder_entry){checked_strdup(path), label});
  else if (name_ends_in(path, OTHER_ENDINGS) && folder->unreadable++ == 0)
    folder->first_unreadable = checked_strdup(path);
}

/* libuv sorts each listing by its bytes. */
static bool scan(gt_image_folder *folder, visit v, const gt_image_folder *model) {
  if (closes_a_loop(&v))
    return true;
  uv_fs_t request;
  uv_dirent_t entry;
  int status = uv_fs_scandir(NULL, &request, v.path, 0, NULL);
  bool done = status >= 0 ||
              fail_alone("%s: cannot list the folder '%s': %s", OPEN, v.path, uv_strerror(status));
  /* libuv 1.44 leaks an entry unless the listing is read to its end. */
  while (uv_fs_scandir_next(&request, &entry) == 0) {
    if (!done || is_clutter(entry.name))
      continue;
    char *path = join(v.path, entry.name);
    uv_dirent_type_t type = type_of(path, entry.type);
    if (type == UV_DIRENT_FILE && v.parent)
      add_file(folder, path, v.label);
    if (type == UV_DIRENT_DIR) {
      int label = v.parent ? v.label : label_of(folder, entry.name, model);
      done = label >= 0 && scan(folder, (visit){path, label, &v}, model);
    }
    free(path);
  }
  uv_fs_req_cleanup(&request);
  return done;
}

static bool require_images(const gt_image_folder *folder) {
  if (folder->entries.count > 0)
    return true;
  if (folder->unreadable)
    return fail_alone("%s: '%s' has no file in a format that can be read (%s). Convert its "
                      "%" PRId64 " in other formats, such as %s",
                      OPEN, folder->root, IMAGE_FORMATS, folder->unreadable,
                      folder->first_unreadable);
  return fail_alone("%s: no subfolder of '%s' has an image. Give each class a subfolder, "
                    "as in %s/cat/1.jpg",
                    OPEN, folder->root, folder->root);
}

void folder_report_unreadable(const gt_image_folder *folder) {
  if (folder->unreadable)
    fprintf(stderr,
            "gestalt: leaving out %" PRId64 " of the %" PRId64 " images in %s, such as %s. Convert "
            "them to one of %s to use them\n",
            folder->unreadable, folder->unreadable + folder->entries.count, folder->root,
            folder->first_unreadable, IMAGE_FORMATS);
}

gt_image_folder *gt_image_folder_open(const char *path, const gt_image_folder_options *options) {
  gt_image_folder_options chosen;
  if (!options_read(OPEN, &chosen, sizeof chosen, options))
    return NULL;
  if (!path) {
    fail_alone("%s: the path is NULL", OPEN);
    return NULL;
  }
  gt_image_folder *folder = checked_calloc(1, sizeof *folder);
  folder->root = checked_strdup(path);
  for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
    folder->root[end - 1] = '\0';
  const gt_image_folder *model = chosen.classes_from;
  for (int label = 0; model && label < model->classes.count; label++)
    LIST_PUSH(folder->classes, checked_strdup(model->classes.items[label]));
  if (scan(folder, (visit){folder->root, -1}, model) && require_images(folder))
    return folder;
  gt_image_folder_close(folder);
  return NULL;
}

void gt_image_folder_close(gt_image_folder *folder) {
  if (!folder)
    return;
  for (int i = 0; i < folder->classes.count; i++)
    free(folder->classes.items[i]);
  for (int i = 0; i < folder->entries.count; i++)
    free(folder->entries.items[i].path);
  free(folder->classes.items);
  free(folder->entries.items);
  free(folder->first_unreadable);
  free(folder->root);
  free(folder);
}

int64_t gt_image_folder_count(const gt_image_folder *folder) {
  return folder ? folder->entries.count : 0;
}

int64_t gt_image_folder_class_count(const gt_image_folder *folder) {
  return folder ? folder->classes.count : 0;
}

static bool index_check(const char *caller, int64_t index, int64_t count) {
  return (index >= 0 && index < count) ||
         fail_alone("%s: there is no number %" PRId64 " among %" PRId64, caller, index, count);
}

const char *gt_image_folder_file(const gt_image_folder *folder, int64_t index) {
  bool exists = index_check("gt_image_folder_file", index, gt_image_folder_count(folder));
  return exists && folder ? folder->entries.items[index].path : NULL;
}

const char *gt_image_folder_class(const gt_image_folder *folder, int64_t label) {
  bool exists = index_check("gt_image_folder_class", label, gt_image_folder_class_count(folder));
  return exists && folder ? folder->classes.items[label] : NULL;
}

/* FNV-1a. */
uint64_t folder_fingerprint(const gt_image_folder *folder) {
  const uint64_t prime = 0x100000001B3;
  uint64_t hash = 0xCBF29CE484222325;
  size_t root_bytes = strlen(folder->root);
  for (int i = 0; i < folder->entries.count; i++) {
    hash = (hash ^ (uint64_t)folder->entries.items[i].label) * prime;
    for (const char *c = folder->entries.items[i].path + root_bytes; *c; c++)
      hash = (hash ^ (unsigned char)*c) * prime;
  }
  return hash;
}

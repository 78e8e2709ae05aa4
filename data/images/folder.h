#ifndef DATA_IMAGES_FOLDER_H
#define DATA_IMAGES_FOLDER_H

#include "gestalt/images.h"
#include "runtime/list.h"

typedef struct folder_entry {
  char *path;
  int label;
} folder_entry;

struct gt_image_folder {
  char *root;
  LIST(char *) classes;
  LIST(folder_entry) entries;
  int64_t unreadable; /* images in other formats, which are left out */
  char *first_unreadable;
};

/* Says so on standard error if any images are left out for their format. */
void folder_report_unreadable(const gt_image_folder *folder);

/* A hash of the labels and the files' names. It leaves out the root's path, which may differ from
 * host to host. */
uint64_t folder_fingerprint(const gt_image_folder *folder);

#endif

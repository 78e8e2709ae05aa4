#ifndef DATA_FOLDER_H
#define DATA_FOLDER_H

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
};

/* Of the labels and the names below the root, which may itself differ from host to host. */
uint64_t folder_fingerprint(const gt_image_folder *folder);

#endif

/* Blocking file operations, for any thread. A failure sets a problem that names the file. */
#ifndef NN_CHECKPOINT_DISK_FILE_H
#define NN_CHECKPOINT_DISK_FILE_H

#include "nn/checkpoint/format/format.h"

/* The caller frees these. */
char *text_printf(const char *format, ...) GT_PRINTF(1, 2);
char *path_parent(const char *path);

bool path_exists(const char *path);
bool path_is_folder(const char *path);
bool path_ends_in(const char *path, const char *suffix);

typedef struct open_file {
  const char *path; /* the caller's */
  int descriptor;   /* -1 if it did not open */
  int64_t bytes;    /* that it had when it was opened */
} open_file;

/* file_close follows each of these, even if it fails. */
bool file_open(open_file *file, const char *path, problem *p);
/* A new file, which shares nothing with one that had this name. */
bool file_create(open_file *file, const char *path, problem *p);
/* For writing, from its start. It must exist. */
bool file_reopen(open_file *file, const char *path, problem *p);
/* Another handle on a file that is open, even if it has since been removed. */
bool file_duplicate(open_file *file, const open_file *original, problem *p);
void file_close(open_file *file);

bool file_read(const open_file *file, void *data, size_t bytes, int64_t offset, problem *p);
bool file_append(const open_file *file, const void *data, size_t bytes, problem *p);
bool file_rewind(const open_file *file, problem *p);
/* Puts what was written on the disk, and closes the file. */
bool file_finish(open_file *file, problem *p);
/* Makes an empty file. Of several processes that try, at most one gets true. */
bool file_make_if_absent(const char *path);
bool file_rename(const char *from, const char *to, problem *p);

/* Puts the folder's list of names on the disk. */
bool folder_sync(const char *folder, problem *p);
/* Makes its parents too. It may exist already. */
bool folder_make(const char *folder, problem *p);

typedef LIST(char *) name_list;
void name_list_clear(name_list *list);
/* Adds the names that match an extended regular expression. False if some may have been missed. */
bool folder_list(const char *folder, const char *pattern, name_list *names);
/* It may fail silently. */
void folder_remove(const char *folder, const char *name);

/* A number for a file name that no other process will choose. */
uint64_t random_token(void);

/* A whole file of at most MOST_JSON_BYTES. The caller frees its data, whatever happens. */
bool file_read_text(const char *path, blob *text, problem *p);
/* Reads and parses an index. If `text` is not NULL the caller frees its data, whatever happens. */
bool index_read(const char *path, set_index *index, blob *text, problem *p);

#endif

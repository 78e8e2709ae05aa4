#include "nn/checkpoint/disk/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <regex.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

char *text_printf(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0)
    fatal("out of host memory for a name");
  return text;
}

char *path_parent(const char *path) {
  char *scratch = checked_strdup(path);
  char *parent = checked_strdup(dirname(scratch));
  free(scratch);
  return parent;
}

/* One that cannot be looked at may exist, and whoever opens it then learns what is wrong. */
bool path_exists(const char *path) {
  struct stat status;
  return lstat(path, &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

bool path_is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

bool path_ends_in(const char *path, const char *suffix) {
  return strlen(path) >= strlen(suffix) && !strcmp(path + strlen(path) - strlen(suffix), suffix);
}

static bool cannot(const char *action, const char *path, problem *p) {
  char reason[128];
  return problem_set(p, "cannot %s %s: %s", action, path, strerror_r(errno, reason, sizeof reason));
}

static bool measure(open_file *file, problem *p) {
  struct stat status;
  if (file->descriptor < 0 || fstat(file->descriptor, &status))
    return cannot("open", file->path, p);
  file->bytes = status.st_size;
  return S_ISREG(status.st_mode) || problem_set(p, "%s is not a regular file", file->path);
}

bool file_open(open_file *file, const char *path, problem *p) {
  /* Opening a pipe would otherwise wait for its writer. */
  *file = (open_file){path, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  return measure(file, p);
}

bool file_create(open_file *file, const char *path, problem *p) {
  unlink(path);
  *file = (open_file){path, open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  return file->descriptor >= 0 || cannot("create", path, p);
}

bool file_reopen(open_file *file, const char *path, problem *p) {
  *file = (open_file){path, open(path, O_WRONLY | O_CLOEXEC)};
  return file->descriptor >= 0 || cannot("open", path, p);
}

bool file_duplicate(open_file *file, const open_file *original, problem *p) {
  *file = (open_file){original->path, fcntl(original->descriptor, F_DUPFD_CLOEXEC, 0)};
  return measure(file, p);
}

void file_close(open_file *file) {
  if (file->descriptor >= 0)
    close(file->descriptor);
  file->descriptor = -1;
}

bool file_read(const open_file *file, void *data, size_t bytes, int64_t offset, problem *p) {
  for (size_t done = 0; done < bytes;) {
    ssize_t got = pread(file->descriptor, (char *)data + done, bytes - done, offset + (off_t)done);
    if (got == 0)
      return problem_set(p, "%s was truncated while it was being read", file->path);
    if (got < 0 && errno != EINTR)
      return cannot("read", file->path, p);
    done += got > 0 ? (size_t)got : 0;
  }
  return true;
}

bool file_append(const open_file *file, const void *data, size_t bytes, problem *p) {
  for (size_t done = 0; done < bytes;) {
    ssize_t put = write(file->descriptor, (const char *)data + done, bytes - done);
    if (put < 0 && errno != EINTR)
      return cannot("write", file->path, p);
    done += put > 0 ? (size_t)put : 0;
  }
  return true;
}

bool file_rewind(const open_file *file, problem *p) {
  return lseek(file->descriptor, 0, SEEK_SET) == 0 || cannot("write", file->path, p);
}

/* A network file system may report a full disk only at one of these two calls. */
bool file_finish(open_file *file, problem *p) {
  if (fsync(file->descriptor))
    return cannot("write", file->path, p);
  int descriptor = file->descriptor;
  file->descriptor = -1;
  return close(descriptor) == 0 || cannot("write", file->path, p);
}

bool file_make_if_absent(const char *path) {
  const int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return descriptor >= 0 && close(descriptor) == 0;
}

bool file_rename(const char *from, const char *to, problem *p) {
  return rename(from, to) == 0 || cannot("replace", to, p);
}

/* EINVAL is from a file system that has no such operation. */
bool folder_sync(const char *folder, problem *p) {
  open_file file = {folder, open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  bool synced = (file.descriptor >= 0 && (fsync(file.descriptor) == 0 || errno == EINVAL)) ||
                cannot("flush", folder, p);
  file_close(&file);
  return synced;
}

bool folder_make(const char *folder, problem *p) {
  if (path_exists(folder))
    return path_is_folder(folder) || problem_set(p, "%s is not a folder that can be used", folder);
  char *parent = path_parent(folder);
  bool made =
      folder_make(parent, p) &&
      (mkdir(folder, 0777) == 0 || errno == EEXIST || cannot("make the folder", folder, p)) &&
      folder_sync(parent, p);
  free(parent);
  return made;
}

void name_list_clear(name_list *list) {
  for (int i = 0; i < list->count; i++)
    free(list->items[i]);
  LIST_CLEAR(*list);
}

bool folder_list(const char *folder, const char *pattern, name_list *names) {
  regex_t wanted;
  if (regcomp(&wanted, pattern, REG_EXTENDED | REG_NOSUB))
    return false;
  struct dirent **entries = NULL;
  const int count = scandir(folder, &entries, NULL, NULL);
  for (int i = 0; i < count; i++) {
    if (regexec(&wanted, entries[i]->d_name, 0, NULL, 0) == 0)
      LIST_PUSH(*names, checked_strdup(entries[i]->d_name));
    free(entries[i]);
  }
  free(entries);
  regfree(&wanted);
  return count >= 0;
}

void folder_remove(const char *folder, const char *name) {
  char *path = text_printf("%s/%s", folder, name);
  unlinkat(AT_FDCWD, path, 0);
  free(path);
}

uint64_t random_token(void) {
  uint64_t token = 0;
  return getrandom(&token, sizeof token, GRND_NONBLOCK) == sizeof token ? token : uv_hrtime();
}

bool file_read_text(const char *path, blob *text, problem *p) {
  open_file file;
  *text = (blob){0};
  bool good = file_open(&file, path, p);
  if (good && file.bytes > MOST_JSON_BYTES)
    good = problem_set(p, "%s has more than the limit of %d bytes", path, MOST_JSON_BYTES);
  if (good)
    *text = (blob){checked_calloc((size_t)file.bytes, 1), (size_t)file.bytes};
  good = good && file_read(&file, text->data, text->size, 0, p);
  file_close(&file);
  return good;
}

bool index_read(const char *path, set_index *index, blob *text, problem *p) {
  blob contents;
  problem cause = {0};
  *index = (set_index){0};
  const bool good = file_read_text(path, &contents, p) &&
                    (index_parse(contents.data, contents.size, index, &cause) ||
                     problem_set(p, "%s: %s", path, cause.text));
  if (text)
    *text = contents;
  else
    free(contents.data);
  return good;
}

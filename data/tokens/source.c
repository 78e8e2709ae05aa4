#include "data/tokens/source.h"

#include "runtime/error.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef GESTALT_WITH_ARCHIVE
#include <archive.h>
#include <archive_entry.h>
#endif

enum { CHUNK_BYTES = 1 << 16 };
static const char REMEDY[] = "Give it a text file";

static bool refuse(const char *path, const char *problem, const char *remedy) {
  return gt_fail(OPENING "cannot use %s: %s. %s", path, problem, remedy);
}

void holding_release(holding *h) {
  if (h->is_mapped)
    munmap(h->data, h->size);
  else
    free(h->data);
  *h = (holding){0};
}

/* Where the next `bytes` go. */
static uint8_t *make_room(holding *h, size_t bytes) {
  if (!h->data || h->size + bytes > h->capacity) {
    h->capacity = h->size + h->size / 2 + bytes + 1;
    h->data = checked_realloc(h->data, h->capacity, 1);
  }
  return h->data + h->size;
}

/* O_NONBLOCK keeps a named pipe from holding up the call before it can be refused. */
bool map_file(const char *path, const char *remedy, holding *h) {
  struct stat status;
  void *bytes = MAP_FAILED;
  const char *problem = NULL;
  int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0 || fstat(file, &status))
    problem = strerror(errno);
  else if (!S_ISREG(status.st_mode))
    problem = "it is not a regular file";
  else if (status.st_size == 0)
    problem = "it is empty";
  else
    bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED)
    refuse(path, problem ? problem : strerror(errno), remedy);
  else
    *h = (holding){bytes, (size_t)status.st_size, .is_mapped = true};
  if (file >= 0)
    close(file);
  return bytes != MAP_FAILED;
}

static bool read_pipe(const char *path, holding *h) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t count = file < 0 ? -1 : 1;
  while (file >= 0 && (count > 0 || (count < 0 && errno == EINTR))) {
    count = read(file, make_room(h, CHUNK_BYTES), CHUNK_BYTES);
    h->size += count > 0 ? (size_t)count : 0;
  }
  const bool done = count == 0 || refuse(path, strerror(errno), REMEDY);
  if (file >= 0)
    close(file);
  return done;
}

/* A file that was found in a folder or an archive has to look like a text. */
static bool add_text(const char *path, passage bytes, bool was_found, holding *all) {
  if (bytes.size == 0)
    return true;
  const passage text = find_text(path, bytes);
  if (!text.data)
    return false;
  if (was_found && !is_text(bytes))
    return refuse(path, "it does not seem to be a text", "Remove it, or name the texts one by one");
  memcpy(make_room(all, (size_t)text.size), text.data, (size_t)text.size);
  all->size += (size_t)text.size;
  return true;
}

static bool is_hidden(const char *path) {
  const char *slash = strrchr(path, '/');
  return (slash ? slash[1] : path[0]) == '.';
}

typedef enum unpacking { PLAIN, UNPACKED, REFUSED } unpacking;

#ifdef GESTALT_WITH_ARCHIVE
static bool refuse_damaged(const char *path, struct archive *a) {
  const char *problem = archive_error_string(a);
  return refuse(path, problem ? problem : "it cannot be unpacked", "Is it truncated?");
}

static bool add_entry(const char *path, struct archive *a, struct archive_entry *entry,
                      bool was_found, holding *all) {
  const bool is_member = archive_format(a) != ARCHIVE_FORMAT_RAW;
  const char *member = archive_entry_pathname(entry);
  char name[4096];
  if (is_member && member && is_hidden(member))
    return true;
  snprintf(name, sizeof name, "%s%s%s", path, is_member ? "/" : "",
           is_member && member ? member : "");
  holding part = {0};
  la_ssize_t count = 0;
  while ((count = archive_read_data(a, make_room(&part, CHUNK_BYTES), CHUNK_BYTES)) > 0)
    part.size += (size_t)count;
  const bool done = count == 0 ? add_text(name, holding_bytes(&part), was_found || is_member, all)
                               : refuse_damaged(path, a);
  holding_release(&part);
  return done;
}

/* Of libarchive's other filters, some start programs, and one would decode parts of a plain text.
 */
static unpacking unpack(const char *path, passage bytes, bool was_found, holding *all) {
  struct archive *a = archive_read_new();
  struct archive_entry *entry = NULL;
  archive_read_support_filter_gzip(a);
  archive_read_support_filter_bzip2(a);
  archive_read_support_filter_xz(a);
  archive_read_support_filter_zstd(a);
  archive_read_support_format_tar(a);
  archive_read_support_format_raw(a);
  archive_read_support_format_empty(a);
  int status = archive_read_open_memory(a, bytes.data, (size_t)bytes.size);
  unpacking result = UNPACKED;
  while (result == UNPACKED && status >= ARCHIVE_WARN &&
         (status = archive_read_next_header(a, &entry)) >= ARCHIVE_WARN && status != ARCHIVE_EOF) {
    if (archive_format(a) == ARCHIVE_FORMAT_RAW && archive_filter_count(a) == 1)
      result = PLAIN;
    else if (!add_entry(path, a, entry, was_found, all))
      result = REFUSED;
  }
  if (status < ARCHIVE_WARN && !refuse_damaged(path, a))
    result = REFUSED;
  archive_read_free(a);
  return result;
}
#else
static unpacking unpack(const char *path, passage bytes, bool was_found, holding *all) {
  (void)path, (void)bytes, (void)was_found, (void)all;
  return PLAIN;
}
#endif

static bool add_file(const char *path, holding *all) {
  holding file = {0};
  if (!map_file(path, REMEDY, &file))
    return false;
  const unpacking result = unpack(path, holding_bytes(&file), true, all);
  const bool done =
      result == PLAIN ? add_text(path, holding_bytes(&file), true, all) : result == UNPACKED;
  holding_release(&file);
  return done;
}

static int by_name(const FTSENT **a, const FTSENT **b) {
  return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool add_folder(const char *path, holding *all) {
  FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
  if (!walk)
    return refuse(path, strerror(errno), REMEDY);
  bool done = true;
  for (FTSENT *entry = fts_read(walk); entry && done; entry = fts_read(walk)) {
    const int kind = entry->fts_info;
    if (entry->fts_level > 0 && is_hidden(entry->fts_name))
      fts_set(walk, entry, FTS_SKIP);
    else if (kind == FTS_DNR || kind == FTS_NS || kind == FTS_ERR)
      done = refuse(entry->fts_path, strerror(entry->fts_errno), REMEDY);
    else if (kind == FTS_SLNONE || (kind == FTS_F && entry->fts_statp->st_size > 0))
      done = add_file(entry->fts_path, all);
  }
  fts_close(walk);
  return done;
}

passage load_text(const char *path, holding *h) {
  const passage none = {NULL, 0, 1};
  struct stat status = {0};
  stat(path, &status);
  bool done = false;
  if (S_ISDIR(status.st_mode)) {
    done = add_folder(path, h);
  } else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ? read_pipe(path, h)
                                                                  : map_file(path, REMEDY, h)) {
    holding unpacked = {0};
    const unpacking result = h->size ? unpack(path, holding_bytes(h), false, &unpacked) : UNPACKED;
    if (result == PLAIN)
      return find_text(path, holding_bytes(h));
    holding_release(h);
    *h = unpacked;
    done = result == UNPACKED;
  }
  return done && (h->size || refuse(path, "it is empty", REMEDY)) ? holding_bytes(h) : none;
}

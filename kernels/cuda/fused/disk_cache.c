#include "kernels/cuda/fused/disk_cache.h"

#include "runtime/error.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { LARGEST_FILE = 64 << 20, NAME_BYTES = 64 };

static char folder[PATH_MAX - 2 * NAME_BYTES]; /* empty if there is no cache */

void disk_cache_start(void) {
  const char *chosen = getenv("GESTALT_KERNEL_CACHE");
  const char *caches = getenv("XDG_CACHE_HOME");
  const char *home = getenv("HOME");
  if (chosen)
    snprintf(folder, sizeof folder, "%s", chosen);
  else if (caches && *caches)
    snprintf(folder, sizeof folder, "%s/gestalt", caches);
  else if (home && *home)
    snprintf(folder, sizeof folder, "%s/.cache/gestalt", home);
}

/* Gives the seed of the checksum, so that a file under the wrong name counts as damaged. */
static uint64_t find_path(char path[PATH_MAX], const char *text) {
  const XXH128_hash_t hash = XXH3_128bits(text, strlen(text));
  snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".kernel", folder, hash.high64,
           hash.low64);
  return hash.low64;
}

machine_code disk_cache_read(const char *text) {
  char path[PATH_MAX];
  const uint64_t seed = find_path(path, text);
  uint64_t checksum = 0;
  struct stat status;
  if (!*folder || stat(path, &status) != 0 || status.st_size <= (off_t)sizeof checksum ||
      status.st_size > LARGEST_FILE)
    return (machine_code){0};
  const size_t size = (size_t)status.st_size - sizeof checksum;
  char *bytes = checked_calloc(size, 1);
  FILE *file = fopen(path, "rbe");
  const bool is_whole = file && fread(bytes, size, 1, file) == 1 &&
                        fread(&checksum, sizeof checksum, 1, file) == 1 &&
                        checksum == XXH3_64bits_withSeed(bytes, size, seed);
  if (file)
    fclose(file);
  if (is_whole)
    return (machine_code){bytes, size};
  free(bytes);
  return (machine_code){0};
}

static void make_folders(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(path, S_IRWXU);
  }
}

void disk_cache_write(const char *text, machine_code code) {
  char path[PATH_MAX];
  char temporary[PATH_MAX];
  if (!*folder)
    return;
  const uint64_t checksum = XXH3_64bits_withSeed(code.bytes, code.size, find_path(path, text));
  snprintf(temporary, sizeof temporary, "%s/unfinished.XXXXXX", folder);
  make_folders(temporary);
  const int file = mkstemp(temporary);
  if (file < 0)
    return;
  const bool is_whole = write(file, code.bytes, code.size) == (ssize_t)code.size &&
                        write(file, &checksum, sizeof checksum) == sizeof checksum;
  if (close(file) != 0 || !is_whole || rename(temporary, path) != 0)
    unlink(temporary);
}

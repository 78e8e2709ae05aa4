#include "examples/gpt/token_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* GPT-2's vocabulary, rounded up to a multiple of 64 for fast products, and Llama 3's. */
enum { VOCABULARY_OF_16_BITS = 50304, VOCABULARY_OF_32_BITS = 128256 };

static passage map_file(const char *path, const char *remedy) {
  struct stat status;
  void *bytes = MAP_FAILED;
  const char *problem = NULL;
  int file = open(path, O_RDONLY | O_NONBLOCK);
  if (file < 0 || fstat(file, &status))
    problem = strerror(errno);
  else if (!S_ISREG(status.st_mode))
    problem = "it is not a regular file";
  else if (status.st_size == 0)
    problem = "it is empty";
  else
    bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED)
    gt_fail("cannot train on %s: %s. %s", path, problem ? problem : strerror(errno), remedy);
  if (file >= 0)
    close(file);
  return bytes == MAP_FAILED ? (passage){NULL, 0, 1} : (passage){bytes, status.st_size, 1};
}

token_file token_file_of_bytes(const char *path) {
  const passage whole = map_file(path, "Give --text a text file");
  return (token_file){path, whole, find_text(path, whole), TEXT_VOCABULARY};
}

token_file token_file_open(const char *path, int bits) {
  const passage whole = map_file(path, "Give --tokens a file of tokens");
  const passage tokens = find_tokens(path, whole, bits);
  return (token_file){path, whole, tokens,
                      tokens.width == 2 ? VOCABULARY_OF_16_BITS : VOCABULARY_OF_32_BITS};
}

void token_file_close(token_file *file) {
  munmap((void *)file->whole.data, (size_t)file->whole.size);
}

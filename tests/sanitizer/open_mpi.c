/* Linked into every program of a sanitized build, so that LeakSanitizer can tell Open MPI's leaks
 * from Gestalt's. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdbool.h>

/* GCC has no header for the first of these. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const void *, size_t),
                                              void (*on_free)(const void *));
void __lsan_ignore_object(const void *block);
// NOLINTEND(bugprone-reserved-identifier)

/* Open MPI unloads its plug-ins when it ends, and leaks.txt could then not name them. */
int dlclose(void *handle) {
  return 0;
}

static atomic_bool mpi_is_starting;

static void on_malloc(const void *block, size_t size) {
  if (mpi_is_starting)
    __lsan_ignore_object(block);
}

static void on_free(const void *block) {
}

/* leaks.txt would excuse what MPI's threads allocate here, too. But to match even one leak against
 * that file, a process reads the debugging data of every library, which takes longer than most
 * tests do. */
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
  mpi_is_starting = true;
  const int status = PMPI_Init_thread(argc, argv, required, provided);
  mpi_is_starting = false;
  return status;
}

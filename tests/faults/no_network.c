/* Preloaded into a job, this stands for a host that allows no UDP port to be opened. */
#include <uv.h>

int uv_udp_bind(uv_udp_t *handle, const struct sockaddr *addr, unsigned int flags) {
  (void)handle;
  (void)addr;
  (void)flags;
  return UV_EACCES;
}

#include "comm/watch/datagram.h"

#include "comm/mpi.h"
#include "comm/world.h"
#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

typedef struct contact {
  char host[UV_MAXHOSTNAMESIZE];
  struct sockaddr_in address; /* its port is 0 if the rank has no socket */
} contact;

typedef struct datagram {
  uint64_t key;
  int rank;
  datagram_kind kind;
  rank_activity doing;
} datagram;

static struct {
  bool is_made;
  uv_udp_t socket;
  uint64_t key; /* random for each job, and known only to its ranks; 0 if none could be had */
  struct sockaddr_in *addresses;
  datagram_handler handler;
} post;

void datagram_send(int rank, datagram_kind kind, const rank_activity *doing) {
  if (!post.addresses[world.rank].sin_port || !post.addresses[rank].sin_port)
    return;
  datagram d;
  memset(&d, 0, sizeof d);
  d.key = post.key;
  d.rank = world.rank;
  d.kind = kind;
  memcpy(&d.doing, doing, sizeof *doing);
  uv_buf_t buffer = uv_buf_init((char *)&d, sizeof d);
  uv_udp_try_send(&post.socket, &buffer, 1, (const struct sockaddr *)&post.addresses[rank]);
}

static void lend_buffer(uv_handle_t *socket, size_t suggested, uv_buf_t *buffer) {
  static datagram incoming;
  (void)socket;
  (void)suggested;
  *buffer = uv_buf_init((char *)&incoming, sizeof incoming);
}

static void receive(uv_udp_t *socket, ssize_t bytes, const uv_buf_t *buffer,
                    const struct sockaddr *sender, unsigned flags) {
  (void)socket;
  (void)sender;
  const datagram *d = (const datagram *)buffer->base;
  if (bytes == sizeof *d && !flags && d->key == post.key && d->rank >= 0 && d->rank < world.size)
    post.handler(d->rank, d->kind, &d->doing);
}

/* The first IPv4 address that other hosts might reach, or else loopback. */
static struct in_addr outside_address(void) {
  struct in_addr found = {htonl(INADDR_LOOPBACK)};
  uv_interface_address_t *list = NULL;
  int count = 0;
  if (uv_interface_addresses(&list, &count) < 0)
    return found;
  for (int i = count - 1; i >= 0; i--)
    if (!list[i].is_internal && list[i].address.address4.sin_family == AF_INET)
      found = list[i].address.address4.sin_addr;
  uv_free_interface_addresses(list, count);
  return found;
}

static bool listen_at(uv_loop_t *loop, struct sockaddr_in *own) {
  struct sockaddr *address = (struct sockaddr *)own;
  post.is_made = loop && post.key && uv_udp_init(loop, &post.socket) == 0;
  return post.is_made && uv_udp_bind(&post.socket, address, 0) == 0 &&
         uv_udp_getsockname(&post.socket, address, &(int){sizeof *own}) == 0 &&
         uv_udp_recv_start(&post.socket, lend_buffer, receive) == 0;
}

/* A job on one host listens on loopback alone. */
void datagrams_open(uv_loop_t *loop, datagram_handler handler) {
  post.handler = handler;
  if (uv_random(NULL, NULL, &post.key, sizeof post.key, 0, NULL) < 0)
    post.key = 0;
  mpi_broadcast(&post.key, sizeof post.key, 0);
  contact mine = {.address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
  contact *all = checked_calloc((size_t)world.size, sizeof mine);
  uv_os_gethostname(mine.host, &(size_t){sizeof mine.host});
  mpi_all_gather(&mine, all, sizeof mine);
  bool one_host = true;
  for (int rank = 0; rank < world.size; rank++)
    one_host &= !strcmp(all[rank].host, mine.host);
  free(all);
  if (!one_host)
    mine.address.sin_addr = outside_address();
  if (!listen_at(loop, &mine.address))
    mine.address.sin_port = 0;
  post.addresses = checked_calloc((size_t)world.size, sizeof mine.address);
  mpi_all_gather(&mine.address, post.addresses, sizeof mine.address);
}

void datagrams_close(void) {
  if (post.is_made)
    uv_close((uv_handle_t *)&post.socket, NULL);
  free(post.addresses);
}

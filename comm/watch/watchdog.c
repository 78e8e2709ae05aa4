/* Only Gestalt's own thread may call MPI, and in a hang it is the one that is stuck. So the ranks'
 * watchdogs talk over UDP, and end the job by exiting. The launcher ends any rank that they cannot
 * reach. Time is counted in timer ticks and not read from a clock, so that a job that is suspended
 * as a whole does not time out when it resumes. */
#include "comm/watch/watchdog.h"

#include "comm/mpi.h"
#include "comm/world.h"
#include "runtime/error.h"
#include "runtime/thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TICK_MILLISECONDS = 100, TICKS_PER_SECOND = 10, TICKS_TO_ANSWER = 20 };

typedef struct contact {
  char host[UV_MAXHOSTNAMESIZE];
  struct sockaddr_in address;
} contact;

/* The host queues calls that its GPU reaches later, so the two are followed separately. */
enum { HOST, GPU, SIDES };

typedef struct activity {
  bool waiting;
  int64_t ticks; /* since it entered or left the call */
  call_text call;
} activity;

typedef enum message_kind { NO_MESSAGE, QUESTION, ANSWER, JOB_ENDS } message_kind;

typedef struct message {
  uint64_t key; /* random for each job, so that other traffic is ignored */
  int rank;
  message_kind kind;
  uint32_t meetings[SIDES]; /* the sender's count of its meetings with the receiver */
  activity doing[SIDES];
} message;

typedef struct peer {
  struct sockaddr_in address;
  uint32_t host_meetings;
  message answer;
} peer;

static struct {
  double seconds;
  uint64_t key;
  uv_thread_t thread;
  uv_loop_t loop;
  uv_udp_t socket;
  uv_timer_t timer;
  uv_async_t stop;
  uv_mutex_t lock; /* guards all the fields below */
  peer *peers;     /* NULL unless the watchdog is running */
  activity doing[SIDES];
  const volatile gpu_progress *gpu;
  uint32_t gpu_passed;
  int ticks_asking, ticks_yielding;
} dog;

static void uv_check(int status, const char *what) {
  if (status < 0)
    fatal("the watchdog failed in %s: %s. Unset GESTALT_TIMEOUT to run without it", what,
          uv_strerror(status));
}

static uint32_t meetings_with(int rank, int side) {
  if (side == HOST)
    return dog.peers[rank].host_meetings;
  return dog.gpu ? ((const volatile uint32_t *)dog.gpu->meetings)[rank] : 0;
}

static bool is_overdue(int side) {
  return dog.doing[side].waiting && (double)dog.doing[side].ticks > dog.seconds * TICKS_PER_SECOND;
}

/* A datagram may be lost, so questions are repeated at every tick. */
static void send_to(int rank, message_kind kind) {
  message m;
  memset(&m, 0, sizeof m);
  m.key = dog.key;
  m.rank = world.rank;
  m.kind = kind;
  for (int side = 0; side < SIDES; side++)
    m.meetings[side] = meetings_with(rank, side);
  memcpy(m.doing, dog.doing, sizeof m.doing);
  uv_buf_t buffer = uv_buf_init((char *)&m, sizeof m);
  uv_udp_try_send(&dog.socket, &buffer, 1, (const struct sockaddr *)&dog.peers[rank].address);
}

static void print_activity(FILE *to, int rank, const activity doing[SIDES]) {
  for (int side = 0; side < SIDES && *doing[side].call.text; side++) {
    const activity *a = &doing[side];
    fprintf(to, "  rank %d%s has %s %.1f s %s: %.*s\n", rank, side == GPU ? "'s GPU" : "",
            a->waiting ? "waited" : "been busy for", (double)a->ticks / TICKS_PER_SECOND,
            a->waiting ? "in" : "since", (int)sizeof a->call.text, a->call.text);
  }
}

static bool never_arrived(int rank) {
  const message *answer = &dog.peers[rank].answer;
  for (int side = 0; answer->kind == ANSWER && side < SIDES; side++) {
    uint32_t behind = meetings_with(rank, side) - answer->meetings[side]; /* the counts wrap */
    if (is_overdue(side) && behind > 0 && behind <= INT32_MAX)
      return true;
  }
  return false;
}

__attribute__((noreturn)) static void report_and_exit(void) {
  /* A FILE of its own writes the report in one piece, and avoids stderr's lock, which the stuck
   * thread may hold. */
  FILE *to = fdopen(STDERR_FILENO, "w");
  to = to ? to : stderr;
  setvbuf(to, NULL, _IOFBF, BUFSIZ);
  fprintf(to, "gestalt: rank %d has waited longer than GESTALT_TIMEOUT, %g s.\n", world.rank,
          dog.seconds);
  for (int rank = 0; rank < world.size; rank++) {
    const message *answer = &dog.peers[rank].answer;
    if (rank == world.rank || answer->kind == ANSWER)
      print_activity(to, rank, rank == world.rank ? dog.doing : answer->doing);
    else
      fprintf(to, "  rank %d does not answer: it is stopped, dead or out of reach\n", rank);
  }
  for (int rank = 0; rank < world.size; rank++) {
    const activity *doing = dog.peers[rank].answer.doing;
    if (never_arrived(rank))
      fprintf(to, "Rank %d never arrived%s.\n", rank,
              doing[HOST].waiting || doing[GPU].waiting ? ", since it waits in another call" : "");
  }
  fprintf(to, "If the ranks' calls differ, GESTALT_CHECK=ranks finds the first that does. If a "
              "rank is only slow, raise GESTALT_TIMEOUT.\n");
  fflush(to);
  for (int rank = 0; rank < world.size; rank++)
    send_to(rank, JOB_ENDS);
  _Exit(EXIT_FAILURE);
}

static void ask_the_others(void) {
  int silent = 0;
  for (int rank = 0; rank < world.size; rank++) {
    if (dog.ticks_asking == 0)
      dog.peers[rank].answer.kind = NO_MESSAGE;
    if (rank != world.rank && dog.peers[rank].answer.kind != ANSWER) {
      send_to(rank, QUESTION);
      silent++;
    }
  }
  if (silent == 0 || ++dog.ticks_asking > TICKS_TO_ANSWER)
    report_and_exit();
}

static void look_at_gpu(void) {
  if (!dog.gpu)
    return;
  uint32_t passed = __atomic_load_n(&dog.gpu->passed, __ATOMIC_ACQUIRE);
  if (passed != dog.gpu_passed)
    dog.doing[GPU] = (activity){.waiting = passed % 2, .call = dog.gpu->call};
  dog.gpu_passed = passed;
}

static void tick(uv_timer_t *timer) {
  (void)timer;
  uv_mutex_lock(&dog.lock);
  for (int side = 0; side < SIDES; side++)
    dog.doing[side].ticks++;
  look_at_gpu();
  if (dog.ticks_yielding > 0)
    dog.ticks_yielding--;
  if ((is_overdue(HOST) || is_overdue(GPU)) && dog.ticks_yielding == 0)
    ask_the_others();
  else
    dog.ticks_asking = 0;
  uv_mutex_unlock(&dog.lock);
}

static void lend_buffer(uv_handle_t *socket, size_t suggested, uv_buf_t *buffer) {
  static message incoming;
  (void)socket;
  (void)suggested;
  *buffer = uv_buf_init((char *)&incoming, sizeof incoming);
}

static void receive(uv_udp_t *socket, ssize_t bytes, const uv_buf_t *buffer,
                    const struct sockaddr *sender, unsigned flags) {
  (void)socket;
  (void)sender;
  message *m = (message *)buffer->base;
  if (bytes != sizeof *m || flags || m->key != dog.key || m->rank < 0 || m->rank >= world.size)
    return;
  if (m->kind == JOB_ENDS)
    _Exit(EXIT_FAILURE);
  uv_mutex_lock(&dog.lock);
  if (m->kind == ANSWER) {
    dog.peers[m->rank].answer = *m;
  } else {
    send_to(m->rank, ANSWER);
    /* Only one rank should report. A rank that is asked holds back its own questions for a while,
     * unless it is already asking and has the lower number. */
    if (dog.ticks_asking == 0 || m->rank < world.rank)
      dog.ticks_yielding = 2 * TICKS_TO_ANSWER;
  }
  uv_mutex_unlock(&dog.lock);
}

static void close_handles(uv_async_t *stop) {
  uv_close((uv_handle_t *)&dog.socket, NULL);
  uv_close((uv_handle_t *)&dog.timer, NULL);
  uv_close((uv_handle_t *)stop, NULL);
}

static void run_loop(void *loop) {
  uv_run(loop, UV_RUN_DEFAULT);
}

/* The first IPv4 address that other hosts might reach, or else loopback. */
static struct in_addr outside_address(void) {
  struct in_addr found = {htonl(INADDR_LOOPBACK)};
  uv_interface_address_t *list = NULL;
  int count = 0;
  uv_check(uv_interface_addresses(&list, &count), "listing the network interfaces");
  for (int i = count - 1; i >= 0; i--)
    if (!list[i].is_internal && list[i].address.address4.sin_family == AF_INET)
      found = list[i].address.address4.sin_addr;
  uv_free_interface_addresses(list, count);
  return found;
}

/* A job on one host listens on loopback alone. */
static void open_socket(void) {
  contact mine = {.address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
  contact *all = checked_calloc((size_t)world.size, sizeof mine);
  uv_check(uv_os_gethostname(mine.host, &(size_t){sizeof mine.host}), "reading the host's name");
  mpi_all_gather(&mine, all, sizeof mine);
  bool one_host = true;
  for (int rank = 0; rank < world.size; rank++)
    one_host &= !strcmp(all[rank].host, mine.host);
  if (!one_host)
    mine.address.sin_addr = outside_address();
  struct sockaddr *address = (struct sockaddr *)&mine.address;
  uv_check(uv_udp_init(&dog.loop, &dog.socket), "making a socket");
  uv_check(uv_udp_bind(&dog.socket, address, 0), "binding a socket");
  uv_check(uv_udp_getsockname(&dog.socket, address, &(int){sizeof mine.address}), "reading a port");
  mpi_all_gather(&mine, all, sizeof mine);
  for (int rank = 0; rank < world.size; rank++)
    dog.peers[rank].address = all[rank].address;
  free(all);
}

void watchdog_start(double seconds) {
  dog.seconds = seconds;
  dog.doing[HOST].call = (call_text){"gt_init"};
  dog.peers = checked_calloc((size_t)world.size, sizeof *dog.peers);
  uv_check(uv_mutex_init(&dog.lock), "making a lock");
  uv_check(uv_random(NULL, NULL, &dog.key, sizeof dog.key, 0, NULL), "choosing a key");
  mpi_broadcast(&dog.key, sizeof dog.key, 0);
  uv_check(uv_loop_init(&dog.loop), "making a loop");
  open_socket();
  uv_check(uv_udp_recv_start(&dog.socket, lend_buffer, receive), "listening");
  uv_check(uv_async_init(&dog.loop, &dog.stop, close_handles), "making a handle");
  uv_check(uv_timer_init(&dog.loop, &dog.timer), "making a timer");
  uv_check(uv_timer_start(&dog.timer, tick, TICK_MILLISECONDS, TICK_MILLISECONDS), "a timer");
  uv_check(thread_start(&dog.thread, run_loop, &dog.loop), "starting a thread");
}

void watchdog_stop(void) {
  if (!dog.peers)
    return;
  uv_check(uv_async_send(&dog.stop), "stopping");
  uv_check(uv_thread_join(&dog.thread), "stopping");
  uv_check(uv_loop_close(&dog.loop), "stopping");
  uv_mutex_destroy(&dog.lock);
  free(dog.peers);
  dog.peers = NULL;
}

void watchdog_enter(const watched_call *call) {
  if (!dog.peers)
    return;
  uv_mutex_lock(&dog.lock);
  dog.doing[HOST] = (activity){.waiting = true, .call = call->name};
  for (int rank = 0; rank < world.size; rank++)
    dog.peers[rank].host_meetings += call->meetings[rank];
  uv_mutex_unlock(&dog.lock);
}

void watchdog_leave(void) {
  if (!dog.peers)
    return;
  uv_mutex_lock(&dog.lock);
  dog.doing[HOST].waiting = false;
  dog.doing[HOST].ticks = 0;
  uv_mutex_unlock(&dog.lock);
}

void watchdog_follow_gpu(const gpu_progress *progress) {
  if (!dog.peers)
    return;
  uv_mutex_lock(&dog.lock);
  dog.gpu = progress;
  uv_mutex_unlock(&dog.lock);
}

#include "rank/python.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/clock.h"
#include "os/descendants.h"
#include "os/signals.h"
#include "rank/self.h"

/* A signal may arrive just before a wait, and a fork of Python's may keep the socket open. */
#define WAIT_MICROSECONDS 100000
#define SECONDS_FOR_SUPERVISOR 5.0

static struct {
    int socket, other_end;
    pid_t parent;
    bool is_fork; /* of the preloading Python, and so no child of ours */
    struct jr_buffer received;
    size_t taken; /* of those bytes */
    bool was_reaped, is_drained;
    struct jr_python_exit exit;
} python;

static bool has_child_ended(void)
{
    struct rusage usage = {0};
    pid_t ended = wait4(jr_self.python_child, &python.exit.wait_status, WNOHANG, &usage);
    python.exit.peak_kib = usage.ru_maxrss;
    return ended > 0 || (ended < 0 && errno == ECHILD);
}

static bool has_fork_ended(void)
{
    static double gone_at;
    const struct jr_rank_cell *cell = jr_self.cell;
    if (cell->fork_has_ended) {
        python.exit.wait_status = cell->fork_wait_status;
        python.exit.peak_kib = cell->fork_peak_kib;
        return true;
    }
    /* The supervisor knows nothing of one that was killed before this rank had named it. */
    if (gone_at == 0 && kill(jr_self.python_child, 0) != 0)
        gone_at = jr_clock();
    python.exit.wait_status = SIGKILL;
    return gone_at != 0 && jr_clock() - gone_at > SECONDS_FOR_SUPERVISOR;
}

static void reap(void)
{
    if (python.is_fork ? has_fork_ended() : has_child_ended()) {
        jr_self.cell->python = jr_self.python_child = 0;
        python.was_reaped = true;
    }
}

/* After os.exit in a hook, Python's own exit handlers still get to run. */
static void let_finish(void)
{
    if (getpid() != python.parent)
        return;
    shutdown(python.socket, SHUT_RDWR);
    while (jr_self.python_child != 0) {
        jr_nap(0.001);
        reap();
    }
}

int jr_python_open(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return -1;
    struct timeval patience = {.tv_usec = WAIT_MICROSECONDS};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    python.socket = ends[0];
    python.other_end = ends[1];
    return ends[1];
}

static void note_start(pid_t pid)
{
    close(python.other_end);
    jr_self.python_child = pid;
    python.parent = getpid();
    atexit(let_finish);
}

int jr_python_spawn(const char **words)
{
    sigset_t held;
    jr_signals_from_users(&held);
    sigdelset(&held, SIGTSTP);
    sigdelset(&held, SIGCONT);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &held);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    fcntl(python.other_end, F_SETFD, 0);
    pid_t child;
    int cause = posix_spawnp(&child, words[0], NULL, &attributes, (char *const *)words, environ);
    posix_spawnattr_destroy(&attributes);
    if (cause == 0) {
        note_start(child);
    } else {
        close(python.socket);
        close(python.other_end);
    }
    return cause;
}

void jr_python_take_fork(pid_t pid, bool is_rank)
{
    if (is_rank) {
        /* To die of a signal now would end the rank. The agent sends it again, to the fork. */
        sigset_t held;
        jr_signals_from_users(&held);
        sigprocmask(SIG_BLOCK, &held, NULL);
        fcntl(jr_self.lifeline, F_SETOWN, -pid);
    } else {
        python.is_fork = true;
        note_start(pid);
    }
    jr_self.cell->fork_is_rank = is_rank;
    jr_self.cell->fork_pid = pid;
}

void jr_python_send(const char *bytes, size_t length)
{
    while (length > 0) {
        ssize_t sent = send(python.socket, bytes, length, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return;
        if (sent > 0) {
            bytes += sent;
            length -= (size_t)sent;
        }
    }
}

static const char *take_frame(size_t *length)
{
    uint32_t header;
    size_t unread = python.received.length - python.taken;
    if (unread < sizeof header)
        return NULL;
    const char *start = python.received.data + python.taken;
    memcpy(&header, start, sizeof header);
    *length = ntohl(header);
    if (unread - sizeof header < *length)
        return NULL;
    python.taken += sizeof header + *length;
    return start + sizeof header;
}

const char *jr_python_receive(size_t *length)
{
    static char chunk[64 * 1024];
    for (;;) {
        const char *frame = take_frame(length);
        if (frame != NULL || python.is_drained)
            return frame;
        if (python.taken > 0)
            jr_buffer_drop_front(&python.received, python.taken);
        python.taken = 0;
        ssize_t count =
            recv(python.socket, chunk, sizeof chunk, python.was_reaped ? MSG_DONTWAIT : 0);
        if (count > 0) {
            /* Without these bytes no later frame could be read. */
            if (!jr_buffer_append(&python.received, chunk, (size_t)count))
                abort();
        } else if (python.was_reaped) {
            python.is_drained = true;
        } else {
            /* The socket closes a little before the process ends. */
            if (count == 0 || errno == ECONNRESET)
                jr_nap(0.001);
            reap();
            if (!python.was_reaped)
                return NULL;
        }
    }
}

const struct jr_python_exit *jr_python_exit(void)
{
    return python.is_drained ? &python.exit : NULL;
}

void jr_python_kill(void)
{
    if (jr_self.python_child != 0)
        jr_signal_tree(jr_self.python_child, SIGKILL);
}

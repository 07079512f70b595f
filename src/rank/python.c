#include "rank/python.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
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

static struct {
    int socket;
    pid_t parent;
    struct jr_buffer received;
    size_t taken; /* of those bytes */
    bool was_reaped, is_drained;
    struct jr_python_exit exit;
} python;

static void reap(int options)
{
    struct rusage usage = {0};
    pid_t ended = wait4(jr_self.python_child, &python.exit.wait_status, options, &usage);
    if (ended > 0 || (ended < 0 && errno == ECHILD)) {
        jr_self.cell->python = jr_self.python_child = 0;
        python.was_reaped = true;
        python.exit.peak_kib = usage.ru_maxrss;
    }
}

/* After os.exit in a hook, Python's own exit handlers still get to run. */
static void let_finish(void)
{
    if (getpid() != python.parent)
        return;
    shutdown(python.socket, SHUT_RDWR);
    while (!python.was_reaped)
        reap(0);
}

static int spawn(const char **words)
{
    sigset_t held;
    jr_signals_from_users(&held);
    sigdelset(&held, SIGTSTP);
    sigdelset(&held, SIGCONT);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &held);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child;
    int cause = posix_spawnp(&child, words[0], NULL, &attributes, (char *const *)words, environ);
    posix_spawnattr_destroy(&attributes);
    if (cause == 0)
        jr_self.python_child = child;
    return cause;
}

int jr_python_start(const char **words, size_t socket_word)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    struct timeval patience = {.tv_usec = WAIT_MICROSECONDS};
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    fcntl(ends[1], F_SETFD, 0);
    static char number[16];
    snprintf(number, sizeof number, "%d", ends[1]);
    words[socket_word] = number;
    int cause = spawn(words);
    close(ends[1]);
    if (cause != 0) {
        close(ends[0]);
        return cause;
    }
    python.socket = ends[0];
    python.parent = getpid();
    atexit(let_finish);
    return 0;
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
            reap(WNOHANG);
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

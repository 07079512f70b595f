#include "supervisor/keepalive.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "os/futex.h"
#include "os/thread.h"

struct link {
    bool is_kept;
    bool is_in_message;
    size_t beat_sent; /* of a beat that the socket has taken only a part of */
};

static struct {
    pthread_mutex_t lock;
    struct jr_buffer links; /* a struct link for each descriptor */
    int kept;
    char beat[64];
    size_t beat_length;
    _Atomic double seconds;

    bool is_running;
    struct jr_thread thread;
    _Atomic uint32_t must_stop; /* a futex */
} state = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct link *link_of(int fd)
{
    bool is_known = (size_t)fd < state.links.length / sizeof(struct link);
    return is_known ? (struct link *)state.links.data + fd : NULL;
}

static ssize_t send_now(int fd, const char *bytes, size_t length)
{
    ssize_t sent = send(fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    /* A link through ssh is a pair of pipes. */
    return sent < 0 && errno == ENOTSOCK ? write(fd, bytes, length) : sent;
}

/* False, with errno set, unless the whole beat is out. */
static bool send_beat(int fd, struct link *link)
{
    ssize_t sent = send_now(fd, state.beat + link->beat_sent, state.beat_length - link->beat_sent);
    if (sent < 0)
        return false;
    link->beat_sent = (link->beat_sent + (size_t)sent) % state.beat_length;
    errno = EAGAIN;
    return link->beat_sent == 0;
}

static void *send_beats(void *unused)
{
    while (state.must_stop == 0) {
        pthread_mutex_lock(&state.lock);
        struct link *link;
        for (int fd = 0; (link = link_of(fd)) != NULL; fd++) {
            if (link->is_kept && !link->is_in_message)
                send_beat(fd, link);
        }
        pthread_mutex_unlock(&state.lock);
        jr_futex_wait(&state.must_stop, 0, state.seconds);
    }
    return unused;
}

bool jr_keepalive_resume(void)
{
    if (state.is_running || state.kept == 0)
        return true;
    state.must_stop = 0;
    state.is_running = jr_thread_start(&state.thread, send_beats, NULL);
    return state.is_running;
}

void jr_keepalive_suspend(void)
{
    if (!state.is_running)
        return;
    state.must_stop = 1;
    jr_futex_wake(&state.must_stop);
    pthread_join(state.thread.id, NULL);
    state.is_running = false;
}

bool jr_keepalive_add(int fd, const char *beat, size_t length, double seconds)
{
    errno = EINVAL;
    if (fd < 0 || length == 0 || length > sizeof state.beat)
        return false;
    pthread_mutex_lock(&state.lock);
    while (link_of(fd) == NULL &&
           jr_buffer_append(&state.links, &(struct link){0}, sizeof(struct link)))
        continue;
    struct link *link = link_of(fd);
    if (link != NULL && !link->is_kept) {
        *link = (struct link){.is_kept = true};
        state.kept++;
    }
    memcpy(state.beat, beat, length);
    state.beat_length = length;
    state.seconds = seconds;
    pthread_mutex_unlock(&state.lock);
    errno = ENOMEM;
    return link != NULL && jr_keepalive_resume();
}

void jr_keepalive_remove(int fd)
{
    pthread_mutex_lock(&state.lock);
    struct link *link = link_of(fd);
    if (link != NULL && link->is_kept) {
        *link = (struct link){0};
        state.kept--;
    }
    pthread_mutex_unlock(&state.lock);
    if (state.kept == 0)
        jr_keepalive_suspend();
}

ssize_t jr_keepalive_send(int fd, const char *rest, size_t length)
{
    struct link *link = link_of(fd);
    if (link == NULL || !link->is_kept)
        return send_now(fd, rest, length);
    pthread_mutex_lock(&state.lock);
    ssize_t sent = -1;
    if (link->beat_sent == 0 || send_beat(fd, link))
        sent = send_now(fd, rest, length);
    int cause = errno;
    if (sent > 0)
        link->is_in_message = (size_t)sent < length;
    pthread_mutex_unlock(&state.lock);
    errno = cause;
    return sent;
}

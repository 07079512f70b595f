#include "supervisor/logs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/numbers.h"
#include "os/clock.h"
#include "os/io.h"
#include "os/signals.h"
#include "os/thread.h"

#define MOST_WAITING_BYTES (4 * JR_MIB)

/* In the queue, before its text. Without any, the file is only touched. */
struct piece {
    size_t index;
    size_t length;
};

struct jr_logs {
    struct jr_thread thread;
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct jr_buffer queue; /* under the lock, as is the next */
    bool is_ending;
    struct jr_buffer taken; /* the thread's; the two are swapped, so that it allocates nothing */
    _Atomic size_t waiting_bytes;
    _Atomic double in_call_since; /* 0 between calls */
    atomic_bool is_closed;

    char dir[PATH_MAX];
    int first_rank, count;
    struct {
        int fd;
        _Atomic int error;
    } files[];
};

void jr_logs_note_error(struct jr_logs *logs, int index, int error)
{
    atomic_compare_exchange_strong(&logs->files[index].error, &(int){0}, error);
}

static void open_files(struct jr_logs *logs)
{
    for (int index = 0; index < logs->count; index++) {
        char path[PATH_MAX + 32];
        snprintf(path, sizeof path, "%s/rank%d.log", logs->dir, logs->first_rank + index);
        logs->in_call_since = jr_clock();
        logs->files[index].fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        if (logs->files[index].fd < 0)
            jr_logs_note_error(logs, index, errno);
    }
}

/* Waits for work. False once there will be none. */
static bool take_queue(struct jr_logs *logs)
{
    logs->in_call_since = 0;
    pthread_mutex_lock(&logs->lock);
    while (logs->queue.length == 0 && !logs->is_ending)
        pthread_cond_wait(&logs->has_work, &logs->lock);
    struct jr_buffer emptied = {logs->taken.data, 0, logs->taken.capacity};
    logs->taken = logs->queue;
    logs->queue = emptied;
    pthread_mutex_unlock(&logs->lock);
    return logs->taken.length > 0;
}

static void write_taken(struct jr_logs *logs)
{
    struct piece piece;
    for (size_t at = 0; at < logs->taken.length; at += sizeof piece + piece.length) {
        memcpy(&piece, logs->taken.data + at, sizeof piece);
        int fd = logs->files[piece.index].fd;
        logs->in_call_since = jr_clock();
        if (fd >= 0 && piece.length == 0)
            futimens(fd, NULL);
        if (fd >= 0 && !jr_write_all(fd, logs->taken.data + at + sizeof piece, piece.length))
            jr_logs_note_error(logs, (int)piece.index, errno);
    }
    if (atomic_fetch_sub(&logs->waiting_bytes, logs->taken.length) > MOST_WAITING_BYTES)
        kill(getpid(), JR_SIGNAL_NEWS);
}

static void *keep_logs(void *context)
{
    struct jr_logs *logs = context;
    open_files(logs);
    while (take_queue(logs))
        write_taken(logs);
    for (int index = 0; index < logs->count; index++) {
        logs->in_call_since = jr_clock();
        /* NFS reports a full disk only now. */
        if (logs->files[index].fd >= 0 && close(logs->files[index].fd) != 0)
            jr_logs_note_error(logs, index, errno);
    }
    logs->in_call_since = 0;
    logs->is_closed = true;
    kill(getpid(), JR_SIGNAL_NEWS);
    return NULL;
}

struct jr_logs *jr_logs_open(const char *dir, int first_rank, int count)
{
    struct jr_logs *logs = calloc(1, sizeof *logs + (size_t)count * sizeof *logs->files);
    if (logs == NULL)
        return NULL;
    pthread_mutex_init(&logs->lock, NULL);
    pthread_cond_init(&logs->has_work, NULL);
    snprintf(logs->dir, sizeof logs->dir, "%s", dir);
    logs->first_rank = first_rank;
    logs->count = count;
    logs->in_call_since = jr_clock();
    if (jr_thread_start(&logs->thread, keep_logs, logs))
        return logs;
    int cause = errno;
    free(logs);
    errno = cause;
    return NULL;
}

static void enqueue(struct jr_logs *logs, int index, const char *text, size_t length)
{
    struct piece piece = {(size_t)index, length};
    pthread_mutex_lock(&logs->lock);
    if (jr_buffer_reserve(&logs->queue, sizeof piece + length)) {
        jr_buffer_append(&logs->queue, &piece, sizeof piece);
        jr_buffer_append(&logs->queue, text, length);
        logs->waiting_bytes += sizeof piece + length;
    } else {
        jr_logs_note_error(logs, index, ENOMEM);
    }
    pthread_mutex_unlock(&logs->lock);
    pthread_cond_signal(&logs->has_work);
}

void jr_logs_write(struct jr_logs *logs, int index, const char *text, size_t length)
{
    if (length > 0)
        enqueue(logs, index, text, length);
}

void jr_logs_touch(struct jr_logs *logs)
{
    enqueue(logs, 0, "", 0);
}

int jr_logs_error(const struct jr_logs *logs, int index)
{
    return logs->files[index].error;
}

bool jr_logs_are_full(const struct jr_logs *logs)
{
    return logs->waiting_bytes > MOST_WAITING_BYTES;
}

bool jr_logs_are_busy(const struct jr_logs *logs)
{
    return logs->waiting_bytes > 0 || logs->in_call_since != 0;
}

double jr_logs_disk_wait(const struct jr_logs *logs)
{
    double since = logs->in_call_since;
    return since != 0 ? jr_clock() - since : 0;
}

void jr_logs_end(struct jr_logs *logs)
{
    pthread_mutex_lock(&logs->lock);
    logs->is_ending = true;
    pthread_mutex_unlock(&logs->lock);
    pthread_cond_signal(&logs->has_work);
}

bool jr_logs_are_closed(const struct jr_logs *logs)
{
    return logs->is_closed;
}

void jr_logs_free(struct jr_logs *logs)
{
    if (!logs->is_closed) {
        pthread_detach(logs->thread.id);
        return;
    }
    pthread_join(logs->thread.id, NULL);
    jr_buffer_free(&logs->queue);
    jr_buffer_free(&logs->taken);
    free(logs);
}

#include "supervisor/heartbeat.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "os/clock.h"
#include "os/signals.h"

struct heartbeat {
    atomic_bool is_stopped; /* then its thread frees it */
    atomic_bool was_late;
    double seconds;
    char path[PATH_MAX];
};

static struct heartbeat *current;

/* Unlike jr_clock, it goes on while the machine is suspended. */
static double seconds_since_boot(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void *beat(void *argument)
{
    struct heartbeat *self = argument;
    for (double last = seconds_since_boot(); !self->is_stopped; jr_nap(self->seconds)) {
        if (utimensat(AT_FDCWD, self->path, NULL, 0) != 0)
            continue;
        double now = seconds_since_boot();
        if (now - last > 1.5 * self->seconds)
            self->was_late = true;
        last = now;
    }
    free(self);
    return NULL;
}

bool jr_heartbeat_start(const char *path, double seconds)
{
    jr_heartbeat_stop();
    struct heartbeat *self = calloc(1, sizeof *self);
    if (self == NULL)
        return false;
    self->seconds = seconds;
    snprintf(self->path, sizeof self->path, "%s", path);
    pthread_t thread;
    sigset_t before = jr_signals_hold();
    int error = pthread_create(&thread, NULL, beat, self);
    jr_signals_release(&before);
    if (error != 0) {
        free(self);
        errno = error;
        return false;
    }
    pthread_detach(thread);
    current = self;
    return true;
}

void jr_heartbeat_stop(void)
{
    if (current != NULL)
        current->is_stopped = true;
    current = NULL;
}

bool jr_heartbeat_was_late(void)
{
    return current != NULL && atomic_exchange(&current->was_late, false);
}

#include "supervisor/heartbeat.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

#include "os/futex.h"
#include "os/thread.h"

static struct {
    bool is_running;
    pthread_t thread;
    _Atomic uint32_t must_stop; /* a futex */
    atomic_bool was_late;
    double seconds;
    char path[PATH_MAX];
} heartbeat;

/* Unlike jr_clock, it goes on while the machine is suspended. */
static double seconds_since_boot(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static void *beat(void *unused)
{
    double last = seconds_since_boot();
    while (heartbeat.must_stop == 0) {
        if (utimensat(AT_FDCWD, heartbeat.path, NULL, 0) == 0) {
            double now = seconds_since_boot();
            if (now - last > 1.5 * heartbeat.seconds)
                heartbeat.was_late = true;
            last = now;
        }
        jr_futex_wait(&heartbeat.must_stop, 0, heartbeat.seconds);
    }
    return unused;
}

bool jr_heartbeat_start(const char *path, double seconds)
{
    if (heartbeat.is_running)
        return true;
    heartbeat.must_stop = 0;
    heartbeat.was_late = true;
    heartbeat.seconds = seconds;
    snprintf(heartbeat.path, sizeof heartbeat.path, "%s", path);
    heartbeat.is_running = jr_thread_start(&heartbeat.thread, beat, NULL);
    return heartbeat.is_running;
}

void jr_heartbeat_stop(void)
{
    if (!heartbeat.is_running)
        return;
    heartbeat.must_stop = 1;
    jr_futex_wake(&heartbeat.must_stop);
    pthread_join(heartbeat.thread, NULL);
    heartbeat.is_running = false;
}

bool jr_heartbeat_was_late(void)
{
    return atomic_exchange(&heartbeat.was_late, false);
}

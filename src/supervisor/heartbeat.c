#include "supervisor/heartbeat.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>

#include "base/buffer.h"
#include "os/futex.h"
#include "os/thread.h"

static struct {
    bool is_running;
    struct jr_thread thread;
    _Atomic uint32_t must_stop; /* a futex */
    atomic_bool was_late;
    double seconds;
    struct jr_buffer paths;
} heartbeat;

/* Unlike jr_clock, it goes on while the machine is suspended. */
static double seconds_since_boot(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static bool touch_all(void)
{
    bool has_touched_all = true;
    const char *end = heartbeat.paths.data + heartbeat.paths.length;
    for (const char *path = heartbeat.paths.data; path < end; path += strlen(path) + 1)
        has_touched_all &= utimensat(AT_FDCWD, path, NULL, 0) == 0;
    return has_touched_all;
}

static void *beat(void *unused)
{
    double last = seconds_since_boot();
    /* At least once, since a sweep's next fork may come at any moment. */
    do {
        if (touch_all()) {
            double now = seconds_since_boot();
            if (now - last > 1.5 * heartbeat.seconds)
                heartbeat.was_late = true;
            last = now;
        }
        jr_futex_wait(&heartbeat.must_stop, 0, heartbeat.seconds);
    } while (heartbeat.must_stop == 0);
    return unused;
}

bool jr_heartbeat_start(const char *paths, size_t length, double seconds)
{
    if (heartbeat.is_running)
        return true;
    heartbeat.must_stop = 0;
    heartbeat.was_late = true;
    heartbeat.seconds = seconds;
    heartbeat.paths.length = 0;
    heartbeat.is_running = jr_buffer_append(&heartbeat.paths, paths, length + 1) &&
                           jr_thread_start(&heartbeat.thread, beat, NULL);
    return heartbeat.is_running;
}

void jr_heartbeat_stop(void)
{
    if (!heartbeat.is_running)
        return;
    heartbeat.must_stop = 1;
    jr_futex_wake(&heartbeat.must_stop);
    pthread_join(heartbeat.thread.id, NULL);
    heartbeat.is_running = false;
}

bool jr_heartbeat_was_late(void)
{
    return atomic_exchange(&heartbeat.was_late, false);
}

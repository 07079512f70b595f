/* NCCL and the driver may block for ever, and can't be interrupted. This thread only reports and
 * exits: aborting a communicator that is in a call is not safe. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cuda/gpu.h"
#include "os/clock.h"
#include "rank/self.h"

#define TICK_SECONDS 0.25
#define TIMED_OUT 124

static _Atomic(const char *) current_call;
static _Atomic unsigned long calls;

void jr_watchdog_enter(const char *call)
{
    atomic_store_explicit(&calls, atomic_load_explicit(&calls, memory_order_relaxed) + 1,
                          memory_order_relaxed);
    atomic_store_explicit(&current_call, call, memory_order_relaxed);
}

void jr_watchdog_leave(void)
{
    atomic_store_explicit(&current_call, NULL, memory_order_relaxed);
}

static void *watch(void *unused)
{
    (void)unused;
    unsigned long seen = 0;
    const char *call = NULL;
    /* Counted in ticks, so that time spent suspended is nobody's fault. */
    for (long ticks = 0; call == NULL || (double)ticks * TICK_SECONDS < jr_self.timeout;) {
        jr_nap(TICK_SECONDS);
        call = current_call;
        ticks = call != NULL && calls == seen && !jr_control_stops_clocks(jr_self.control)
                    ? ticks + 1
                    : 0;
        seen = calls;
    }
    char text[256];
    snprintf(text, sizeof text,
             "%s has not returned after %g s; run with NCCL_DEBUG=INFO to see where NCCL waits, or "
             "raise launch.collective_timeout",
             call, jr_self.timeout);
    jr_self_report_failure(text, TIMED_OUT);
    _exit(TIMED_OUT);
}

bool jr_watchdog_start(struct jr_error *err)
{
    pthread_t thread;
    int problem = pthread_create(&thread, NULL, watch, NULL);
    return (problem == 0 && pthread_detach(thread) == 0) ||
           jr_fail(err, "cannot start a thread: %s; raise `ulimit -u`", strerror(problem));
}

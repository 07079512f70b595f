#include "os/thread.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/numbers.h"
#include "os/futex.h"
#include "os/signals.h"

/* The default, 8 MiB, would count against `ulimit -v`. */
#define STACK_BYTES (256 * JR_KIB)

static _Atomic uint32_t threads_starting; /* a futex */

/* A sanitizer locks its allocator to set a thread up, and a fork would inherit the lock. */
static void wait_for_starting_threads(void)
{
    for (uint32_t count = threads_starting; count != 0; count = threads_starting)
        jr_futex_wait(&threads_starting, count, 1.0);
}

static void make_forks_wait(void)
{
    pthread_atfork(wait_for_starting_threads, NULL, NULL);
}

static void *enter(void *argument)
{
    const struct jr_thread *thread = argument;
    threads_starting--;
    jr_futex_wake(&threads_starting);
    return thread->run(thread->context);
}

bool jr_thread_start(struct jr_thread *thread, void *(*run)(void *), void *context)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_forks_wait);
    *thread = (struct jr_thread){.run = run, .context = context};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t before = jr_signals_hold();
    threads_starting++;
    int error = pthread_create(&thread->id, &attributes, enter, thread);
    if (error != 0)
        threads_starting--;
    jr_signals_release(&before);
    pthread_attr_destroy(&attributes);
    errno = error;
    return error == 0;
}

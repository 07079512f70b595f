#include "os/thread.h"

#include <errno.h>

#include "base/numbers.h"
#include "os/signals.h"

/* The default, 8 MiB, would count against `ulimit -v`. */
#define STACK_BYTES (256 * JR_KIB)

bool jr_thread_start(pthread_t *thread, void *(*run)(void *), void *context)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t before = jr_signals_hold();
    int error = pthread_create(thread, &attributes, run, context);
    jr_signals_release(&before);
    pthread_attr_destroy(&attributes);
    errno = error;
    return error == 0;
}

/* Preloaded into Open MPI's daemon. Its main thread loses the processor each time that it has
 * handed work to its PMIx server's thread, as it now and then does on a busy machine. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool is_daemon;

__attribute__((constructor)) static void start(void)
{
    is_daemon = strcmp(program_invocation_short_name, "orted") == 0;
    if (is_daemon)
        unsetenv("LD_PRELOAD");
}

void event_active(void *event, int result, short calls)
{
    void (*real)(void *, int, short) =
        (void (*)(void *, int, short))dlsym(RTLD_NEXT, "event_active");
    real(event, result, calls);
    Dl_info caller;
    if (is_daemon && gettid() == getpid() && dladdr(__builtin_return_address(0), &caller) != 0 &&
        strstr(caller.dli_fname, "libpmix") != NULL)
        usleep(50000);
}

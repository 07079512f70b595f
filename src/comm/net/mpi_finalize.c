/* Guards against MPI_Finalize, which can't be interrupted, and deadlocks in some libraries. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "comm/net/exchange.h"
#include "os/clock.h"
#include "os/thread.h"
#include "rank/self.h"

#define TICK_SECONDS 0.1
/* MPICH's MPI_MAX_LIBRARY_VERSION_STRING, which is the largest. */
#define MOST_VERSION_BYTES 8192

static double limit;
static _Atomic bool has_finished;

/* Before 4.2, MPICH on UCX closes its connections and then blocks in a barrier of the launcher,
 * though a later rank needs its answer to close one. The loaded library gives the version, and
 * not mpi.h, since one module serves every library with MPICH's ABI. */
bool jr_mpi_finalize_deadlocks(void)
{
    int (*describe)(char *, int *) =
        (int (*)(char *, int *))dlsym(RTLD_DEFAULT, "MPI_Get_library_version");
    char text[MOST_VERSION_BYTES] = "";
    char version[16];
    return describe != NULL && describe(text, &(int){0}) == 0 &&
           sscanf(text, "MPICH Version: %15s", version) == 1 && strverscmp(version, "4.2") < 0 &&
           strstr(text, "ch4:ucx") != NULL;
}

static void *watch(void *unused)
{
    (void)unused;
    /* Until every rank has ended, MPI rightly waits. */
    for (int rank = 0; rank < jr_self.control->world_size; rank++) {
        while (!jr_control_peer(jr_self.control, rank)->ended)
            jr_nap(TICK_SECONDS);
    }
    /* Counted in ticks, so that time spent suspended is nobody's fault. */
    for (long ticks = 0; (double)ticks * TICK_SECONDS <= limit; ticks++)
        jr_nap(TICK_SECONDS);
    if (has_finished)
        return NULL;
    dprintf(STDERR_FILENO,
            "jobrun: warning: MPI_Finalize has not returned %g s after the last hook "
            "(launch.grace); the rank ends without it. --backend builtin avoids this wait\n",
            limit);
    _exit(0);
}

void jr_mpi_finish_within(double seconds)
{
    static struct jr_thread thread;
    limit = seconds;
    fflush(NULL);
    /* Without a thread there is no limit, and MPI still finishes as a rule. */
    if (jr_thread_start(&thread, watch, NULL))
        pthread_detach(thread.id);
    jr_mpi_finish();
    has_finished = true;
}

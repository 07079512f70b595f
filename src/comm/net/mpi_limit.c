/* A limit on MPI_Finalize, which can't be interrupted, and deadlocks in MPICH 4.0 over UCX's TCP.
 */
#include <stdio.h>
#include <unistd.h>

#include "comm/net/exchange.h"
#include "os/clock.h"
#include "os/thread.h"
#include "rank/self.h"

#define TICK_SECONDS 0.1

static double limit;
static _Atomic bool has_finished;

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

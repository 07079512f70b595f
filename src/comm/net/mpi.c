/* The MPI transport. */
#include <dlfcn.h>
#include <math.h>

#include "comm/net/exchange.h"
#include "mpi/module.h"
#include "os/clock.h"
#include "os/signals.h"
#include "rank/self.h"
#include "rank/wait.h"

static const struct jr_mpi_module *mpi;

/* The envelope and each window are messages of their own, so the two sides' sizes are checked
 * before MPI sees them. */
static long advance(struct jr_transfer *transfer, const struct jr_piece pieces[2],
                    struct jr_error *err)
{
    struct jr_piece piece = pieces[pieces[0].length == 0];
    const char *problem = mpi->advance(&transfer->request, transfer->is_send, piece.start,
                                       (int)piece.length, transfer->peer, transfer->lane);
    if (problem == NULL)
        return transfer->request == NULL ? (long)piece.length : 0;
    jr_error_set(err, "MPI failed between ranks %d and %d: %s", jr_self.rank, transfer->peer,
                 problem);
    return -1;
}

/* MPI has nothing to sleep on, and moves data only while it is asked. */
static void nap(const struct jr_transfer *transfers, int count, double seconds)
{
    (void)transfers, (void)count;
    jr_nap(fmin(seconds, jr_wait_nap_seconds()));
}

bool jr_mpi_start(const char *module, struct jr_error *err)
{
    static const struct jr_transport transport = {advance, nap};
    /* Global, for the plug-ins that MPI loads. */
    void *library = dlopen(module, RTLD_NOW | RTLD_GLOBAL);
    const struct jr_mpi_module *found = library != NULL ? dlsym(library, JR_MPI_SYMBOL) : NULL;
    if (found == NULL)
        return jr_fail(err, "cannot load the MPI module: %s; use --backend builtin", dlerror());
    int rank = 0;
    int size = 0;
    sigset_t before = jr_signals_hold();
    const char *problem = found->start(&rank, &size);
    jr_signals_release(&before);
    if (problem != NULL)
        return jr_fail(err, "cannot start MPI: %s; use --backend builtin", problem);
    if (rank != jr_self.rank || size != jr_self.board->world_size) {
        return jr_fail(
            err,
            "MPI says that this is rank %d of %d, and the launcher rank %d of %d; start the "
            "job with the launcher of the MPI in %s, or use --backend builtin",
            rank, size, jr_self.rank, jr_self.board->world_size, module);
    }
    mpi = found;
    jr_transport = &transport;
    return true;
}

void jr_mpi_finish(void)
{
    if (mpi != NULL)
        mpi->finish();
    mpi = NULL;
}

#include "comm/rounds.h"

#include <stdlib.h>
#include <string.h>

#include "comm/comm.h"
#include "rank/self.h"

/* All ranks have completed a call in the second round. Those that were not cut short have left the
 * first one in disorder too, by giving up that call there. */
static bool all_have_moved;

bool jr_round_spares(const struct jr_call *call)
{
    return call->collective >= JR_SEND && jr_self.cell->closing;
}

bool jr_round_break(struct jr_comm *comm, const struct jr_call *call)
{
    if (!jr_round_spares(call))
        comm->is_broken[jr_self.round] = true;
    return false;
}

static struct jr_ranks members_of(const struct jr_comm *comm)
{
    return (struct jr_ranks){comm->world_ranks, comm->size};
}

bool jr_round_is_second(const struct jr_comm *comm, const struct jr_call *call)
{
    return jr_self.cell->closing && call->collective < JR_SEND &&
           (all_have_moved || jr_control_peer(jr_self.control, jr_self.rank)->was_cut_short ||
            jr_control_any_cut_short(jr_self.control, members_of(comm)));
}

static bool run_first(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                      struct jr_span in, struct jr_error *err)
{
    /* Between domains, a reduction in place changes its tensor before it hears from the others. */
    bool is_in_place = call->collective == JR_ALLREDUCE || call->collective == JR_REDUCE;
    size_t bytes = is_in_place ? jr_call_host_bytes(call) : 0;
    void *original = NULL;
    if (bytes > 0) {
        original = malloc(bytes);
        if (original == NULL)
            return jr_fail(err, "out of memory");
        memcpy(original, in.data, bytes);
    }
    jr_self.partners = members_of(comm);
    bool done = jr_comm_run_in_round(comm, call, out, in, err);
    jr_self.partners = (struct jr_ranks){0};
    if (!done && original != NULL)
        memcpy(in.data, original, bytes);
    free(original);
    return done;
}

bool jr_round_run(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                  struct jr_span in, struct jr_error *err)
{
    bool is_on_gpu = call->purpose == JR_FOR_DEVICE;
    if (is_on_gpu || !jr_round_is_second(comm, call)) {
        bool was_let_down = jr_self.was_let_down;
        jr_self.round = JR_FIRST_ROUND;
        if (run_first(comm, call, out, in, err))
            return true;
        if (!jr_round_is_second(comm, call))
            return false;
        jr_self.was_let_down = was_let_down;
        if (is_on_gpu)
            return false;
    }
    jr_self.round = JR_SECOND_ROUND;
    if (!jr_comm_run_in_round(comm, call, out, in, err))
        return false;
    if (comm->size == jr_self.control->world_size)
        all_have_moved = true;
    return true;
}

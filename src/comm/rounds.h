/* Collectives in on_error and teardown. A rank that was cut short may have left any call half done,
 * or not have come to it. So its calls, and those that others make with it, start afresh in a
 * second round, for which the back ends have separate steps, queues and connections. All other
 * calls go on in the first round, where one in teardown may meet one in a peer's run hook.
 *
 * send and recv have no rounds: a pair's one queue keeps what was sent, and shows what was
 * abandoned. */
#pragma once

#include "comm/backend.h"

/* A closing rank's send or recv depends on its pair alone, and not on the communicator's state. */
bool jr_round_spares(const struct jr_call *call);

/* For a call that was abandoned. Returns false. */
bool jr_round_break(struct jr_comm *comm, const struct jr_call *call);

/* Whether this rank knows by now that the call belongs in the second round. */
bool jr_round_is_second(const struct jr_comm *comm, const struct jr_call *call);

/* Runs a closing rank's call. One that waits in the first round for a rank that is then cut short
 * is made again in the second. That is safe, since no rank can have completed it. A call on GPU
 * tensors fails instead. */
bool jr_round_run(struct jr_comm *comm, const struct jr_call *call, struct jr_span out,
                  struct jr_span in, struct jr_error *err);

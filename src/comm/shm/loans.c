/* A large message lends its owner's memory to the peers. An owner that abandons its call recalls
 * the loan first. Each side writes its own word and then reads the other's, in one order for all:
 * so a peer sees the recall and stays away, or the owner sees the peer and waits for it. */
#include "comm/shm/shm.h"
#include "memory/arena.h"
#include "rank/self.h"
#include "rank/wait.h"

void jr_shm_begin_borrowing(const struct jr_comm *comm)
{
    atomic_store(&jr_self.cell->borrows_in, jr_shm_id(comm));
}

void jr_shm_end_borrowing(void)
{
    atomic_store_explicit(&jr_self.cell->borrows_in, 0, memory_order_release);
}

char *jr_shm_borrow(const struct jr_shm_loan *loan, size_t bytes, int owner, struct jr_error *err)
{
    if (!atomic_load(&loan->is_recalled))
        return jr_arena_reach(&jr_own_arena, loan->offset, bytes, err);
    jr_fail_abandoned_by(owner, err);
    return NULL;
}

static bool nobody_borrows(void *context)
{
    const struct jr_comm *comm = context;
    for (int member = 0; member < comm->size; member++) {
        int rank = comm->world_ranks[member];
        if (jr_control_cell(jr_self.control, rank)->borrows_in == jr_shm_id(comm) &&
            !jr_control_peer(jr_self.control, rank)->ended)
            return false;
    }
    return true;
}

void jr_shm_recall(struct jr_comm *comm, struct jr_shm_loan *loan, const struct jr_error *reason)
{
    atomic_store(&loan->is_recalled, true);
    jr_wait_for_release(nobody_borrows, comm, reason);
}

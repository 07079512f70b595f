#include "comm/shm/mismatch.h"

static const struct jr_call *call_of(const struct jr_comm *comm, int member, uint64_t number)
{
    return &jr_shm_of(comm)->area->posts[jr_shm_slot(comm, member, number)].call;
}

static struct jr_shm_note *note_of(const struct jr_comm *comm, int member, uint64_t number)
{
    return &jr_shm_of(comm)->notes[jr_shm_slot(comm, member, number)];
}

static bool is_untold_mismatch(const struct jr_comm *comm, uint64_t number, uint64_t now)
{
    const struct jr_call *first = call_of(comm, 0, number);
    bool differ = false;
    for (int member = 1; member < comm->size; member++)
        differ |= memcmp(call_of(comm, member, number), first, sizeof *first) != 0;
    for (int member = 0; differ && member < comm->size; member++) {
        uint64_t told_at = note_of(comm, member, number)->told_at;
        if (told_at >= number && told_at < now)
            return false;
    }
    return differ;
}

static void describe(const struct jr_comm *comm, uint64_t number, bool is_earlier,
                     struct jr_error *err)
{
    static struct jr_call calls[JR_MAX_LOCAL_RANKS];
    for (int member = 0; member < comm->size; member++) {
        const struct jr_shm_note *note = note_of(comm, member, number);
        calls[member] = *call_of(comm, member, number);
        jr_control_cell(jr_self.control, comm->world_ranks[member])->left_call_at =
            note->number == number ? note->place : (struct jr_place){0};
    }
    jr_calls_disagree(calls, comm->world_ranks, comm->size, err);
    const struct jr_shm_note *own = note_of(comm, comm->rank, number);
    if (is_earlier && own->number == number) {
        jr_error_append(err, "\n  rank %d made that call earlier, at %s:%d", jr_self.rank,
                        own->place.file, own->place.line);
    }
}

bool jr_shm_check_window(const struct jr_comm *comm, uint64_t now, struct jr_error *err)
{
    bool agree = true;
    for (uint64_t number = now - (now - 1) % jr_shm_window(comm); number <= now; number++) {
        if (!is_untold_mismatch(comm, number, now))
            continue;
        if (agree)
            describe(comm, number, number < now, err);
        agree = false;
        note_of(comm, comm->rank, number)->told_at = now;
    }
    return agree;
}

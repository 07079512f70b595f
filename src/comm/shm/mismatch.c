#include "comm/shm/mismatch.h"

static const struct jr_shm_post *post_of(const struct jr_comm *comm, int member, uint64_t number)
{
    return &jr_shm_of(comm)->area->posts[jr_shm_slot(comm, member, number)];
}

static const struct jr_call *call_of(const struct jr_comm *comm, int member, uint64_t number)
{
    return &post_of(comm, member, number)->call;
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

static bool does_another_wait_for_all(const struct jr_comm *comm, uint64_t number)
{
    for (int member = 0; member < comm->size; member++) {
        const struct jr_shm_post *post = post_of(comm, member, number);
        if (member == comm->rank)
            continue;
        if (note_of(comm, member, number)->number != number ||
            (jr_shm_is_from_root(&post->call) &&
             !jr_shm_posts_agree(post, post_of(comm, post->call.root, number))))
            return true;
    }
    return false;
}

void jr_shm_forget_places(void)
{
    for (int i = 0; i < jr_self.control->size; i++)
        jr_self.control->cells[i].mismatch_at.line = 0;
}

static void describe(const struct jr_comm *comm, uint64_t number, bool is_earlier,
                     struct jr_error *err)
{
    static struct jr_call calls[JR_MAX_LOCAL_RANKS];
    jr_shm_forget_places();
    for (int member = 0; member < comm->size; member++) {
        const struct jr_shm_note *note = note_of(comm, member, number);
        calls[member] = *call_of(comm, member, number);
        jr_control_cell(jr_self.control, comm->world_ranks[member])->mismatch_at =
            note->number == number ? note->place : (struct jr_place){0};
    }
    jr_calls_disagree(calls, comm->world_ranks, comm->size, err);
    const struct jr_shm_note *own = note_of(comm, comm->rank, number);
    if (is_earlier && own->number == number) {
        jr_error_append(err, "\n  rank %d made that call earlier, at %s:%d", jr_self.rank,
                        own->place.file, own->place.line);
    }
}

bool jr_shm_check_window(const struct jr_comm *comm, uint64_t now, bool has_returned,
                         struct jr_error *err)
{
    if (has_returned && does_another_wait_for_all(comm, now))
        return true;
    bool agree = true;
    for (uint64_t number = jr_shm_window_start(comm, now); number <= now; number++) {
        if (!is_untold_mismatch(comm, number, now))
            continue;
        if (agree)
            describe(comm, number, number < now || has_returned, err);
        agree = false;
        note_of(comm, comm->rank, number)->told_at = now;
    }
    return agree;
}

#include "rank/control.h"

#include "os/futex.h"

static size_t control_bytes(int size, int world_size)
{
    return sizeof(struct jr_control) + (size_t)world_size * sizeof(struct jr_peer) +
           (size_t)size * (sizeof(struct jr_rank_cell) + sizeof(struct jr_rank_texts));
}

struct jr_control *jr_control_create(struct jr_arena *arena, int size, int world_size,
                                     struct jr_error *err)
{
    uint64_t offset;
    struct jr_control *control =
        jr_arena_claim(arena, control_bytes(size, world_size), &offset, err);
    if (control != NULL) {
        control->size = size;
        control->world_size = world_size;
        control->first_failed = JR_NO_RANK;
    }
    return control;
}

struct jr_control *jr_control_find(struct jr_arena *arena, struct jr_error *err)
{
    const struct jr_control *head = jr_arena_reach(arena, JR_ARENA_UNIT, sizeof *head, err);
    return head == NULL ? NULL
                        : jr_arena_reach(arena, JR_ARENA_UNIT,
                                         control_bytes(head->size, head->world_size), err);
}

struct jr_rank_texts *jr_control_texts(struct jr_control *control, int rank)
{
    return (struct jr_rank_texts *)jr_control_peer(control, control->world_size) +
           jr_control_peer(control, rank)->cell;
}

bool jr_control_any_cut_short(struct jr_control *control, struct jr_ranks ranks)
{
    for (int i = 0; i < ranks.count; i++) {
        if (jr_control_peer(control, ranks.numbers[i])->was_cut_short)
            return true;
    }
    return false;
}

bool jr_control_is_orderly(struct jr_control *control)
{
    for (int rank = 0; rank < control->world_size; rank++) {
        if (jr_control_peer(control, rank)->was_cut_short)
            return false;
    }
    return control->first_failed == JR_NO_RANK && !control->has_failed;
}

void jr_control_mark_ended(struct jr_control *control, int rank)
{
    /* Counted first, since the count is only a reason to look. */
    struct jr_peer *peer = jr_control_peer(control, rank);
    if (!peer->ended)
        control->ended_count++;
    peer->ended = true;
}

void jr_control_blame(struct jr_control *control, int rank)
{
    int nobody = JR_NO_RANK;
    atomic_compare_exchange_strong(&control->first_failed, &nobody, rank);
}

void jr_control_request_stop(struct jr_control *control, int signal)
{
    int none = 0;
    atomic_compare_exchange_strong(&control->stop_signal, &none, signal);
}

void jr_control_wake(struct jr_control *control, int rank)
{
    _Atomic uint32_t *asleep = &jr_control_cell(control, rank)->asleep;
    if (atomic_load(asleep) == 1 && atomic_exchange(asleep, 0) == 1)
        jr_futex_wake(asleep);
}

void jr_control_wake_all(struct jr_control *control)
{
    for (int cell = 0; cell < control->size && atomic_load(&control->sleepers) > 0; cell++)
        jr_control_wake(control, control->cells[cell].rank);
}

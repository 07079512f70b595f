#include "rank/board.h"

#include "memory/arena.h"
#include "os/futex.h"

static size_t board_bytes(int size, int world_size)
{
    return sizeof(struct jr_board) + (size_t)world_size * sizeof(struct jr_peer) +
           (size_t)size * (sizeof(struct jr_rank_cell) + sizeof(struct jr_rank_texts));
}

struct jr_board *jr_board_create(int size, int world_size, struct jr_error *err)
{
    uint64_t offset;
    struct jr_board *board = jr_arena_claim(board_bytes(size, world_size), &offset, err);
    if (board != NULL) {
        board->size = size;
        board->world_size = world_size;
        board->first_failed = JR_NO_RANK;
    }
    return board;
}

struct jr_board *jr_board_find(struct jr_error *err)
{
    const struct jr_board *head = jr_arena_reach(JR_ARENA_UNIT, sizeof *head, err);
    return head == NULL
               ? NULL
               : jr_arena_reach(JR_ARENA_UNIT, board_bytes(head->size, head->world_size), err);
}

struct jr_rank_texts *jr_board_texts(struct jr_board *board, int rank)
{
    return (struct jr_rank_texts *)jr_board_peer(board, board->world_size) +
           jr_board_peer(board, rank)->cell;
}

bool jr_board_any_cut_short(struct jr_board *board, struct jr_ranks ranks)
{
    for (int i = 0; i < ranks.count; i++) {
        if (jr_board_peer(board, ranks.numbers[i])->was_cut_short)
            return true;
    }
    return false;
}

bool jr_board_is_orderly(struct jr_board *board)
{
    for (int rank = 0; rank < board->world_size; rank++) {
        if (jr_board_peer(board, rank)->was_cut_short)
            return false;
    }
    return board->first_failed == JR_NO_RANK && !board->has_failed;
}

void jr_board_blame(struct jr_board *board, int rank)
{
    int nobody = JR_NO_RANK;
    atomic_compare_exchange_strong(&board->first_failed, &nobody, rank);
}

void jr_board_request_stop(struct jr_board *board, int signal)
{
    int none = 0;
    atomic_compare_exchange_strong(&board->stop_signal, &none, signal);
}

void jr_board_wake(struct jr_board *board, int rank)
{
    _Atomic uint32_t *asleep = &jr_board_cell(board, rank)->asleep;
    if (atomic_load(asleep) == 1 && atomic_exchange(asleep, 0) == 1)
        jr_futex_wake(asleep);
}

void jr_board_wake_all(struct jr_board *board)
{
    for (int cell = 0; cell < board->size && atomic_load(&board->sleepers) > 0; cell++)
        jr_board_wake(board, board->cells[cell].rank);
}

#include "rank/board.h"

#include "memory/arena.h"
#include "os/futex.h"

struct jr_board *jr_board_create(int size, struct jr_error *err)
{
    size_t per_rank = sizeof(struct jr_rank_cell) + sizeof(struct jr_rank_report);
    uint64_t offset;
    struct jr_board *board = jr_arena_claim(sizeof *board + (size_t)size * per_rank, &offset, err);
    if (board != NULL) {
        board->size = size;
        board->supervisor = getpid();
        board->first_failed = JR_NO_RANK;
    }
    return board;
}

struct jr_rank_report *jr_board_report(struct jr_board *board, int rank)
{
    return (struct jr_rank_report *)&board->cells[board->size] + rank;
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
    _Atomic uint32_t *asleep = &board->cells[rank].asleep;
    if (atomic_load(asleep) == 1 && atomic_exchange(asleep, 0) == 1)
        jr_futex_wake(asleep);
}

void jr_board_wake_all(struct jr_board *board)
{
    for (int rank = 0; rank < board->size && atomic_load(&board->sleepers) > 0; rank++) {
        jr_board_wake(board, rank);
    }
}

#include "memory/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"

#define FIRST_VIEW_BYTES (16 * JR_MIB)

struct header {
    _Atomic uint64_t end;
};

struct jr_arena jr_own_arena = {.fd = -1};

static bool add_view(struct jr_arena *arena, size_t needed, struct jr_error *err)
{
    size_t bytes = jr_max(FIRST_VIEW_BYTES, jr_round_up(needed + needed / 2, JR_ARENA_UNIT));
    char *base =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, arena->fd, 0);
    if (base == MAP_FAILED) {
        return jr_fail(err, "cannot map %zu MiB of shared memory: %s; check `ulimit -v`",
                       bytes / JR_MIB, strerror(errno));
    }
    /* A core dump would otherwise fill in every hole. */
    madvise(base, bytes, MADV_DONTDUMP);
    arena->views[arena->view_count++] = (struct jr_arena_view){base, bytes};
    return true;
}

/* Unlike ftruncate, this can't shrink the file when two ranks race. */
static bool extend_to(const struct jr_arena *arena, uint64_t end, struct jr_error *err)
{
    while (fallocate(arena->fd, 0, (off_t)end - 1, 1) != 0) {
        if (errno != EINTR) {
            return jr_fail(err, "cannot grow shared memory to %zu KiB: %s%s", (size_t)end / JR_KIB,
                           strerror(errno), errno == EFBIG ? "; raise `ulimit -f`" : "");
        }
    }
    return true;
}

bool jr_arena_create(struct jr_arena *arena, struct jr_error *err)
{
    int fd = memfd_create("jobrun", MFD_CLOEXEC);
    if (fd < 0)
        return jr_fail(err, "cannot create shared memory: %s", strerror(errno));
    if (!jr_arena_adopt(arena, fd, err))
        return false;
    if (!extend_to(arena, sizeof(struct header), err)) {
        jr_arena_destroy(arena);
        return false;
    }
    atomic_store(&((struct header *)arena->views[0].base)->end, JR_ARENA_UNIT);
    return true;
}

bool jr_arena_adopt(struct jr_arena *arena, int fd, struct jr_error *err)
{
    arena->fd = fd;
    arena->view_count = 0;
    if (add_view(arena, 0, err))
        return true;
    jr_arena_destroy(arena);
    return false;
}

void jr_arena_destroy(struct jr_arena *arena)
{
    for (size_t i = 0; i < arena->view_count; i++)
        munmap(arena->views[i].base, arena->views[i].bytes);
    arena->view_count = 0;
    close(arena->fd);
    arena->fd = -1;
}

void *jr_arena_reach(struct jr_arena *arena, uint64_t offset, size_t bytes, struct jr_error *err)
{
    if (offset + bytes > arena->views[arena->view_count - 1].bytes &&
        !add_view(arena, offset + bytes, err))
        return NULL;
    return arena->views[arena->view_count - 1].base + offset;
}

void *jr_arena_claim(struct jr_arena *arena, size_t bytes, uint64_t *offset, struct jr_error *err)
{
    bytes = jr_round_up(bytes, JR_ARENA_UNIT);
    *offset = atomic_fetch_add(&((struct header *)arena->views[0].base)->end, bytes);
    return extend_to(arena, *offset + bytes, err) ? jr_arena_reach(arena, *offset, bytes, err)
                                                  : NULL;
}

void jr_arena_discard(const struct jr_arena *arena, uint64_t offset, size_t bytes)
{
    fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes);
}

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

struct view {
    char *base;
    size_t bytes;
};

/* Each view maps the file from its start and is larger than the last. Old ones stay, which keeps
 * every address valid. */
static struct view views[128];
static size_t view_count;
static int fd = -1;

static bool add_view(size_t needed, struct jr_error *err)
{
    size_t bytes = jr_max(FIRST_VIEW_BYTES, jr_round_up(needed + needed / 2, JR_ARENA_UNIT));
    char *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (base == MAP_FAILED) {
        return jr_fail(err, "cannot map %zu MiB of shared memory: %s; check `ulimit -v`",
                       bytes / JR_MIB, strerror(errno));
    }
    /* A core dump would otherwise fill in every hole. */
    madvise(base, bytes, MADV_DONTDUMP);
    views[view_count++] = (struct view){base, bytes};
    return true;
}

/* Unlike ftruncate, this can't shrink the file when two ranks race. */
static bool extend_to(uint64_t end, struct jr_error *err)
{
    while (fallocate(fd, 0, (off_t)end - 1, 1) != 0) {
        if (errno != EINTR) {
            return jr_fail(err, "cannot grow shared memory to %zu KiB: %s%s", (size_t)end / JR_KIB,
                           strerror(errno), errno == EFBIG ? "; raise `ulimit -f`" : "");
        }
    }
    return true;
}

bool jr_arena_create(struct jr_error *err)
{
    fd = memfd_create("jobrun", MFD_CLOEXEC);
    if (fd < 0)
        return jr_fail(err, "cannot create shared memory: %s", strerror(errno));
    if (!extend_to(sizeof(struct header), err) || !add_view(0, err)) {
        jr_arena_destroy();
        return false;
    }
    atomic_store(&((struct header *)views[0].base)->end, JR_ARENA_UNIT);
    return true;
}

int jr_arena_descriptor(void)
{
    return fd;
}

bool jr_arena_adopt(int descriptor, struct jr_error *err)
{
    fd = descriptor;
    return add_view(0, err);
}

void jr_arena_destroy(void)
{
    for (; view_count > 0; view_count--)
        munmap(views[view_count - 1].base, views[view_count - 1].bytes);
    close(fd);
    fd = -1;
}

void *jr_arena_reach(uint64_t offset, size_t bytes, struct jr_error *err)
{
    if (offset + bytes > views[view_count - 1].bytes && !add_view(offset + bytes, err))
        return NULL;
    return views[view_count - 1].base + offset;
}

void *jr_arena_claim(size_t bytes, uint64_t *offset, struct jr_error *err)
{
    bytes = jr_round_up(bytes, JR_ARENA_UNIT);
    *offset = atomic_fetch_add(&((struct header *)views[0].base)->end, bytes);
    return extend_to(*offset + bytes, err) ? jr_arena_reach(*offset, bytes, err) : NULL;
}

void jr_arena_discard(uint64_t offset, size_t bytes)
{
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)bytes);
}

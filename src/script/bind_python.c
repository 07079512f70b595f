/* jobrun.internal.c.python: a rank's Python, and the files in memory that any Python reads. */
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/io.h"
#include "os/signals.h"
#include "rank/python.h"
#include "rank/self.h"
#include "script/bindings.h"

__asm__(".pushsection .rodata\n"
        "jr_python_archive: .incbin \"" JR_PYTHON_ARCHIVE "\"\n"
        "jr_python_archive_end: .balign 4\n"
        "jr_python_archive_bytes: .long jr_python_archive_end - jr_python_archive\n"
        ".popsection");
extern const char jr_python_archive[] __attribute__((visibility("hidden")));
extern const uint32_t jr_python_archive_bytes __attribute__((visibility("hidden")));

static struct jr_rank_cell *cell_of_rank(lua_State *L)
{
    if (jr_self.cell == NULL)
        jr_raise(L, &(struct jr_error){"this works only on a rank"});
    return jr_self.cell;
}

static int python_memory_file(lua_State *L)
{
    size_t length;
    const char *content = luaL_checklstring(L, 1, &length);
    int fd = memfd_create("jobrun-python", MFD_CLOEXEC);
    if (fd >= 0 && jr_write_all(fd, content, length)) {
        lua_pushinteger(L, fd);
        return 1;
    }
    int results = luaL_fileresult(L, 0, NULL);
    if (fd >= 0)
        close(fd);
    return results;
}

static int python_archive(lua_State *L)
{
    lua_pushlstring(L, jr_python_archive, jr_python_archive_bytes);
    return 1;
}

static int python_open(lua_State *L)
{
    cell_of_rank(L);
    int fd = jr_python_open();
    lua_pushinteger(L, fd);
    return fd >= 0 ? 1 : luaL_fileresult(L, 0, NULL);
}

static int python_spawn(lua_State *L)
{
    size_t count = (size_t)lua_gettop(L);
    const char **words = lua_newuserdatauv(L, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i < count; i++)
        words[i] = jr_check_c_string(L, (int)i + 1);
    words[count] = NULL;
    errno = jr_python_spawn(words);
    return luaL_fileresult(L, errno == 0, NULL);
}

static int python_await_fork(lua_State *L)
{
    jr_signals_unblock_all();
    lua_pushinteger(L, jr_self.lifeline);
    return 1;
}

static int python_take_fork(lua_State *L)
{
    cell_of_rank(L);
    jr_python_take_fork((pid_t)luaL_checkinteger(L, 1), lua_toboolean(L, 2));
    return 0;
}

static int python_announce(lua_State *L)
{
    struct jr_rank_cell *cell = cell_of_rank(L);
    cell->python_stack_fd = (int)luaL_checkinteger(L, 2);
    cell->python = (int)luaL_checkinteger(L, 1);
    return 0;
}

static int python_send(lua_State *L)
{
    size_t length;
    const char *bytes = luaL_checklstring(L, 1, &length);
    /* The two share their output, which must stay in order. */
    fflush(stdout);
    jr_python_send(bytes, length);
    return 0;
}

static int python_receive(lua_State *L)
{
    cell_of_rank(L);
    size_t length;
    const char *frame = jr_python_receive(&length);
    if (frame != NULL) {
        lua_pushlstring(L, frame, length);
        return 1;
    }
    const struct jr_python_exit *exit = jr_python_exit();
    if (exit == NULL)
        return 0;
    lua_pushnil(L);
    lua_newtable(L);
    jr_set_integer(L, "peak_kib", exit->peak_kib);
    if (WIFSIGNALED(exit->wait_status)) {
        int number = WTERMSIG(exit->wait_status);
        jr_set_integer(L, "signal", number);
        jr_set_integer(L, "code", 128 + number);
        if (jr_signal_name(number) != NULL)
            jr_set_string(L, "signal_name", jr_signal_name(number));
    } else {
        jr_set_integer(L, "code", WEXITSTATUS(exit->wait_status));
    }
    return 2;
}

/* To the main thread, which is the one that Python runs handlers in. */
static int python_signal(lua_State *L)
{
    pid_t pid = (pid_t)luaL_checkinteger(L, 1);
    syscall(SYS_tgkill, pid, pid, (int)luaL_checkinteger(L, 2));
    return 0;
}

static int python_kill(lua_State *L)
{
    (void)L;
    jr_python_kill();
    return 0;
}

static int python_report_end(lua_State *L)
{
    struct jr_rank_cell *cell = cell_of_rank(L);
    const char *text = luaL_checkstring(L, 1);
    int code = (int)luaL_checkinteger(L, 2);
    if (cell->exit_code == 0) {
        cell->python_signal = (int)luaL_optinteger(L, 3, 0);
        cell->failed_with_python = true;
    }
    jr_self_report_failure(text, code);
    return 0;
}

int jr_open_python(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"memory_file", python_memory_file},
        {"archive", python_archive},
        {"open", python_open},
        {"spawn", python_spawn},
        {"await_fork", python_await_fork},
        {"take_fork", python_take_fork},
        {"announce", python_announce},
        {"send", python_send},
        {"receive", python_receive},
        {"signal", python_signal},
        {"kill", python_kill},
        {"report_end", python_report_end},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    jr_set_integer(L, "INTERRUPT", JR_SIGNAL_INTERRUPT);
    jr_set_integer(L, "STACK", JR_SIGNAL_STACK);
    jr_set_integer(L, "PROBE", SIGURG);
    return 1;
}

/* jobrun.native.supervisor: the front process, groups of ranks, and the console. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/signals.h"
#include "script/bindings.h"
#include "supervisor/console.h"
#include "supervisor/group.h"
#include "supervisor/guard.h"

static void set_integer(lua_State *L, const char *name, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, name);
}

static void set_boolean(lua_State *L, const char *name, bool value)
{
    lua_pushboolean(L, value);
    lua_setfield(L, -2, name);
}

static void set_string(lua_State *L, const char *name, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, name);
}

static void push_exit(lua_State *L, int wait_status)
{
    lua_newtable(L);
    if (WIFSIGNALED(wait_status))
        set_integer(L, "signal", WTERMSIG(wait_status));
    set_integer(L, "code",
                WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

static int push_signal_if_any(lua_State *L, int number)
{
    lua_pushinteger(L, number);
    return number != 0;
}

static int supervisor_split(lua_State *L)
{
    struct jr_guard_result result;
    struct jr_error err;
    if (!jr_guard_split(&result, &err))
        return jr_return_failure(L, &err);
    if (result.in_supervisor)
        return 0;
    push_exit(L, result.wait_status);
    set_string(L, "note", result.note);
    return 1;
}

static int supervisor_note(lua_State *L)
{
    jr_guard_note(jr_check_c_string(L, 1));
    return 0;
}

static int supervisor_take_over(lua_State *L)
{
    (void)L;
    fflush(NULL);
    jr_guard_defer_signals();
    jr_console_open();
    return 0;
}

static int supervisor_await_stop(lua_State *L)
{
    return push_signal_if_any(L, jr_guard_await_stop(luaL_checknumber(L, 1)));
}

static int supervisor_say(lua_State *L)
{
    size_t length;
    const char *text = luaL_checklstring(L, 1, &length);
    jr_console_open();
    jr_console_say(JR_STDERR, text, length);
    jr_console_pump();
    return 0;
}

static int supervisor_drain(lua_State *L)
{
    return push_signal_if_any(L, jr_console_drain(luaL_checknumber(L, 1)));
}

static int supervisor_signal_name(lua_State *L)
{
    lua_pushstring(L, jr_signal_name((int)luaL_checkinteger(L, 1)));
    return 1;
}

static void enter_rank(int rank, void *context)
{
    lua_State *L = context;
    lua_pushvalue(L, 2);
    lua_pushinteger(L, rank);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK) {
        fprintf(stderr, "jobrun: internal error: %s\n", lua_tostring(L, -1));
        exit(1);
    }
    exit((int)lua_tointeger(L, -1));
}

static void push_outcome(lua_State *L, const struct jr_group_outcome *outcome, int size)
{
    lua_newtable(L);
    if (outcome->first_failed != JR_NO_RANK)
        set_integer(L, "first_failed", outcome->first_failed);
    if (outcome->stop_signal != 0)
        set_integer(L, "stop_signal", outcome->stop_signal);
    set_boolean(L, "stalled", outcome->stalled);
    set_boolean(L, "grace_ran_out", outcome->grace_ran_out);
    set_boolean(L, "left_processes", outcome->left_processes);
    lua_createtable(L, size, 0);
    for (int rank = 0; rank < size; rank++) {
        const struct jr_rank_outcome *one = &outcome->ranks[rank];
        push_exit(L, one->wait_status);
        set_integer(L, "rank", rank);
        set_integer(L, "pid", one->pid);
        set_integer(L, "peak_kib", one->peak_kib);
        set_boolean(L, "was_killed", one->was_killed);
        if (one->log_error != 0)
            set_string(L, "log_error", strerror(one->log_error));
        if (one->reported_code != 0)
            set_integer(L, "reported_code", one->reported_code);
        set_string(L, "report", one->report);
        lua_seti(L, -2, rank + 1);
    }
    lua_setfield(L, -2, "ranks");
}

static int supervisor_run(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    lua_Integer size = jr_integer_field(L, 1, "size");
    luaL_argcheck(L, size >= 1 && size <= JR_MAX_LOCAL_RANKS, 1, "size is out of range");
    lua_getfield(L, 1, "log_dir");
    lua_getfield(L, 1, "stop_signal");
    struct jr_group_plan plan = {
        .size = (int)size,
        .log_dir = lua_tostring(L, -2),
        .show_every_rank = jr_boolean_field(L, 1, "show_every_rank"),
        .runs_programs = jr_boolean_field(L, 1, "runs_programs"),
        .stdin_rank = (int)jr_integer_field(L, 1, "stdin_rank"),
        .stop_signal = lua_isstring(L, -1) ? jr_signal_number(lua_tostring(L, -1)) : 0,
        .grace = jr_number_field(L, 1, "grace"),
        .stall_timeout = jr_number_field(L, 1, "stall_timeout"),
        .enter = enter_rank,
        .context = L,
    };
    size_t bytes = (size_t)size * sizeof(struct jr_rank_outcome);
    struct jr_group_outcome outcome = {.ranks = memset(lua_newuserdatauv(L, bytes, 0), 0, bytes)};
    struct jr_error err;
    bool ran = jr_group_run(&plan, &outcome, &err);
    if (ran)
        push_outcome(L, &outcome, plan.size);
    for (int rank = 0; rank < size; rank++)
        free(outcome.ranks[rank].report);
    return ran ? 1 : jr_return_failure(L, &err);
}

int jr_open_supervisor(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"split", supervisor_split},
        {"note", supervisor_note},
        {"take_over", supervisor_take_over},
        {"await_stop", supervisor_await_stop},
        {"say", supervisor_say},
        {"drain", supervisor_drain},
        {"signal_name", supervisor_signal_name},
        {"run", supervisor_run},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    set_integer(L, "max_ranks", JR_MAX_LOCAL_RANKS);
    return 1;
}

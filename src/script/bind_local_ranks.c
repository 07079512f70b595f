/* jobrun.internal.c.local_ranks: the processes of one attempt's ranks on this node. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descendants.h"
#include "os/signals.h"
#include "script/bindings.h"
#include "script/control_handle.h"
#include "supervisor/local_ranks.h"

struct handle {
    const struct jr_handle_type *type;
    struct jr_local_ranks *local; /* NULL once closed */
};

static const struct jr_handle_type handle_type = {"jobrun.local_ranks", sizeof(struct handle)};

static struct jr_local_ranks *check_local(lua_State *L)
{
    const struct handle *handle = jr_check_handle(L, 1, &handle_type);
    if (handle->local == NULL)
        jr_bad_argument(L, 1, "the ranks are closed");
    return handle->local;
}

static struct jr_local_rank *check_rank(lua_State *L)
{
    struct jr_local_ranks *local = check_local(L);
    lua_Integer index = luaL_checkinteger(L, 2) - local->ranks[0].rank;
    if (index < 0 || index >= local->count)
        jr_bad_argument(L, 2, "no such rank here");
    return &local->ranks[index];
}

static void enter_rank(int rank, void *context)
{
    lua_State *L = context;
    lua_pushvalue(L, 4);
    lua_pushinteger(L, rank);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK) {
        fprintf(stderr, "jobrun: internal error: %s\n", lua_tostring(L, -1));
        exit(1);
    }
    int status = (int)lua_tointeger(L, -1);
    if (status == 0)
        exit(0);
    /* After a failure, libraries' exit handlers may wait for peers that are gone. */
    fflush(NULL);
    _exit(status);
}

static void read_rank(lua_State *L, struct jr_local_rank *rank)
{
    int index = lua_gettop(L);
    rank->rank = (int)jr_integer_field(L, index, "rank");
    rank->reads_stdin = jr_boolean_field(L, index, "reads_stdin");
    rank->streams[JR_STDOUT].is_shown = jr_boolean_field(L, index, "shows_stdout");
    rank->streams[JR_STDERR].is_shown = jr_boolean_field(L, index, "shows_stderr");
    rank->streams[JR_STDOUT].is_labelled = jr_boolean_field(L, index, "labels_stdout");
    rank->streams[JR_STDERR].is_labelled = true;
    lua_getfield(L, index, "name");
    snprintf(rank->name, sizeof rank->name, "%s", luaL_optstring(L, -1, ""));
    lua_pop(L, 1);
    lua_getfield(L, index, "label");
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        struct jr_stream *stream = &rank->streams[channel];
        snprintf(stream->label, sizeof stream->label, "%s", luaL_optstring(L, -1, ""));
    }
    lua_pop(L, 1);
}

static int local_ranks_spawn(lua_State *L)
{
    struct jr_control_handle *shared = jr_check_control(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    luaL_argcheck(L, lua_rawlen(L, 2) > 0, 2, "no ranks");
    const char *log_dir = luaL_optstring(L, 3, NULL);
    luaL_checktype(L, 4, LUA_TFUNCTION);
    /* A rank's hooks run on the thread that forked it, and only the main one hears interrupts. */
    if (lua_pushthread(L) != 1)
        return luaL_error(L, "ranks can't be started from a coroutine");
    struct handle *handle = jr_push_handle(L, &handle_type);
    struct jr_local_ranks *local = jr_local_ranks_new((int)lua_rawlen(L, 2), shared->control);
    if (local == NULL)
        return luaL_error(L, "out of memory");
    handle->local = local;
    for (int i = 0; i < local->count; i++) {
        lua_rawgeti(L, 2, i + 1);
        read_rank(L, &local->ranks[i]);
        lua_pop(L, 1);
    }
    struct jr_error err;
    bool started = jr_local_ranks_spawn(local, &shared->arena, log_dir, enter_rank, L, &err);
    lua_pushstring(L, started ? NULL : err.text);
    return 2;
}

static int local_ranks_id(lua_State *L)
{
    lua_pushinteger(L, check_local(L)->id);
    return 1;
}

static int local_ranks_pid(lua_State *L)
{
    lua_pushinteger(L, check_rank(L)->pid);
    return 1;
}

/* A rank's pid can't pass to another process until it is reaped, so no stranger is hit. */
static int local_ranks_signal(lua_State *L)
{
    const struct jr_local_rank *rank = check_rank(L);
    int number = (int)luaL_checkinteger(L, 3);
    if (rank->is_alive && lua_toboolean(L, 4)) {
        jr_signal_tree(rank->pid, number);
    } else if (rank->is_alive) {
        kill(rank->pid, number);
    }
    return 0;
}

static int local_ranks_hide_stderr(lua_State *L)
{
    check_rank(L)->streams[JR_STDERR].is_shown = false;
    return 0;
}

static int local_ranks_ask_stack(lua_State *L)
{
    const struct jr_local_rank *rank = check_rank(L);
    int is_stopped = lua_toboolean(L, 3);
    if (rank->is_alive) {
        sigqueue(rank->pid, JR_SIGNAL_STACK, (union sigval){.sival_int = is_stopped});
        if (is_stopped)
            kill(rank->pid, SIGCONT);
    }
    return 0;
}

static int local_ranks_stderr_tail(lua_State *L)
{
    const struct jr_buffer *tail = &check_rank(L)->streams[JR_STDERR].tail;
    lua_pushlstring(L, tail->length > 0 ? tail->data : "", tail->length);
    return 1;
}

static int local_ranks_silence(lua_State *L)
{
    const struct jr_local_ranks *local = check_local(L);
    bool counts = local->control != NULL && !local->control->is_at_prompt;
    lua_pushnumber(L, counts ? jr_clock() - local->last_output : 0);
    return 1;
}

static int local_ranks_disk_wait(lua_State *L)
{
    const struct jr_logs *logs = check_local(L)->logs;
    lua_pushnumber(L, logs != NULL ? jr_logs_disk_wait(logs) : 0);
    lua_pushboolean(L, logs != NULL && jr_logs_are_full(logs));
    return 2;
}

static int local_ranks_touch_log(lua_State *L)
{
    struct jr_logs *logs = check_local(L)->logs;
    if (logs != NULL)
        jr_logs_touch(logs);
    return 0;
}

/* From now on they may be reaped unseen, so they are signalled no more. */
static int local_ranks_disown(lua_State *L)
{
    struct jr_local_ranks *local = check_local(L);
    for (int i = 0; i < local->count; i++)
        local->ranks[i].is_alive = false;
    return 0;
}

static int local_ranks_end_output(lua_State *L)
{
    jr_local_ranks_end_output(check_local(L));
    return 0;
}

static int local_ranks_logs_are_closed(lua_State *L)
{
    const struct jr_logs *logs = check_local(L)->logs;
    lua_pushboolean(L, logs == NULL || jr_logs_are_closed(logs));
    return 1;
}

static int local_ranks_log_errors(lua_State *L)
{
    const struct jr_local_ranks *local = check_local(L);
    lua_newtable(L);
    for (int i = 0; local->logs != NULL && i < local->count; i++) {
        int error = jr_logs_error(local->logs, i);
        if (error != 0) {
            lua_pushstring(L, strerror(error));
            lua_seti(L, -2, local->ranks[i].rank);
        }
    }
    return 1;
}

static int local_ranks_close(lua_State *L)
{
    struct handle *handle = jr_check_handle(L, 1, &handle_type);
    if (handle->local != NULL)
        jr_local_ranks_free(handle->local);
    handle->local = NULL;
    return 0;
}

int jr_open_local_ranks(lua_State *L)
{
    static const luaL_Reg methods[] = {
        {"id", local_ranks_id},
        {"pid", local_ranks_pid},
        {"signal", local_ranks_signal},
        {"ask_stack", local_ranks_ask_stack},
        {"hide_stderr", local_ranks_hide_stderr},
        {"stderr_tail", local_ranks_stderr_tail},
        {"silence", local_ranks_silence},
        {"disk_wait", local_ranks_disk_wait},
        {"touch_log", local_ranks_touch_log},
        {"disown", local_ranks_disown},
        {"end_output", local_ranks_end_output},
        {"logs_are_closed", local_ranks_logs_are_closed},
        {"log_errors", local_ranks_log_errors},
        {"close", local_ranks_close},
        {NULL, NULL},
    };
    luaL_newlib(L, ((const luaL_Reg[]){{"spawn", local_ranks_spawn}, {NULL, NULL}}));
    jr_define_handle(L, &handle_type, methods);
    return 1;
}

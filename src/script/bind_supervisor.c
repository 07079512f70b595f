/* jobrun.internal.c.supervisor: the front process, the console, the ranks' processes, and events.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/descendants.h"
#include "os/signals.h"
#include "script/bindings.h"
#include "supervisor/events.h"
#include "supervisor/group.h"
#include "supervisor/guard.h"
#include "supervisor/heartbeat.h"

static void set_exit(lua_State *L, int wait_status)
{
    if (WIFSIGNALED(wait_status))
        jr_set_integer(L, "signal", WTERMSIG(wait_status));
    jr_set_integer(L, "code",
                   WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status)
                                            : WEXITSTATUS(wait_status));
}

static int supervisor_split(lua_State *L)
{
    struct jr_guard_result result;
    struct jr_error err;
    if (!jr_guard_split(&result, &err))
        return jr_return_failure(L, &err);
    if (result.in_supervisor)
        return 0;
    lua_newtable(L);
    set_exit(L, result.wait_status);
    jr_set_integer(L, "pid", result.supervisor);
    jr_set_string(L, "dir", result.notes[JR_NOTE_DIR]);
    return 1;
}

static int supervisor_note(lua_State *L)
{
    static const char *const topics[] = {"dir", "litter", "draft", NULL};
    jr_guard_note((enum jr_note)luaL_checkoption(L, 1, NULL, topics), jr_check_c_string(L, 2));
    return 0;
}

static int supervisor_heartbeat(lua_State *L)
{
    if (lua_isnoneornil(L, 1)) {
        jr_heartbeat_stop();
        return 0;
    }
    return luaL_fileresult(L, jr_heartbeat_start(jr_check_c_string(L, 1), luaL_checknumber(L, 2)),
                           NULL);
}

static int supervisor_heartbeat_was_late(lua_State *L)
{
    lua_pushboolean(L, jr_heartbeat_was_late());
    return 1;
}

static int supervisor_take_over(lua_State *L)
{
    (void)L;
    fflush(NULL);
    jr_guard_defer_signals();
    jr_console_open();
    return 0;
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
    int stop_signal = jr_console_drain(luaL_checknumber(L, 1));
    lua_pushinteger(L, stop_signal);
    return stop_signal != 0;
}

static int supervisor_signal_name(lua_State *L)
{
    lua_pushstring(L, jr_signal_name((int)luaL_checkinteger(L, 1)));
    return 1;
}

static void enter_rank(int rank, void *context)
{
    lua_State *L = context;
    lua_pushvalue(L, 3);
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

static void read_member(lua_State *L, struct jr_member *member)
{
    int index = lua_gettop(L);
    member->rank = (int)jr_integer_field(L, index, "rank");
    member->reads_stdin = jr_boolean_field(L, index, "reads_stdin");
    member->streams[JR_STDOUT].is_shown = jr_boolean_field(L, index, "shows_stdout");
    member->streams[JR_STDERR].is_shown = jr_boolean_field(L, index, "shows_stderr");
    member->streams[JR_STDOUT].is_labelled = jr_boolean_field(L, index, "labels_stdout");
    member->streams[JR_STDERR].is_labelled = true;
    lua_getfield(L, index, "label");
    for (int channel = 0; channel < JR_CHANNELS; channel++) {
        struct jr_stream *stream = &member->streams[channel];
        snprintf(stream->label, sizeof stream->label, "%s", luaL_optstring(L, -1, ""));
    }
    lua_pop(L, 1);
}

static int supervisor_spawn(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    const char *log_dir = luaL_optstring(L, 2, NULL);
    luaL_checktype(L, 3, LUA_TFUNCTION);
    if (jr_group.control == NULL || jr_group.members != NULL)
        return luaL_error(L, "a group needs a control of its own");
    jr_group.members = calloc(lua_rawlen(L, 1), sizeof *jr_group.members);
    if (jr_group.members == NULL)
        return luaL_error(L, "out of memory");
    jr_group.size = (int)lua_rawlen(L, 1);
    for (int i = 0; i < jr_group.size; i++) {
        lua_rawgeti(L, 1, i + 1);
        read_member(L, &jr_group.members[i]);
        lua_pop(L, 1);
    }
    struct jr_error err;
    bool started = jr_group_spawn(log_dir, enter_rank, L, &err);
    for (int i = 0; i < jr_group.size && jr_group.members[i].is_alive; i++) {
        lua_rawgeti(L, 1, i + 1);
        jr_set_integer(L, "pid", jr_group.members[i].pid);
        lua_pop(L, 1);
    }
    lua_pushstring(L, started ? NULL : err.text);
    return 1;
}

static struct jr_member *check_member(lua_State *L)
{
    lua_Integer index = jr_group.size > 0 ? luaL_checkinteger(L, 1) - jr_group.members[0].rank : -1;
    if (index < 0 || index >= jr_group.size)
        jr_bad_argument(L, 1, "no such rank here");
    return &jr_group.members[index];
}

/* A member's number can't pass to another process until it is reaped, so no stranger is hit. */
static int supervisor_signal(lua_State *L)
{
    const struct jr_member *member = check_member(L);
    int number = (int)luaL_checkinteger(L, 2);
    if (member->is_alive && lua_toboolean(L, 3)) {
        jr_signal_tree(member->pid, number);
    } else if (member->is_alive) {
        kill(member->pid, number);
    }
    return 0;
}

static int supervisor_hide_stderr(lua_State *L)
{
    check_member(L)->streams[JR_STDERR].is_shown = false;
    return 0;
}

static int supervisor_ask_stack(lua_State *L)
{
    const struct jr_member *member = check_member(L);
    int is_stopped = lua_toboolean(L, 2);
    if (member->is_alive) {
        sigqueue(member->pid, JR_SIGNAL_STACK, (union sigval){.sival_int = is_stopped});
        if (is_stopped)
            kill(member->pid, SIGCONT);
    }
    return 0;
}

static int supervisor_last_words(lua_State *L)
{
    const struct jr_buffer *tail = &check_member(L)->streams[JR_STDERR].tail;
    lua_pushlstring(L, tail->length > 0 ? tail->data : "", tail->length);
    return 1;
}

static int supervisor_silence(lua_State *L)
{
    bool counts = jr_group.control != NULL && !jr_group.control->paused;
    lua_pushnumber(L, counts ? jr_clock() - jr_group.last_output : 0);
    return 1;
}

static int supervisor_close(lua_State *L)
{
    lua_pushboolean(L, jr_group_close());
    lua_newtable(L);
    for (int i = 0; i < jr_group.size; i++) {
        if (jr_group.members[i].log.error != 0) {
            lua_pushstring(L, strerror(jr_group.members[i].log.error));
            lua_seti(L, -2, jr_group.members[i].rank);
        }
        jr_buffer_free(&jr_group.members[i].streams[JR_STDERR].tail);
    }
    free(jr_group.members);
    jr_group.members = NULL;
    jr_group.size = 0;
    return 2;
}

static void add_event(const struct jr_event *event, void *context)
{
    static const char *const kinds[] = {"signal", "exit", "news", "traceback", "ready"};
    lua_State *L = context;
    lua_newtable(L);
    jr_set_string(L, "kind", kinds[event->kind]);
    jr_set_integer(L, "number", event->number);
    if (event->kind == JR_EVENT_SIGNAL) {
        jr_set_boolean(L, "from_front", event->from_front);
        jr_set_boolean(L, "asks_to_stop",
                       event->number == SIGKILL || jr_signal_asks_to_stop(event->number));
    } else if (event->kind == JR_EVENT_EXIT) {
        set_exit(L, event->wait_status);
        jr_set_integer(L, "peak_kib", event->peak_kib);
    }
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static int supervisor_wait(lua_State *L)
{
    double seconds = luaL_checknumber(L, 1);
    lua_newtable(L);
    jr_events_wait(seconds, add_event, L);
    return 1;
}

static int supervisor_watch(lua_State *L)
{
    return luaL_fileresult(L, jr_events_watch((int)luaL_checkinteger(L, 1), lua_toboolean(L, 2)),
                           NULL);
}

static int supervisor_unwatch(lua_State *L)
{
    jr_events_unwatch((int)luaL_checkinteger(L, 1));
    return 0;
}

int jr_open_supervisor(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"split", supervisor_split},
        {"note", supervisor_note},
        {"heartbeat", supervisor_heartbeat},
        {"heartbeat_was_late", supervisor_heartbeat_was_late},
        {"take_over", supervisor_take_over},
        {"say", supervisor_say},
        {"drain", supervisor_drain},
        {"signal_name", supervisor_signal_name},
        {"spawn", supervisor_spawn},
        {"signal", supervisor_signal},
        {"ask_stack", supervisor_ask_stack},
        {"last_words", supervisor_last_words},
        {"silence", supervisor_silence},
        {"close", supervisor_close},
        {"wait", supervisor_wait},
        {"watch", supervisor_watch},
        {"unwatch", supervisor_unwatch},
        {"hide_stderr", supervisor_hide_stderr},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    jr_set_integer(L, "max_ranks", JR_MAX_LOCAL_RANKS);
    jr_set_integer(L, "max_world_size", JR_MAX_RANKS);
    lua_newtable(L);
    for (int number = 1; number < NSIG; number++) {
        if (jr_signal_name(number) != NULL)
            jr_set_integer(L, jr_signal_name(number), number);
    }
    jr_set_integer(L, "INTERRUPT", JR_SIGNAL_INTERRUPT);
    lua_setfield(L, -2, "signals");
    return 1;
}

/* jobrun.internal.c.control: a supervisor's view of the arena that it shares with its ranks. */
#include <string.h>
#include <unistd.h>

#include "os/clock.h"
#include "script/control_handle.h"

static const struct jr_handle_type handle_type = {"jobrun.control",
                                                  sizeof(struct jr_control_handle)};

struct jr_control_handle *jr_check_control(lua_State *L, int index)
{
    struct jr_control_handle *handle = jr_check_handle(L, index, &handle_type);
    if (handle->control == NULL)
        jr_bad_argument(L, index, "the control block is closed");
    return handle;
}

static struct jr_control *the_control(lua_State *L)
{
    return jr_check_control(L, 1)->control;
}

static int check_rank(lua_State *L)
{
    lua_Integer rank = luaL_checkinteger(L, 2);
    luaL_argcheck(L, rank >= 0 && rank < the_control(L)->world_size, 2, "no such rank");
    return (int)rank;
}

static void read_peer(lua_State *L, struct jr_control *control, int rank, int *cells)
{
    struct jr_peer *peer = jr_control_peer(control, rank);
    int index = lua_gettop(L);
    peer->domain = (int)jr_integer_field(L, index, "domain");
    lua_getfield(L, index, "port");
    lua_getfield(L, index, "address");
    peer->port = (uint16_t)lua_tointeger(L, -2);
    snprintf(peer->address, sizeof peer->address, "%s", luaL_optstring(L, -1, ""));
    if (peer->domain == control->domain) {
        luaL_argcheck(L, *cells < control->size, 2, "the domain has more ranks");
        peer->cell = (*cells)++;
        control->cells[peer->cell].rank = rank;
    }
}

static int control_create(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_Integer size = luaL_checkinteger(L, 2);
    lua_Integer domain = luaL_checkinteger(L, 3);
    size_t key_length;
    const char *key = luaL_optlstring(L, 4, "", &key_length);
    luaL_argcheck(L, lua_rawlen(L, 1) <= JR_MAX_RANKS, 1, "too many ranks");
    luaL_argcheck(L, size >= 1 && size <= JR_MAX_LOCAL_RANKS, 2, "out of range");
    lua_settop(L, 4);
    struct jr_control_handle *handle = jr_push_handle(L, &handle_type);
    struct jr_error err;
    if (!jr_arena_create(&handle->arena, &err))
        return jr_return_failure(L, &err);
    struct jr_control *control =
        jr_control_create(&handle->arena, (int)size, (int)lua_rawlen(L, 1), &err);
    if (control == NULL) {
        jr_arena_destroy(&handle->arena);
        return jr_return_failure(L, &err);
    }
    handle->control = control;
    control->domain = (int)domain;
    memcpy(control->key, key, jr_min(key_length, sizeof control->key));
    for (int rank = 0, cells = 0; rank < control->world_size; rank++) {
        lua_rawgeti(L, 1, rank + 1);
        read_peer(L, control, rank, &cells);
        lua_settop(L, 5);
    }
    return 1;
}

static int control_adopt(lua_State *L)
{
    int fd = (int)luaL_checkinteger(L, 1);
    struct jr_control_handle *handle = jr_push_handle(L, &handle_type);
    struct jr_error err;
    if (!jr_arena_adopt(&handle->arena, fd, &err))
        return jr_return_failure(L, &err);
    handle->control = jr_control_find(&handle->arena, &err);
    if (handle->control == NULL) {
        jr_arena_destroy(&handle->arena);
        return jr_return_failure(L, &err);
    }
    return 1;
}

static int control_descriptor(lua_State *L)
{
    lua_pushinteger(L, jr_check_control(L, 1)->arena.fd);
    return 1;
}

static int control_close(lua_State *L)
{
    struct jr_control_handle *handle = jr_check_handle(L, 1, &handle_type);
    /* The processes of another run may have inherited it, and would keep its pages. */
    if (handle->control != NULL && lua_toboolean(L, 2))
        jr_arena_discard(&handle->arena, 0, (size_t)lseek(handle->arena.fd, 0, SEEK_END));
    if (handle->control != NULL)
        jr_arena_destroy(&handle->arena);
    handle->control = NULL;
    return 0;
}

static int control_read(lua_State *L)
{
    const struct jr_control *control = the_control(L);
    lua_newtable(L);
    if (control->first_failed != JR_NO_RANK)
        jr_set_integer(L, "first_failed", control->first_failed);
    if (control->stop_signal != 0)
        jr_set_integer(L, "stop_signal", control->stop_signal);
    jr_set_boolean(L, "polls_for_stop", control->polls_for_stop);
    jr_set_boolean(L, "interrupted", control->interrupted);
    jr_set_integer(L, "overdue", control->overdue);
    jr_set_boolean(L, "is_at_prompt", control->is_at_prompt);
    return 1;
}

/* A rank may be writing it, or may have trampled on it. */
static void set_text(lua_State *L, const char *name, const char *text, size_t size)
{
    if (*text != '\0') {
        lua_pushlstring(L, text, strnlen(text, size));
        lua_setfield(L, -2, name);
    }
}

static void set_place(lua_State *L, const char *name, struct jr_place place)
{
    place.file[sizeof place.file - 1] = '\0';
    if (place.line > 0) {
        lua_pushfstring(L, "%s:%d", place.file, place.line);
        lua_setfield(L, -2, name);
    }
}

static void set_wait(lua_State *L, const struct jr_rank_cell *cell, double since)
{
    set_text(L, "waiting_in", cell->waiting_in, sizeof cell->waiting_in);
    jr_set_number(L, "waited", jr_clock() - since);
    lua_newtable(L);
    for (int i = 0; i < cell->awaited_count && i < JR_MOST_AWAITED; i++) {
        lua_pushinteger(L, cell->awaited[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "awaited");
}

static void set_fault(lua_State *L, const struct jr_rank_cell *cell)
{
    static const char *const names[JR_FAULTS] = {NULL, "mismatch", "deadlock", "peer_exited"};
    unsigned fault = cell->fault;
    if (fault < JR_FAULTS)
        jr_set_string(L, "fault", names[fault]);
    if (fault == JR_FAULT_PEER_EXITED)
        jr_set_integer(L, "exited_peer", cell->fault_rank);
}

static void set_python_fields(lua_State *L, const struct jr_rank_cell *cell)
{
    int pid = cell->python;
    if (pid != 0)
        jr_set_integer(L, "python", pid);
    if (cell->python_stack_fd != 0)
        jr_set_integer(L, "python_stack_fd", cell->python_stack_fd);
    if (cell->python_signal != 0)
        jr_set_integer(L, "python_signal", cell->python_signal);
    if (cell->lets_python_unwind)
        jr_set_boolean(L, "lets_python_unwind", true);
    if (cell->failed_with_python)
        jr_set_boolean(L, "failed_with_python", true);
}

static int control_rank(lua_State *L)
{
    int rank = check_rank(L);
    const struct jr_rank_cell *cell = jr_control_cell(the_control(L), rank);
    const struct jr_rank_texts *texts = jr_control_texts(the_control(L), rank);
    lua_newtable(L);
    jr_set_boolean(L, "closing", cell->closing);
    set_python_fields(L, cell);
    set_place(L, "mismatch_at", cell->mismatch_at);
    jr_set_boolean(L, "ended", jr_control_peer(the_control(L), rank)->ended);
    jr_set_boolean(L, "was_cut_short", jr_control_peer(the_control(L), rank)->was_cut_short);
    if (cell->exit_code != 0) {
        jr_set_integer(L, "reported_code", cell->exit_code);
        jr_set_number(L, "failed_at", cell->failed_at);
        set_fault(L, cell);
        if (texts->cause_bytes > 0)
            set_text(L, "report", texts->report, jr_min(texts->cause_bytes, sizeof texts->report));
        set_text(L, "closing_errors", texts->closing_errors, sizeof texts->closing_errors);
    }
    if (!lua_toboolean(L, 3))
        return 1;
    set_text(L, "stack", texts->stack, sizeof texts->stack);
    double since = cell->waiting_since;
    if (since != 0)
        set_wait(L, cell, since);
    struct jr_call call = cell->last_call;
    if (cell->calls > 0 && jr_call_is_sound(&call)) {
        char text[128];
        jr_call_describe(&call, text, sizeof text);
        jr_set_string(L, "last_call", text);
    }
    jr_set_integer(L, "calls", (lua_Integer)cell->calls);
    if (cell->step != 0)
        jr_set_integer(L, "step", cell->step);
    return 1;
}

static int control_awaited(lua_State *L)
{
    struct jr_control *control = the_control(L);
    lua_newtable(L);
    for (int rank = 0; rank < control->world_size; rank++) {
        uint64_t nanoseconds = jr_control_peer(control, rank)->awaited_nanoseconds;
        if (nanoseconds > 0) {
            lua_pushnumber(L, (double)nanoseconds * 1e-9);
            lua_rawseti(L, -2, rank);
        }
    }
    return 1;
}

static int control_blame(lua_State *L)
{
    jr_control_blame(the_control(L), check_rank(L));
    jr_control_wake_all(the_control(L));
    return 0;
}

static int control_mark_ended(lua_State *L)
{
    jr_control_mark_ended(the_control(L), check_rank(L));
    jr_control_wake_all(the_control(L));
    return 0;
}

static int control_mark_cut_short(lua_State *L)
{
    jr_control_peer(the_control(L), check_rank(L))->was_cut_short = true;
    jr_control_wake_all(the_control(L));
    return 0;
}

static int control_is_orderly(lua_State *L)
{
    lua_pushboolean(L, jr_control_is_orderly(the_control(L)));
    return 1;
}

static int control_mark_failed(lua_State *L)
{
    the_control(L)->has_failed = true;
    jr_control_wake_all(the_control(L));
    return 0;
}

static int control_request_stop(lua_State *L)
{
    jr_control_request_stop(the_control(L), (int)luaL_checkinteger(L, 2));
    return 0;
}

static int control_interrupt(lua_State *L)
{
    the_control(L)->interrupted = true;
    jr_control_wake_all(the_control(L));
    return 0;
}

static int control_pause(lua_State *L)
{
    the_control(L)->is_paused = lua_toboolean(L, 2);
    return 0;
}

int jr_open_control(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"create", control_create},
        {"adopt", control_adopt},
        {NULL, NULL},
    };
    static const luaL_Reg methods[] = {
        {"pause", control_pause},
        {"descriptor", control_descriptor},
        {"close", control_close},
        {"read", control_read},
        {"rank", control_rank},
        {"awaited", control_awaited},
        {"blame", control_blame},
        {"mark_ended", control_mark_ended},
        {"mark_cut_short", control_mark_cut_short},
        {"is_orderly", control_is_orderly},
        {"mark_failed", control_mark_failed},
        {"request_stop", control_request_stop},
        {"interrupt", control_interrupt},
        {NULL, NULL},
    };
    luaL_newlib(L, functions);
    jr_define_handle(L, &handle_type, methods);
    return 1;
}

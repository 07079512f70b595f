/* jobrun.internal.c.comm: communicators. Each is a table, so that `rank` and `size` are plain
 * fields and methods are found without a call; its first item is the handle. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "comm/net/exchange.h"
#include "comm/values.h"
#include "rank/self.h"
#include "script/spare_arguments.h"
#include "script/stack.h"
#include "script/tensor_handle.h"

#define METATABLE "jobrun.communicator"

struct comm_handle {
    const struct jr_handle_type *type;
    struct jr_comm *comm;
};

static const struct jr_handle_type comm_type = {"communicator", sizeof(struct comm_handle)};

/* Known by its address, which saves a small collective a fifth of its time. It is never freed. */
static const void *world_table;
static struct jr_comm *world_comm;

struct jr_comm *jr_check_comm(lua_State *L, int index)
{
    if (world_comm != NULL && lua_topointer(L, index) == world_table)
        return world_comm;
    const struct comm_handle *handle = NULL;
    if (lua_istable(L, index)) {
        lua_rawgeti(L, index, 1);
        handle = jr_test_handle(L, -1, &comm_type);
        lua_pop(L, 1);
    }
    if (handle == NULL || handle->comm == NULL)
        jr_wrong_handle(L, index, &comm_type);
    return handle->comm;
}

/* Wraps the handle on top of the stack. */
static int return_communicator(lua_State *L, const struct jr_comm *comm)
{
    lua_createtable(L, 1, 2);
    lua_insert(L, -2);
    lua_rawseti(L, -2, 1);
    lua_pushinteger(L, comm->rank);
    lua_setfield(L, -2, "rank");
    lua_pushinteger(L, comm->size);
    lua_setfield(L, -2, "size");
    luaL_setmetatable(L, METATABLE);
    return 1;
}

/* Or -1. */
static int find_op(const char *name)
{
    for (int op = 0; jr_combine_names[op] != NULL; op++) {
        if (strcmp(jr_combine_names[op], name) == 0)
            return op;
    }
    return -1;
}

static enum jr_combine_op check_op(lua_State *L, int index)
{
    if (lua_isnoneornil(L, index))
        return JR_SUM;
    const char *name = luaL_checkstring(L, index);
    int op = find_op(name);
    if (op < 0) {
        jr_bad_argument(L, index,
                        "unknown operation '%.50s'; there are sum, prod, min, max and avg", name);
    }
    return (enum jr_combine_op)op;
}

static bool is_communicator(lua_State *L, int index)
{
    lua_rawgeti(L, index, 1);
    bool is = jr_test_handle(L, -1, &comm_type) != NULL;
    lua_pop(L, 1);
    return is;
}

/* Options, a tensor, a communicator or an operation ask for something; an object such as ctx holds
 * no options. What follows a nil was meant for that place, so there only a default is harmless. */
static bool asks_for_something(lua_State *L, int index, bool follows_nil)
{
    switch (lua_type(L, index)) {
    case LUA_TNIL:
        return false;
    case LUA_TBOOLEAN:
        return follows_nil && lua_toboolean(L, index);
    case LUA_TNUMBER:
        return follows_nil && lua_tonumber(L, index) != 0;
    case LUA_TSTRING: {
        int op = find_op(lua_tostring(L, index));
        return follows_nil ? op != JR_SUM : op >= 0;
    }
    case LUA_TTABLE:
        if (lua_getmetatable(L, index)) {
            lua_pop(L, 1);
            return is_communicator(L, index);
        }
        return jr_has_keys(L, index);
    default:
        return true;
    }
}

/* Checks the arguments after index `last`. `level` is as for jr_is_written. */
static bool check_spare(lua_State *L, const char *name, int last, int level, struct jr_error *err)
{
    for (int index = last + 1; index <= lua_gettop(L); index++) {
        bool follows_nil = lua_isnil(L, last);
        if (!asks_for_something(L, index, follows_nil))
            continue;
        jr_error_set(err, "%s takes %d argument%s, and would ignore the %s that is number %d", name,
                     last - 1, last == 2 ? "" : "s", luaL_typename(L, index), index - 1);
        if (jr_is_written(L, index, true, err->text, level))
            return false;
    }
    return true;
}

static void refuse_spare(lua_State *L, enum jr_collective collective, int last)
{
    struct jr_error err;
    if (!check_spare(L, jr_collectives[collective].name, last, 1, &err))
        jr_raise(L, &err);
    /* A tag changes nothing as long as the peer receives in the order of sending. */
    if (collective >= JR_SEND && lua_isinteger(L, last + 1))
        jr_warn_of_spare(L, last + 1,
                         "send and recv take no tag; messages arrive in the order sent");
}

static int allreduce_number(lua_State *L, struct jr_comm *comm)
{
    if (lua_gettop(L) > 3)
        refuse_spare(L, JR_ALLREDUCE, 3);
    struct jr_lua_number number = {.is_integer = lua_isinteger(L, 2)};
    if (number.is_integer) {
        number.integer = lua_tointeger(L, 2);
    } else {
        number.real = lua_tonumber(L, 2);
    }
    struct jr_error err;
    if (!jr_comm_allreduce_number(comm, check_op(L, 3), &number, &err))
        jr_raise(L, &err);
    if (number.is_integer) {
        lua_pushinteger(L, number.integer);
    } else {
        lua_pushnumber(L, number.real);
    }
    return 1;
}

static const struct jr_tensor *optional_tensor(lua_State *L, int index)
{
    return lua_isnoneornil(L, index) ? NULL : jr_check_tensor(L, index);
}

/* Only a line of the user's that calls directly: for others, a report needs the whole stack. */
static const struct jr_place *find_caller(lua_State *L)
{
    static struct jr_place place;
    lua_Debug frame;
    _Static_assert(sizeof place.file == sizeof frame.short_src, "a place holds Lua's name");
    if (!lua_getstack(L, 1, &frame) || !lua_getinfo(L, "Sl", &frame) || !jr_is_users(&frame))
        return NULL;
    place.line = frame.currentline;
    memcpy(place.file, frame.short_src, sizeof place.file);
    return &place;
}

/* Every collective takes, of (out, tensor, operation, root), those that it has. It returns the
 * first. */
static int comm_collective(lua_State *L)
{
    struct jr_comm *comm = jr_check_comm(L, 1);
    struct jr_request request = {.collective =
                                     (enum jr_collective)lua_tointeger(L, lua_upvalueindex(1))};
    int given = lua_gettop(L);
    if (request.collective == JR_ALLREDUCE && lua_type(L, 2) == LUA_TNUMBER)
        return allreduce_number(L, comm);
    const struct jr_collective_kind *kind = &jr_collectives[request.collective];
    int next = 2;
    if (kind->in_has_all || kind->out_has_all) {
        request.out = optional_tensor(L, next++);
        request.in = optional_tensor(L, next++);
    } else if (request.collective != JR_BARRIER) {
        request.out = request.in = jr_check_tensor(L, next++);
    }
    if (kind->has_op && next <= given)
        request.op = check_op(L, next++);
    if (kind->has_root && next <= given)
        request.root = luaL_optinteger(L, next++, 0);
    if (request.collective >= JR_SEND)
        request.root = luaL_checkinteger(L, next++);
    if (next <= given)
        refuse_spare(L, request.collective, next - 1);
    struct jr_error err;
    comm->caller = kind->has_root && comm == world_comm ? find_caller(L) : NULL;
    bool done = jr_comm_run(comm, &request, &err);
    comm->caller = NULL;
    if (!done)
        jr_raise(L, &err);
    if (given > 2)
        lua_settop(L, 2);
    return request.collective != JR_BARRIER;
}

static int comm_sendrecv(lua_State *L)
{
    struct jr_comm *comm = jr_check_comm(L, 1);
    const struct jr_tensor *out = jr_check_tensor(L, 2);
    lua_Integer source = luaL_checkinteger(L, 3);
    const struct jr_tensor *in = jr_check_tensor(L, 4);
    lua_Integer destination = luaL_checkinteger(L, 5);
    struct jr_error err;
    if (lua_gettop(L) > 5 && !check_spare(L, "sendrecv", 5, 1, &err))
        jr_raise(L, &err);
    if (!jr_comm_sendrecv(comm, out, source, in, destination, &err))
        jr_raise(L, &err);
    lua_settop(L, 2);
    return 1;
}

static int comm_split(lua_State *L)
{
    struct jr_comm *comm = jr_check_comm(L, 1);
    lua_Integer color = luaL_optinteger(L, 2, -1);
    lua_Integer key = luaL_optinteger(L, 3, comm->rank);
    struct jr_error err;
    if (!check_spare(L, "split", 3, 1, &err))
        jr_raise(L, &err);
    struct comm_handle *child = jr_push_handle(L, &comm_type);
    if (!jr_comm_split(comm, color, key, &child->comm, &err))
        jr_raise(L, &err);
    if (child->comm != NULL)
        return return_communicator(L, child->comm);
    luaL_pushfail(L);
    return 1;
}

static int return_bytes(lua_State *L, bool done, struct jr_tensor *bytes,
                        const struct jr_error *err)
{
    if (!done)
        return jr_return_failure(L, err);
    lua_pushlstring(L, bytes->data, (size_t)bytes->count);
    jr_tensor_release(bytes);
    return 1;
}

static int comm_broadcast_bytes(lua_State *L)
{
    struct jr_comm *comm = jr_check_comm(L, 1);
    size_t length;
    const char *bytes = luaL_checklstring(L, 2, &length);
    lua_Integer root = luaL_optinteger(L, 3, 0);
    struct jr_error err;
    if (!check_spare(L, "broadcast_value", 3, 2, &err))
        return jr_return_failure(L, &err);
    struct jr_tensor *out = jr_push_tensor(L);
    return return_bytes(L, jr_comm_broadcast_bytes(comm, out, bytes, length, root, &err), out,
                        &err);
}

static int comm_allgather_bytes(lua_State *L)
{
    struct jr_comm *comm = jr_check_comm(L, 1);
    size_t length;
    const char *bytes = luaL_checklstring(L, 2, &length);
    struct jr_error err;
    if (!check_spare(L, "allgather_value", 2, 2, &err))
        return jr_return_failure(L, &err);
    struct jr_tensor *out = jr_push_tensor(L);
    return return_bytes(L, jr_comm_allgather_bytes(comm, out, bytes, length, &err), out, &err);
}

/* For os.exit in a hook. */
static void compare_calls_at_exit(void)
{
    struct jr_error err;
    if (!jr_comm_catch_up(false, &err)) {
        jr_self_report_failure(err.text, 1);
        fflush(NULL);
        _exit(1);
    }
}

static int comm_join_world(lua_State *L)
{
    static bool has_joined;
    if (jr_self.control == NULL || has_joined)
        return luaL_error(L, "only a rank can join, and only once; use ctx.comm");
    has_joined = true;
    struct comm_handle *world = jr_push_handle(L, &comm_type);
    struct jr_error err;
    if (lua_type(L, 1) == LUA_TNUMBER)
        jr_tcp_start((int)lua_tointeger(L, 1));
    if (lua_type(L, 1) != LUA_TSTRING || jr_mpi_start(lua_tostring(L, 1), &err))
        world->comm = jr_comm_join_world(&err);
    if (world->comm == NULL)
        return jr_return_failure(L, &err);
    return_communicator(L, world->comm);
    atexit(compare_calls_at_exit);
    world_comm = world->comm;
    world_table = lua_topointer(L, -1);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, world_table);
    return 1;
}

static int comm_catch_up(lua_State *L)
{
    struct jr_error err;
    if (jr_comm_catch_up(true, &err))
        return 0;
    const struct jr_place *place = &jr_self.awaited_call;
    lua_pushfstring(L, place->line > 0 ? "%s:%d: " : "", place->file, place->line);
    lua_pushstring(L, err.text);
    lua_concat(L, 2);
    return lua_error(L);
}

static int comm_compare_made_calls(lua_State *L)
{
    struct jr_error err;
    return jr_return_outcome(L, jr_comm_catch_up(false, &err), &err);
}

static int comm_leave_world(lua_State *L)
{
    struct jr_comm *world = jr_check_comm(L, 1);
    double grace = luaL_checknumber(L, 2);
    struct jr_error err;
    /* If the job fails now, there is nothing left here that deserves the grace time. */
    jr_self.cell->closing = false;
    return jr_return_outcome(L, jr_comm_leave_world(world, grace, &err), &err);
}

static int comm_leave_early(lua_State *L)
{
    jr_comm_leave_early(jr_check_comm(L, 1));
    return 0;
}

static int comm_collect(lua_State *L)
{
    struct comm_handle *handle = jr_check_handle(L, 1, &comm_type);
    if (handle->comm == world_comm) {
        compare_calls_at_exit();
        world_comm = NULL;
    }
    jr_comm_release(handle->comm);
    handle->comm = NULL;
    return 0;
}

static void push_methods(lua_State *L)
{
    lua_newtable(L);
    for (int collective = 0; collective < JR_COLLECTIVES; collective++) {
        lua_pushinteger(L, collective);
        lua_pushcclosure(L, comm_collective, 1);
        lua_setfield(L, -2, jr_collectives[collective].name);
    }
    lua_pushcfunction(L, comm_sendrecv);
    lua_setfield(L, -2, "sendrecv");
    lua_pushcfunction(L, comm_split);
    lua_setfield(L, -2, "split");
}

int jr_open_comm(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"join_world", comm_join_world},
        {"leave_world", comm_leave_world},
        {"leave_early", comm_leave_early},
        {"broadcast_bytes", comm_broadcast_bytes},
        {"allgather_bytes", comm_allgather_bytes},
        {"catch_up", comm_catch_up},
        {"compare_made_calls", comm_compare_made_calls},
        {NULL, NULL},
    };
    /* The byte collectives make tensors, which need their metatable. */
    luaL_requiref(L, "jobrun.tensor", jr_open_tensor, 0);
    luaL_newmetatable(L, comm_type.name);
    lua_pushcfunction(L, comm_collect);
    lua_setfield(L, -2, "__gc");

    luaL_newmetatable(L, METATABLE);
    luaL_newlib(L, functions);
    push_methods(L);
    lua_pushvalue(L, -1);
    lua_setfield(L, -4, "__index");
    lua_setfield(L, -2, "methods");
    return 1;
}

/* jobrun.internal.c.network: loads and runs networks that are built against jobrun.h. */
#include <dlfcn.h>

#include "native/api.h"
#include "script/bindings.h"

enum { PATH = 1, CONTEXT, VALUES, LOG };

/* Inside `train`, whose arguments are on its stack. */
static lua_State *running;

static const struct jobrun_network *open_network(lua_State *L, struct jr_error *err)
{
    void *library = dlopen(jr_check_c_string(L, PATH), RTLD_NOW | RTLD_LOCAL);
    const struct jobrun_network *network =
        library != NULL ? dlsym(library, "jobrun_network") : NULL;
    if (library == NULL) {
        jr_error_set(err, "%s", dlerror());
    } else if (network == NULL || network->train == NULL) {
        jr_error_set(err,
                     "it must define `const struct jobrun_network jobrun_network`, with a `train`");
    } else if (network->abi < 1 || network->abi > JOBRUN_ABI) {
        jr_error_set(err, "it was built for version %d of jobrun.h, and this jobrun has version %d",
                     network->abi, JOBRUN_ABI);
    } else {
        return network;
    }
    return NULL;
}

static int network_options(lua_State *L)
{
    struct jr_error err;
    const struct jobrun_network *network = open_network(L, &err);
    if (network == NULL)
        return jr_return_failure(L, &err);
    lua_pushstring(L, network->options != NULL ? network->options : "");
    return 1;
}

/* Leaves the value on the stack, which the table keeps alive once it is popped. */
static bool push_value(const char *key, int type, const char *kind)
{
    lua_settop(running, LOG);
    int found = lua_getfield(running, VALUES, key);
    return found == type ||
           (found == LUA_TNIL ? jr_fail(&jr_native_error, "the job has no value for '%s'", key)
                              : jr_fail(&jr_native_error, "'%s' is not %s", key, kind));
}

static bool number(const char *key, double *value)
{
    bool found = push_value(key, LUA_TNUMBER, "a number");
    *value = found ? lua_tonumber(running, -1) : *value;
    return found;
}

static bool integer(const char *key, int64_t *value)
{
    int is_whole = push_value(key, LUA_TNUMBER, "an integer");
    if (!is_whole)
        return false;
    lua_Integer whole = lua_tointegerx(running, -1, &is_whole);
    *value = is_whole ? whole : *value;
    return is_whole || jr_fail(&jr_native_error, "'%s' is not an integer", key);
}

static bool boolean(const char *key, bool *value)
{
    bool found = push_value(key, LUA_TBOOLEAN, "true or false");
    *value = found ? lua_toboolean(running, -1) : *value;
    return found;
}

static const char *text(const char *key)
{
    return push_value(key, LUA_TSTRING, "text") ? lua_tostring(running, -1) : NULL;
}

static bool log_metric(int64_t step, const char *name, double value)
{
    lua_settop(running, LOG);
    lua_pushvalue(running, LOG);
    lua_pushinteger(running, step);
    lua_pushstring(running, name);
    lua_pushnumber(running, value);
    return lua_pcall(running, 3, 0, 0) == LUA_OK ||
           jr_fail(&jr_native_error, "%s", lua_tostring(running, -1));
}

static const char *string_field(lua_State *L, const char *name)
{
    lua_getfield(L, CONTEXT, name);
    return lua_tostring(L, -1);
}

static int network_train(lua_State *L)
{
    struct jr_error err;
    const struct jobrun_network *network = open_network(L, &err);
    if (network == NULL)
        return jr_return_failure(L, &err);
    struct jobrun job;
    lua_getfield(L, CONTEXT, "comm");
    jr_native_fill(&job, jr_check_comm(L, lua_gettop(L)));
    job.rank = (int)jr_integer_field(L, CONTEXT, "rank");
    job.world_size = (int)jr_integer_field(L, CONTEXT, "world_size");
    job.local_rank = (int)jr_integer_field(L, CONTEXT, "local_rank");
    job.local_world_size = (int)jr_integer_field(L, CONTEXT, "local_world_size");
    job.seed = jr_integer_field(L, CONTEXT, "seed");
    job.rank_seed = jr_integer_field(L, CONTEXT, "rank_seed");
    job.dir = string_field(L, "dir");
    job.device = string_field(L, "device");
    job.number = number;
    job.integer = integer;
    job.boolean = boolean;
    job.text = text;
    job.log_metric = log_metric;
    running = L;
    const char *problem = network->train(&job);
    if (problem != NULL)
        jr_error_set(&err, "%s", problem);
    return jr_return_outcome(L, problem == NULL, &err);
}

int jr_open_network(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"options", network_options}, {"train", network_train}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}

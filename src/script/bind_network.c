/* jobrun.internal.c.network: loads and runs networks that are built against jobrun.h. */
#include <dlfcn.h>

#include "native/api.h"
#include "script/tensor_handle.h"

enum { PATH = 1, CONTEXT, VALUES, WORDS, CALLS };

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
    lua_settop(running, CALLS);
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

/* A call of one of the functions in CALLS. Of its arguments it has those that are set, in this
 * order. */
struct request {
    const char *function;
    const int64_t *step;
    const char *text;
    const double *value;
    int state_count;
    const struct jobrun_entry *states[2];
};

static void push_state(lua_State *L, const struct jobrun_entry *entries)
{
    lua_newtable(L);
    for (const struct jobrun_entry *entry = entries; entry != NULL && entry->name != NULL;
         entry++) {
        struct jr_error err;
        if (entry->tensor == NULL) {
            jr_error_set(&err, "the entry '%s' has no tensor", entry->name);
            jr_raise(L, &err);
        }
        if (lua_getfield(L, -1, entry->name) != LUA_TNIL)
            luaL_error(L, "two entries are named '%s'", entry->name);
        lua_pop(L, 1);
        const struct jr_tensor *given = &entry->tensor->tensor;
        if (!jr_tensor_view(jr_push_tensor(L), given, given->shape, &err))
            jr_raise(L, &err);
        lua_setfield(L, -2, entry->name);
    }
}

static int make_call(lua_State *L)
{
    const struct request *request = lua_touserdata(L, 1);
    lua_getfield(L, 2, request->function);
    if (request->step != NULL)
        lua_pushinteger(L, *request->step);
    if (request->text != NULL)
        lua_pushstring(L, request->text);
    if (request->value != NULL)
        lua_pushnumber(L, *request->value);
    for (int i = 0; i < request->state_count; i++)
        push_state(L, request->states[i]);
    lua_call(L, lua_gettop(L) - 3, 2);
    return 2;
}

/* Leaves two results on the stack. */
static bool call(struct request request)
{
    lua_settop(running, CALLS);
    lua_pushcfunction(running, make_call);
    lua_pushlightuserdata(running, &request);
    lua_pushvalue(running, CALLS);
    int status = lua_pcall(running, 2, 2, 0);
    /* Lua's views must not keep a tensor past the network's `release`. */
    if (request.state_count > 0)
        lua_gc(running, LUA_GCCOLLECT);
    return status == LUA_OK || jr_fail(&jr_native_error, "%s", luaL_tolstring(running, -1, NULL));
}

static bool log_metric(int64_t step, const char *name, double value)
{
    return jr_native_exists(name) &&
           call((struct request){"log_metric", &step, name, .value = &value});
}

static bool save_step(int64_t step, const struct jobrun_entry *shared,
                      const struct jobrun_entry *own)
{
    return call((struct request){"save_step", &step, .state_count = 2, .states = {shared, own}});
}

static bool load_latest(int64_t *step, const struct jobrun_entry *shared,
                        const struct jobrun_entry *own, bool *has_own)
{
    if (!jr_native_exists(step) ||
        !call((struct request){"load_latest", .state_count = 2, .states = {shared, own}}))
        return false;
    *step = lua_tointeger(running, -2);
    if (has_own != NULL)
        *has_own = lua_toboolean(running, -1);
    return true;
}

static bool write_checkpoint(const char *path, const struct jobrun_entry *entries)
{
    return jr_native_exists(path) && call((struct request){"write_checkpoint", .text = path,
                                                           .state_count = 1, .states = {entries}});
}

static bool read_checkpoint(const char *path, const struct jobrun_entry *entries)
{
    return jr_native_exists(path) && call((struct request){"read_checkpoint", .text = path,
                                                           .state_count = 1, .states = {entries}});
}

/* The list WORDS keeps the result alive. */
static const char *const *list_words(lua_State *L)
{
    lua_Integer count = luaL_len(L, WORDS);
    const char **words =
        (const char **)lua_newuserdatauv(L, ((size_t)count + 1) * sizeof *words, 0);
    lua_setfield(L, WORDS, "pointers");
    for (lua_Integer i = 0; i <= count; i++) {
        lua_geti(L, WORDS, i + 1);
        words[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    return words;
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
    job.resumed = jr_boolean_field(L, CONTEXT, "resumed");
    job.args = list_words(L);
    job.save_step = save_step;
    job.load_latest = load_latest;
    job.write_checkpoint = write_checkpoint;
    job.read_checkpoint = read_checkpoint;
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

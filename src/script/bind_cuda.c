/* jobrun.internal.c.cuda: finding GPUs, and starting one. A failure is `nil, message`. */
#include <stdlib.h>

#include "comm/nccl.h"
#include "cuda/gpu.h"
#include "cuda/health.h"
#include "rank/self.h"
#include "script/bindings.h"

static const char *const library_names[] = {"driver", "nccl", "cublas", "nvrtc", "nvml", NULL};

/* Where the provider runs: a thread of its own, since a tensor's method may need it from any. */
static lua_State *providing;

static const char *provide(const char *what, struct jr_error *err)
{
    lua_State *L = providing;
    /* Calls nest, since the kernels need NVRTC. */
    int base = lua_gettop(L);
    lua_rawgetp(L, LUA_REGISTRYINDEX, &providing);
    lua_pushstring(L, what);
    bool is_given = lua_pcall(L, 1, 2, 0) == LUA_OK && lua_isstring(L, base + 1);
    const char *answer = is_given ? lua_tostring(L, base + 1) : NULL;
    if (!is_given)
        jr_error_set(err, "%s", lua_isstring(L, -1) ? lua_tostring(L, -1) : "it failed");
    /* The answer stays until the next. */
    lua_settop(L, base + 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, library_names);
    return answer;
}

static bool find_library(enum jr_cuda_library library, struct jr_error *err)
{
    return provide(library_names[library], err) != NULL;
}

static const char *find_kernels(struct jr_error *err)
{
    return provide("kernels", err);
}

static int cuda_provide(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &providing);
    if (providing == NULL) {
        providing = lua_newthread(L);
        lua_rawsetp(L, LUA_REGISTRYINDEX, providing);
    }
    jr_cuda_find = find_library;
    jr_gpu_find_kernels = find_kernels;
    return 0;
}

static void set_architectures(lua_State *L)
{
    int count = 0, all[256];
    if (jr_nvrtc.nvrtcGetNumSupportedArchs(&count) != NVRTC_SUCCESS ||
        count > (int)JR_LENGTH(all) || jr_nvrtc.nvrtcGetSupportedArchs(all) != NVRTC_SUCCESS)
        count = 0;
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        lua_pushinteger(L, all[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "architectures");
}

static int cuda_open(lua_State *L)
{
    struct jr_error err;
    enum jr_cuda_library library = luaL_checkoption(L, 1, NULL, library_names);
    const char *path = jr_check_c_string(L, 2);
    if (!jr_cuda_open(library, path, &err))
        return jr_return_failure(L, &err);
    lua_newtable(L);
    jr_set_string(L, "path", path);
    int version, minor;
    if (library == JR_NCCL && jr_nccl.ncclGetVersion(&version) == ncclSuccess) {
        lua_pushfstring(L, "%d.%d.%d", version / 10000, version / 100 % 100, version % 100);
        lua_setfield(L, -2, "version");
    } else if (library == JR_NVRTC && jr_nvrtc.nvrtcVersion(&version, &minor) == NVRTC_SUCCESS) {
        lua_pushfstring(L, "%d.%d", version, minor);
        lua_setfield(L, -2, "version");
    }
    if (library == JR_NVRTC)
        set_architectures(L);
    return 1;
}

static int cuda_devices(lua_State *L)
{
    struct jr_error err;
    int count;
    if (!jr_gpu_count(&count, &err))
        return jr_return_failure(L, &err);
    lua_newtable(L);
    for (int index = 0; index < count; index++) {
        struct jr_gpu_facts facts;
        if (!jr_gpu_describe(index, &facts, &err))
            return jr_return_failure(L, &err);
        lua_newtable(L);
        jr_set_string(L, "name", facts.name);
        jr_set_integer(L, "architecture", facts.architecture);
        jr_set_integer(L, "driver_version", facts.driver_version);
        jr_set_string(L, "bus", facts.bus);
        lua_pushlstring(L, facts.uuid.bytes, sizeof facts.uuid.bytes);
        lua_setfield(L, -2, "uuid");
        lua_rawseti(L, -2, index + 1);
    }
    return 1;
}

static void collect_garbage(void)
{
    lua_gc(providing, LUA_GCCOLLECT);
}

static int cuda_start(lua_State *L)
{
    struct jr_error err;
    if (jr_self.control == NULL || jr_accelerator != NULL)
        return luaL_error(L, "only a rank can take a GPU, and only one");
    jr_gpu.patience = luaL_checknumber(L, 2);
    jr_gpu_collect_garbage = collect_garbage;
    if (!jr_gpu_start((int)luaL_checkinteger(L, 1), &err))
        return jr_return_failure(L, &err);
    lua_pushstring(L, jr_gpu.device.name);
    return 1;
}

static int cuda_make_id(lua_State *L)
{
    struct jr_error err;
    char id[JR_NCCL_ID_BYTES];
    if (!jr_cuda_need(JR_NCCL, &err) || !jr_nccl_make_id(id, &err))
        return jr_return_failure(L, &err);
    lua_pushlstring(L, id, sizeof id);
    return 1;
}

static int cuda_join(lua_State *L)
{
    struct jr_comm *comm = jr_check_comm(L, 1);
    size_t length;
    const char *id = luaL_checklstring(L, 2, &length);
    luaL_argcheck(L, length == JR_NCCL_ID_BYTES, 2, "that is no id of NCCL's");
    struct jr_error err;
    return jr_return_outcome(L, jr_cuda_need(JR_NCCL, &err) && jr_nccl_join(comm, id, &err), &err);
}

static int cuda_compile(lua_State *L)
{
    struct jr_error err;
    size_t bytes;
    char *cubin = jr_gpu_compile(jr_check_c_string(L, 1), &bytes, &err);
    if (cubin == NULL)
        return jr_return_failure(L, &err);
    lua_pushlstring(L, cubin, bytes);
    free(cubin);
    return 1;
}

static int cuda_sources(lua_State *L)
{
    luaL_Buffer all;
    luaL_buffinit(L, &all);
    for (const char *const *source = jr_gpu_sources; *source != NULL; source++)
        luaL_addstring(&all, *source);
    luaL_pushresult(&all);
    return 1;
}

static void set_processes(lua_State *L, const struct jr_gpu_health *health)
{
    lua_newtable(L);
    for (unsigned i = 0; i < health->process_count; i++) {
        lua_newtable(L);
        jr_set_integer(L, "pid", health->processes[i].pid);
        jr_set_integer(L, "bytes", (lua_Integer)health->processes[i].usedGpuMemory);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "processes");
}

static int cuda_health(lua_State *L)
{
    struct jr_error err;
    unsigned count;
    if (!jr_gpu_health_count(&count, &err))
        return jr_return_failure(L, &err);
    lua_newtable(L);
    for (unsigned index = 0; index < count; index++) {
        struct jr_gpu_health health;
        jr_gpu_health_of(index, &health);
        lua_newtable(L);
        jr_set_string(L, "uuid", health.uuid);
        jr_set_boolean(L, "is_lost", health.is_lost);
        jr_set_boolean(L, "is_forbidden", health.is_forbidden);
        jr_set_string(L, "error", health.error);
        jr_set_integer(L, "uncorrected_errors", (lua_Integer)health.uncorrected_errors);
        jr_set_boolean(L, "awaits_remapping", health.awaits_remapping);
        jr_set_boolean(L, "failed_remapping", health.failed_remapping);
        set_processes(L, &health);
        lua_rawseti(L, -2, index + 1);
    }
    return 1;
}

int jr_open_cuda(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"provide", cuda_provide}, {"open", cuda_open},
        {"sources", cuda_sources}, {"health", cuda_health},
        {"devices", cuda_devices}, {"start", cuda_start},
        {"make_id", cuda_make_id}, {"join", cuda_join},
        {"compile", cuda_compile}, {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}

/* jobrun.internal.c.cuda: finding GPUs, and starting one. A failure is `nil, message`. */
#include <stdlib.h>

#include "comm/nccl.h"
#include "cuda/gpu.h"
#include "rank/self.h"
#include "script/bindings.h"

static const char *const library_names[] = {"driver", "nccl", "cublas", "nvrtc", NULL};
static lua_State *collected;

static int cuda_search(lua_State *L)
{
    jr_cuda_search(luaL_checkoption(L, 1, NULL, library_names), jr_check_c_string(L, 2));
    return 0;
}

static int cuda_load(lua_State *L)
{
    struct jr_error err;
    enum jr_cuda_library library = luaL_checkoption(L, 1, NULL, library_names);
    if (lua_pushstring(L, jr_cuda_load(library, &err)) == NULL)
        return jr_return_failure(L, &err);
    int version;
    if (library != JR_NCCL || jr_nccl.ncclGetVersion(&version) != ncclSuccess)
        return 1;
    lua_pushfstring(L, "%d.%d.%d", version / 10000, version / 100 % 100, version % 100);
    return 2;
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
        lua_pushlstring(L, facts.uuid.bytes, sizeof facts.uuid.bytes);
        lua_setfield(L, -2, "uuid");
        lua_rawseti(L, -2, index + 1);
    }
    return 1;
}

static void collect_garbage(void)
{
    lua_gc(collected, LUA_GCCOLLECT);
}

static int cuda_start(lua_State *L)
{
    struct jr_error err;
    if (jr_self.control == NULL || jr_accelerator != NULL)
        return luaL_error(L, "only a rank can take a GPU, and only one");
    collected = L;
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
    if (jr_cuda_load(JR_NCCL, &err) == NULL || !jr_nccl_make_id(id, &err))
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
    return jr_return_outcome(L, jr_cuda_load(JR_NCCL, &err) != NULL && jr_nccl_join(comm, id, &err),
                             &err);
}

static int cuda_compile(lua_State *L)
{
    struct jr_error err;
    size_t bytes;
    char *cubin = jr_gpu_compile((int)luaL_checkinteger(L, 1), &bytes, &err);
    if (cubin == NULL)
        return jr_return_failure(L, &err);
    lua_pushlstring(L, cubin, bytes);
    free(cubin);
    return 1;
}

int jr_open_cuda(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"search", cuda_search},   {"load", cuda_load},
        {"devices", cuda_devices}, {"start", cuda_start},
        {"make_id", cuda_make_id}, {"join", cuda_join},
        {"compile", cuda_compile}, {NULL, NULL},
    };
    luaL_newlib(L, functions);
    return 1;
}

#include "os/topology.h"

#include <dlfcn.h>
#include <errno.h>
#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

_Static_assert(HWLOC_API_VERSION >> 16 == 2, "the library below is hwloc 2");
#define LIBRARY "libhwloc.so.15"

#define FUNCTIONS(X)                                                                               \
    X(hwloc_topology_init)                                                                         \
    X(hwloc_topology_set_io_types_filter)                                                          \
    X(hwloc_topology_load)                                                                         \
    X(hwloc_topology_destroy)                                                                      \
    X(hwloc_get_type_depth)                                                                        \
    X(hwloc_get_obj_by_depth)                                                                      \
    X(hwloc_bitmap_list_asprintf)
#define POINTER(name) __typeof__(&name) name; /* NOLINT(bugprone-macro-parentheses) */
#define NAME(name) #name,

static struct {
    FUNCTIONS(POINTER)
} hwloc;

static bool load(struct jr_error *err)
{
    static const char *const names[] = {FUNCTIONS(NAME)};
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    for (size_t i = 0; i < JR_LENGTH(names); i++) {
        if (library == NULL || (((void **)&hwloc)[i] = dlsym(library, names[i])) == NULL)
            return jr_fail(err, "cannot load hwloc (%s); install it", dlerror());
    }
    return true;
}

static void visit_object(hwloc_obj_t object, const char *kind, jr_topology_visitor visit,
                         void *context)
{
    char name[32] = "";
    if (object->type == HWLOC_OBJ_PCI_DEVICE) {
        const struct hwloc_pcidev_attr_s *place = &object->attr->pcidev;
        snprintf(name, sizeof name, "%04x:%02x:%02x.%x", place->domain, place->bus, place->dev,
                 place->func);
    }
    /* A device has the CPUs of what it hangs from. */
    while (object->cpuset == NULL)
        object = object->parent;
    char *cpus = NULL;
    if (hwloc.hwloc_bitmap_list_asprintf(&cpus, object->cpuset) >= 0)
        visit(kind, name, cpus, context);
    free(cpus);
}

bool jr_topology_visit(jr_topology_visitor visit, void *context, struct jr_error *err)
{
    static const struct {
        hwloc_obj_type_t type;
        const char *name;
    } kinds[] = {{HWLOC_OBJ_CORE, "core"},
                 {HWLOC_OBJ_L3CACHE, "cache"},
                 {HWLOC_OBJ_NUMANODE, "node"},
                 {HWLOC_OBJ_PACKAGE, "socket"},
                 {HWLOC_OBJ_PCI_DEVICE, "pci"}};
    hwloc_topology_t topology;
    if (!load(err))
        return false;
    if (hwloc.hwloc_topology_init(&topology) != 0)
        return jr_fail(err, "hwloc cannot start: %s", strerror(errno));
    hwloc.hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    bool is_read = hwloc.hwloc_topology_load(topology) == 0 ||
                   jr_fail(err, "hwloc cannot read this machine: %s", strerror(errno));
    for (size_t i = 0; is_read && i < JR_LENGTH(kinds); i++) {
        int depth = hwloc.hwloc_get_type_depth(topology, kinds[i].type);
        for (hwloc_obj_t object = hwloc.hwloc_get_obj_by_depth(topology, depth, 0); object != NULL;
             object = object->next_cousin)
            visit_object(object, kinds[i].name, visit, context);
    }
    hwloc.hwloc_topology_destroy(topology);
    return is_read;
}

#include "rendezvous/pmix.h"

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

#define KEY "jobrun.invitation"

/* As the PMIx standard fixes them. */
enum { PMIX_STRING = 3, PMIX_GLOBAL = 3 };
struct process {
    char namespace[256];
    uint32_t rank;
};
struct value {
    uint16_t type;
    union {
        const char *text;
        char largest[24];
    };
};

static struct {
    int (*init)(struct process *, void *, size_t);
    int (*put)(uint8_t, const char *, struct value *);
    int (*commit)(void);
    int (*fence)(const struct process *, size_t, const void *, size_t);
    int (*get)(const struct process *, const char *, const void *, size_t, struct value **);
    int (*finalize)(const void *, size_t);
    const char *(*explain)(int);
} pmix;

static bool load(struct jr_error *err)
{
    static const char *const names[] = {"PMIx_Init",        "PMIx_Put", "PMIx_Commit",
                                        "PMIx_Fence",       "PMIx_Get", "PMIx_Finalize",
                                        "PMIx_Error_string"};
    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (library == NULL || (((void **)&pmix)[i] = dlsym(library, names[i])) == NULL)
            return jr_fail(err, "cannot load PMIx: %s", dlerror());
    }
    return true;
}

const char *jr_pmix_share(const char *text, struct jr_error *err)
{
    if (!load(err))
        return NULL;
    struct process first;
    struct value given = {PMIX_STRING, .text = text};
    struct value *found = &given;
    int status = pmix.init(&first, NULL, 0);
    if (status == 0) {
        status = text != NULL ? pmix.put(PMIX_GLOBAL, KEY, &given) : 0;
        status = status != 0 ? status : pmix.commit();
        status = status != 0 ? status : pmix.fence(NULL, 0, NULL, 0);
        first.rank = 0;
        if (status == 0 && text == NULL)
            status = pmix.get(&first, KEY, NULL, 0, &found);
        /* Rank 0's value must outlive the others' requests for it. */
        status = status != 0 ? status : pmix.fence(NULL, 0, NULL, 0);
        pmix.finalize(NULL, 0);
    }
    if (status == 0 && found->type == PMIX_STRING)
        return found->text;
    jr_error_set(err, "PMIx failed: %s", pmix.explain(status));
    return NULL;
}

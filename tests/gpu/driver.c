#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "double.h"

#define MOST_ALLOCATIONS 65536
#define GUARD 64
#define LONGEST_QUEUE 1024
#define MOST_STAGED_BYTES 65536

struct allocation {
    char *address, *memory;
    size_t bytes;
};

struct operation {
    struct operation *next;
    bool (*work)(void *arguments);
    _Alignas(16) char arguments[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the stream and the allocations */
static pid_t owner;
static int device = -1;
static struct allocation allocations[MOST_ALLOCATIONS];
static size_t allocation_count, used_bytes;
static struct CUstream_st {
    struct operation *first, **end;
    bool was_asked;
    long waits;
    _Atomic long length;
} the_stream = {.end = &the_stream.first};

void double_abort(const char *function, const char *condition)
{
    fprintf(stderr, "GPU double: %s requires %s\n", function, condition);
    abort();
}

long double_setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text != NULL ? strtol(text, NULL, 10) : fallback;
}

bool double_has_fault(const char *name)
{
    const char *fault = getenv("DOUBLE_FAULT");
    return fault != NULL && strcmp(fault, name) == 0 &&
           double_setting("DOUBLE_FAULT_RANK", double_setting("RANK", 0)) ==
               double_setting("RANK", 0);
}

void double_start_thread(void)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    REQUIRE(sigismember(&blocked, SIGUSR1) && sigismember(&blocked, SIGRTMIN + 3));
}

static size_t total_bytes(void)
{
    return (size_t)double_setting("DOUBLE_MIB", 4096) << 20;
}

bool double_take_memory(int parts)
{
    size_t used = used_bytes + (size_t)parts * (total_bytes() / 128);
    used_bytes = used <= total_bytes() ? used : used_bytes;
    return used <= total_bytes();
}

int double_bus(CUdevice which)
{
    return double_has_fault("mig") ? 0 : which + (int)double_setting("CUDA_VISIBLE_DEVICES", 0);
}

int double_device(void)
{
    REQUIRE(owner == getpid() && device >= 0);
    return device;
}

static struct allocation *allocation_of(const void *address, size_t bytes)
{
    for (struct allocation *one = allocations + allocation_count; one-- > allocations;) {
        if ((const char *)address >= one->address &&
            (const char *)address <= one->address + one->bytes) {
            REQUIRE((const char *)address + bytes <= one->address + one->bytes);
            REQUIRE(memcmp(one->memory + one->bytes, (char[GUARD]){0}, GUARD) == 0);
            return one;
        }
    }
    double_abort(__func__, "an address on the device");
}

void *double_memory(const void *address, size_t bytes)
{
    const struct allocation *one = allocation_of(address, bytes);
    return one->memory + ((const char *)address - one->address);
}

void double_enqueue(CUstream stream, bool (*work)(void *arguments), const void *arguments,
                    size_t size)
{
    REQUIRE(double_device() >= 0 && stream == &the_stream);
    while (stream->length >= LONGEST_QUEUE)
        usleep(1000);
    stream->length++;
    struct operation *operation = malloc(sizeof *operation + size);
    *operation = (struct operation){.work = work};
    memcpy(operation->arguments, arguments, size);
    pthread_mutex_lock(&lock);
    *stream->end = operation;
    stream->end = &operation->next;
    stream->was_asked = false;
    pthread_mutex_unlock(&lock);
}

static CUresult run_queue(CUstream stream)
{
    if (double_has_fault("launch"))
        return 719;
    pthread_mutex_lock(&lock);
    for (struct operation *first; (first = stream->first) != NULL && first->work(first->arguments);
         free(first)) {
        stream->first = first->next;
        stream->length--;
        stream->end = stream->first == NULL ? &stream->first : stream->end;
    }
    CUresult result = stream->first == NULL ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
    pthread_mutex_unlock(&lock);
    return result;
}

/* A real GPU goes on while its host waits for a peer, and that peer may be waiting for this work.
 */
static void *run_while_host_sleeps(void *unused)
{
    for (;; usleep(500)) {
        char state = 0;
        FILE *file = the_stream.first != NULL ? fopen("/proc/self/stat", "re") : NULL;
        if (file != NULL && fscanf(file, "%*d %*s %c", &state) == 1 && state == 'S')
            run_queue(&the_stream);
        if (file != NULL)
            fclose(file);
    }
    return NULL;
}

CUresult cuStreamQuery(CUstream stream)
{
    REQUIRE(double_device() >= 0 && stream == &the_stream);
    if (stream->first != NULL && !stream->was_asked) {
        stream->was_asked = true;
        stream->waits++;
        return CUDA_ERROR_NOT_READY;
    }
    return run_queue(stream);
}

__attribute__((destructor)) static void report_waits(void)
{
    if (getenv("DOUBLE_COUNT_WAITS") != NULL)
        printf("stream waits: %ld\n", the_stream.waits);
}

__attribute__((constructor)) static void report_loading(void)
{
    REQUIRE(!double_has_fault("loaded"));
}

CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0 && (owner == 0 || owner == getpid()));
    double_start_thread();
    owner = getpid();
    return double_has_fault("init")                ? 803
           : double_setting("DOUBLE_GPUS", 4) == 0 ? CUDA_ERROR_NO_DEVICE
                                                   : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = (int)double_setting("DOUBLE_DRIVER", 13000);
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult result, const char **text)
{
    *text = result == 803 ? "driver mismatch (injected)" : "failure (injected)";
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
    REQUIRE(owner == getpid());
    *count = (int)double_setting("DOUBLE_GPUS", 4);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *found, int index)
{
    REQUIRE(owner == getpid() && index >= 0 && index < double_setting("DOUBLE_GPUS", 4));
    *found = index;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice which)
{
    snprintf(name, (size_t)size, "test double %d", which);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice which)
{
    *uuid = (CUuuid){{(char)(which + double_setting("CUDA_VISIBLE_DEVICES", 0))}};
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice which)
{
    snprintf(text, (size_t)size, "0000:%02X:00.0", 10 + double_bus(which));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice which)
{
    int both = (int)double_setting("DOUBLE_ARCHITECTURE", 90);
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? both / 10 : both % 10;
    return double_has_fault("attribute") ? 999 : CUDA_SUCCESS;
}

static char contexts[64];

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice which)
{
    *context = (CUcontext)&contexts[which];
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    device = (int)((char *)context - contexts);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    REQUIRE(double_device() >= 0);
    *stream = &the_stream;
    REQUIRE(pthread_create(&(pthread_t){0}, NULL, run_while_host_sleeps, NULL) == 0);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total)
{
    *total = total_bytes();
    *available = *total - used_bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    REQUIRE(double_device() >= 0 && bytes > 0 && allocation_count < MOST_ALLOCATIONS);
    if (used_bytes + bytes > total_bytes())
        return CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&lock);
    struct allocation *one = &allocations[allocation_count++];
    *one = (struct allocation){
        mmap(NULL, bytes + GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        calloc(bytes + GUARD, 1), bytes};
    memset(one->memory, 0xa5, bytes);
    pthread_mutex_unlock(&lock);
    used_bytes += bytes;
    *address = (CUdeviceptr)one->address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    struct allocation *one = allocation_of((void *)address, 0);
    REQUIRE(the_stream.first == NULL && one->address == (char *)address);
    used_bytes -= one->bytes;
    free(one->memory);
    *one = allocations[--allocation_count];
    return CUDA_SUCCESS;
}

struct copy {
    void *to, *from;
    size_t bytes;
    bool owns_source;
};

static bool run_copy(void *arguments)
{
    const struct copy *copy = arguments;
    memcpy(copy->to, copy->from, copy->bytes);
    free(copy->owns_source ? copy->from : NULL);
    return true;
}

static CUresult enqueue_copy(CUstream stream, struct copy copy)
{
    REQUIRE((char *)copy.to >= (char *)copy.from + copy.bytes ||
            (char *)copy.from >= (char *)copy.to + copy.bytes);
    double_enqueue(stream, run_copy, &copy, sizeof copy);
    return CUDA_SUCCESS;
}

/* With the fault "pinned", all of the host's memory is. */
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr pointer)
{
    *(unsigned *)value = 1;
    return double_has_fault("pinned") ? CUDA_SUCCESS : 1;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    if (double_has_fault("pinned"))
        return enqueue_copy(
            stream, (struct copy){double_memory((void *)to, bytes), (void *)from, bytes, false});
    while (bytes > MOST_STAGED_BYTES && stream->length > 0 && !double_has_fault("launch"))
        run_queue(stream);
    return enqueue_copy(stream, (struct copy){double_memory((void *)to, bytes),
                                              memcpy(malloc(bytes), from, bytes), bytes, true});
}

/* It says that it has begun, and lasts until a little after the file `go` is made. */
static bool hold_stream(void *arguments)
{
    int *polls_left = arguments;
    if (access("go", F_OK) != 0) {
        fclose(fopen("copying", "we"));
        return false;
    }
    usleep(1000);
    return --*polls_left == 0;
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    /* Otherwise a real one could block behind a collective. */
    REQUIRE(stream->first == NULL);
    if (double_has_fault("slow download"))
        double_enqueue(stream, hold_stream, &(int){300}, sizeof(int));
    return enqueue_copy(stream,
                        (struct copy){to, double_memory((void *)from, bytes), bytes, false});
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return enqueue_copy(stream, (struct copy){double_memory((void *)to, bytes),
                                              double_memory((void *)from, bytes), bytes, false});
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    /* As the double of NVRTC writes them. */
    long own = double_setting("DOUBLE_ARCHITECTURE", 90),
         target = strtol((char *)image + 4, NULL, 10);
    REQUIRE(double_device() >= 0);
    if (!(memcmp(image, "\177ELF", 4) == 0 && target == own) &&
        !(memcmp(image, "PTX ", 4) == 0 && target <= own))
        return 209;
    if (!double_take_memory(2))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *module = (CUmodule)double_kernels;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    for (*function = (CUfunction)module; (*function)->name != NULL; ++*function) {
        if (strcmp((*function)->name, name) == 0)
            return CUDA_SUCCESS;
    }
    return 500;
}

struct launch {
    CUfunction function;
    long long threads;
    void *workspace;
    void *arguments[32];
    double ends_at;
};

/* Last thread first, so that none can lean on the order. */
static bool run_kernel(void *arguments)
{
    struct launch *launch = arguments;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    double now = (double)clock.tv_sec * 1e3 + (double)clock.tv_nsec / 1e6;
    if (launch->ends_at == 0)
        launch->ends_at = now + (double)double_setting("DOUBLE_KERNEL_MS", 0);
    if (now < launch->ends_at)
        return false;
    double_threads = launch->threads;
    for (double_thread = double_threads - 1; double_thread >= 0; double_thread--)
        launch->function->run(launch->arguments, launch->workspace);
    return true;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared,
                        CUstream stream, void **parameters, void **extra)
{
    REQUIRE(blocks > 0 && threads > 0 && threads <= 1024 &&
            blocks_y * blocks_z * threads_y * threads_z == 1 && extra == NULL);
    struct launch launch = {
        function, (long long)blocks * threads, double_memory(*(void **)parameters[1], 0), {0}, 0};
    memcpy(launch.arguments, parameters[0], function->size);
    for (int i = 0; i < function->pointers; i++)
        launch.arguments[i] =
            launch.arguments[i] != NULL ? double_memory(launch.arguments[i], 0) : NULL;
    double_enqueue(stream, run_kernel, &launch, sizeof launch);
    return CUDA_SUCCESS;
}

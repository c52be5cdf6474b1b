/* What a host program may do around the library: host SCENARIO MODEL. It exits 0 if all is well.
 * The model computes y = relu(2x + 1) on six floats, except where a scenario only runs it. */
#define _GNU_SOURCE
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lite-c/global_c.h"

#define REQUIRE(condition)                                                              \
    do {                                                                                \
        if (condition) break;                                                           \
        fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, LITE_get_last_error()); \
        _exit(1);                                                                       \
    } while (0)

static const char* model;
static sem_t busy;

static LiteNetwork loaded(size_t threads) {
    LiteNetwork network;
    int status = LITE_make_default_network(&network) ||
                 LITE_set_cpu_threads_number(network, threads) ||
                 LITE_load_model_from_path(network, model);
    return status ? NULL : network;
}

static float* memory(LiteNetwork network, const char* name) {
    LiteTensor tensor;
    void* data;
    if (LITE_get_io_tensor(network, name, LITE_IO, &tensor)) return NULL;
    return LITE_get_tensor_memory(tensor, &data) ? NULL : data;
}

static int computes(LiteNetwork network, float value) {
    float *x = memory(network, "x"), *y = memory(network, "y");
    if (!x || !y) return 0;
    x[5] = value;
    return !LITE_forward(network) && !LITE_wait(network) && y[5] == 2 * value + 1;
}

static void* compute_once(void* unused) {
    LiteNetwork network = loaded(1);
    REQUIRE(computes(network, 3) && !LITE_destroy_network(network));
    return unused;
}

static void* keep_running(void* unused) {
    LiteNetwork network = loaded(1);
    sem_post(&busy);
    for (;;)
        if (!LITE_forward(network)) LITE_wait(network);
    return unused;
}

static void* keep_loading(void* unused) {
    LITE_try_coalesce_all_free_memory(); /* only starts the library */
    sem_post(&busy);
    for (;;) {
        LiteNetwork network = loaded(1);
        if (!LITE_forward(network)) LITE_wait(network);
        LITE_destroy_network(network);
    }
    return unused;
}

static void spawn(void* (*function)(void*)) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, function, NULL) && !sem_wait(&busy));
}

static int call_back(void* network) { return memory(network, "y") != NULL; }

static void* keep_calling_back(void* unused) {
    LiteNetwork network = loaded(1);
    REQUIRE(!LITE_set_async_callback_with_userdata(network, call_back, network));
    sem_post(&busy);
    for (;;)
        if (!LITE_forward(network)) LITE_wait(network);
    return unused;
}

static void once(void) { compute_once(NULL); }

static void settings(void) {
    struct sigaction before[32], after;
    sigset_t mask;
    for (int i = 1; i < 32; i++) sigaction(i, NULL, &before[i]);
    once();
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int i = 1; i < 32; i++) {
        sigaction(i, NULL, &after);
        REQUIRE(after.sa_handler == before[i].sa_handler && !sigismember(&mask, i));
    }
    REQUIRE(!strcmp(setlocale(LC_ALL, NULL), "C") && !getenv("LC_CTYPE"));
}

static void racing_start(void) {
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) REQUIRE(!pthread_create(&threads[i], NULL, compute_once, NULL));
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

static void* count_devices(void* count) {
    REQUIRE(!LITE_get_device_count(LITE_CPU, count));
    return NULL;
}

static void small_stack(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    size_t count = 0;
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, 32768)) /* where the system's least is more */
        pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
    REQUIRE(!pthread_create(&thread, &attributes, count_devices, &count));
    REQUIRE(!pthread_join(thread, NULL) && count > 0);
}

static void forks(void) {
    LiteNetwork inherited = loaded(2);
    REQUIRE(computes(inherited, 1));
    spawn(keep_running);
    spawn(keep_loading);
    spawn(keep_calling_back);
    for (int i = 0; i < 20; i++) {
        int status;
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            REQUIRE(computes(inherited, (float)i) && !LITE_destroy_network(inherited));
            once();
            exit(0);
        }
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
    REQUIRE(computes(inherited, 2));
}

static void exit_while_busy(void) {
    spawn(keep_loading);
    spawn(keep_loading);
    spawn(keep_running);
    spawn(keep_calling_back);
    usleep((unsigned)getpid() % 50 * 1000);
}

static void exit_during_first_load(void) {
    spawn(keep_loading);
    usleep((unsigned)getpid() % 50 * 500);
}

static void exit_without_wait(void) {
    REQUIRE(!LITE_forward(loaded(1)));
    usleep(2000);
}

static LiteNetwork left_over;

static void call_late(void) {
    REQUIRE(LITE_forward(left_over) == -1 && strstr(LITE_get_last_error(), "exiting"));
}

static void call_after_exit(void) {
    atexit(call_late);
    REQUIRE(computes(left_over = loaded(1), 4));
}

static void* fail_by_name(void* name) {
    LiteNetwork network = loaded(1);
    for (int i = 0; i < 2000; i++)
        REQUIRE(!memory(network, name) && strstr(LITE_get_last_error(), name));
    return NULL;
}

static void errors_on_threads(void) {
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, fail_by_name, "first_name"));
    fail_by_name("second_name");
    pthread_join(thread, NULL);
}

/* These take the place of libc's for every library in the process. */
static int changes;
int setenv(const char* name, const char* value, int replace) { return changes++, 0; }
int putenv(char* variable) { return changes++, 0; }
int unsetenv(const char* name) { return changes += getenv(name) != NULL, 0; }

static void environment(void) {
    static char* own[] = {"KEPT=1", NULL};
    environ = own;
    compute_once(NULL);
    const char* off = getenv("ORT_DISABLE_TELEMETRY");
    REQUIRE(!changes && off && !strcmp(off, "1") && getenv("KEPT") && getenv("CUDA_MODULE_LOADING"));
    REQUIRE(!strcmp(own[0], "KEPT=1") && !own[1]);
}

static unsigned sse_state(unsigned added) {
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | added);
    return __builtin_ia32_stmxcsr();
#else
    return 0;
#endif
}

static void floats(void) {
    enum { FLUSH_TO_ZERO = 0x8040 };
    unsigned before = sse_state(FLUSH_TO_ZERO);
    compute_once(NULL);
    REQUIRE(sse_state(0) == before && !fetestexcept(FE_ALL_EXCEPT));

    fesetround(FE_UPWARD);
    feraiseexcept(FE_OVERFLOW);
    feenableexcept(FE_INVALID | FE_DIVBYZERO);
    int raised = fetestexcept(FE_ALL_EXCEPT), traps = fegetexcept();
    LiteNetwork network = loaded(1);
    for (int pass = 0; pass < 20; pass++) { /* short ones come to run on this thread */
        memory(network, "x")[0] = 1e-20f;
        REQUIRE(computes(network, 3) && memory(network, "y")[0] == 1);
    }
    REQUIRE(fegetround() == FE_UPWARD && fetestexcept(FE_ALL_EXCEPT) == raised);
    REQUIRE(fegetexcept() == traps);
}

/* It must not be taken for the address that a caller built for 1.8.2 has in its place. */
static void odd_flag(void) {
    LiteIO input = {.name = "x", .is_host = 1, .config_layout = {{4, 3}, 2}};
    LiteConfig config = *default_config();
    config.auto_optimize_inference = 2;
    LiteNetwork network;
    LiteTensor x;
    size_t size;
    REQUIRE(!LITE_make_network(&network, config, (LiteNetworkIO){&input, NULL, 1, 0}));
    REQUIRE(!LITE_load_model_from_path(network, model));
    REQUIRE(!LITE_get_io_tensor(network, "x", LITE_IO, &x));
    REQUIRE(!LITE_get_tensor_total_size_in_byte(x, &size) && size == 12 * sizeof(float));
}

#define SCENARIO(name) {#name, name}
static const struct {
    const char* name;
    void (*play)(void);
} SCENARIOS[] = {
    SCENARIO(once),
    SCENARIO(settings),
    SCENARIO(racing_start),
    SCENARIO(small_stack),
    SCENARIO(forks),
    SCENARIO(exit_while_busy),
    SCENARIO(exit_during_first_load),
    SCENARIO(exit_without_wait),
    SCENARIO(call_after_exit),
    SCENARIO(errors_on_threads),
    SCENARIO(environment),
    SCENARIO(floats),
    SCENARIO(odd_flag),
};

int main(int argc, char** argv) {
    sem_init(&busy, 0, 0);
    for (size_t i = 0; argc == 3 && i < sizeof SCENARIOS / sizeof *SCENARIOS; i++) {
        if (strcmp(argv[1], SCENARIOS[i].name)) continue;
        model = argv[2];
        SCENARIOS[i].play();
        return 0;
    }
    return 2;
}

/* This file lists the builds. Whoever compiles it defines WITH_NAME for each that is linked. */
#include "builds.h"

#include <string.h>

extern const Build lite_avx512_build, lite_avx2_build, lite_neon_build;
extern const Build lite_portable4_build, lite_portable8_build, lite_portable16_build;

static const Build *const BUILDS[] = {
#ifdef WITH_avx512
    &lite_avx512_build,
#endif
#ifdef WITH_avx2
    &lite_avx2_build,
#endif
#ifdef WITH_neon
    &lite_neon_build,
#endif
#ifdef WITH_portable4
    &lite_portable4_build,
#endif
#ifdef WITH_portable8
    &lite_portable8_build,
#endif
#ifdef WITH_portable16
    &lite_portable16_build,
#endif
    NULL,
};

const Build *const *best_build(int64_t lanes, bool needs_dot_products) {
#ifdef __x86_64__
    __builtin_cpu_init(); /* A program may load a model before the library's constructors run. */
#endif
    for (const Build *const *build = BUILDS; *build; build++)
        if ((!lanes || (*build)->lanes == lanes) && (*build)->runs_here() &&
            (!needs_dot_products || (*build)->has_dot_products()))
            return build;
    return NULL;
}

const Operator *operator_named(const Build *build, const char *name) {
    const Operator *const *lists[] = {build->kernels, build->vector_operators};
    for (size_t i = 0; i < COUNT(lists); i++)
        for (const Operator *const *each = lists[i]; *each; each++)
            if (!strcmp((*each)->name, name)) return *each;
    const Operator *families[] = {ELEMENTWISE_OPERATORS, SHAPE_OPERATORS, INDEXING_OPERATORS,
                                  REDUCING_OPERATORS, POOLING_OPERATORS};
    for (size_t i = 0; i < COUNT(families); i++)
        for (const Operator *each = families[i]; each->name; each++)
            if (!strcmp(each->name, name)) return each;
    return NULL;
}

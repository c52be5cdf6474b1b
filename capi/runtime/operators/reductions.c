/* This file holds the operators that combine the elements along some axes. Floats are summed as
 * doubles, so that a long sum stays accurate. */
#include <math.h>

#include "numbers.h"
#include "parallel.h"
#include "walk.h"

/* A row's streams are the totals and the operand, and its job is the operand's type. Where a row
 * has one total, four partial ones hide the time that each step waits for the one before. */
#define COMBINING(name, T, load, start, term, formula)                                          \
    static inline T name##_of(T total, T a) { return formula; }                                 \
    static void name(const void *job, char *const *at, const int64_t *steps, int64_t count) {   \
        T batch[BATCH], parts[4] = {start, start, start, start}, *totals = (T *)at[0];          \
        for (int64_t done = 0; done < count; done += BATCH) {                                   \
            const int64_t n = min(count - done, BATCH);                                         \
            load(*(const ElementType *)job, at[1] + done * steps[1], steps[1], n, batch);       \
            int64_t i = 0;                                                                      \
            for (; steps[0] && i < n; i++)                                                      \
                totals[done + i] = name##_of(totals[done + i], term(batch[i]));                 \
            for (; i + 4 <= n; i += 4)                                                          \
                for (int k = 0; k < 4; k++) parts[k] = name##_of(parts[k], term(batch[i + k])); \
            for (; i < n; i++) parts[0] = name##_of(parts[0], term(batch[i]));                  \
        }                                                                                       \
        for (int k = 0; !steps[0] && k < 4; k++) *totals = name##_of(*totals, parts[k]);        \
    }
#define SAME(a) a
#define SQUARE(a) a *a
#define WRAPPING_SQUARE(a) (uint64_t)a *a
#define REAL(name, ...) COMBINING(name##_reals, double, load_reals, __VA_ARGS__)
#define WHOLE(name, ...) COMBINING(name##_integers, int64_t, load_integers, __VA_ARGS__)

REAL(add, 0, SAME, total + a)
REAL(add_squares, 0, SQUARE, total + a)
REAL(multiply, 1, SAME, total *a)
REAL(raise, -INFINITY, SAME, a > total || a != a ? a : total)
REAL(lower, INFINITY, SAME, a < total || a != a ? a : total)
WHOLE(add, 0, SAME, (uint64_t)total + a)
WHOLE(add_squares, 0, WRAPPING_SQUARE, (uint64_t)total + a)
WHOLE(multiply, 1, SAME, (uint64_t)total *a)
WHOLE(raise, INT64_MIN, SAME, max(total, a))
WHOLE(lower, INT64_MAX, SAME, min(total, a))

typedef struct {
    Row *reals, *integers;
    double real_start;
    int64_t integer_start;
    bool averages;
} Reduction;

/* A reduction takes its axes as an operand. With none, it takes all. */
static Status reduce(Call *call, Reduction how) {
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    List axes, shape = {0};
    unsigned chosen;
    int64_t kept[MAX_RANK], terms = 1;
    TRY(read_axes(x + 1, x->rank, &axes, &chosen));
    for (int64_t axis = 0; axis < x->rank; axis++) {
        const bool is_chosen = !axes.count || chosen >> axis & 1;
        kept[axis] = is_chosen ? 1 : x->shape[axis], terms *= is_chosen ? x->shape[axis] : 1;
        if (!is_chosen || int_attribute(call, 0, 1)) shape.at[shape.count++] = kept[axis];
    }
    const bool is_real = is_float(x->type);
    const int64_t count = product_of(kept, x->rank);
    REQUIRE(x->type != UINT64, "it does not take operands of this type");
    REQUIRE(terms || !count || !(how.averages || (!is_real && isinf(how.real_start))),
            "it has no elements to combine");
    char *y;
    void *totals;
    TRY(make_result(call, x->type, shape.count, shape.at, &y));
    TRY(take_scratch(call, 8 * count, &totals));
    double *reals = totals;
    int64_t *integers = totals;
    for (int64_t i = 0; i < count; i++)
        if (is_real) reals[i] = how.real_start;
        else integers[i] = how.integer_start;
    Walk walk;
    begin_walk(&walk, x->rank, x->shape);
    add_tensor(&walk, &(Tensor){totals, INT64, x->rank, kept});
    add_tensor(&walk, x);
    walk_rows(NULL, &walk, is_real ? how.reals : how.integers, &x->type, 0);
    for (int64_t i = 0; how.averages && i < count; i++)
        if (is_real) reals[i] /= terms;
        else integers[i] /= terms;
    if (is_real) store_reals(x->type, reals, count, y);
    else store_integers(x->type, integers, count, y);
    return NULL;
}

#define REDUCTION(name, rows, ...)                                                    \
    static Status name(Call *call) {                                                  \
        return reduce(call, (Reduction){rows##_reals, rows##_integers, __VA_ARGS__}); \
    }
REDUCTION(ReduceSum, add, 0, 0)
REDUCTION(ReduceMean, add, 0, 0, true)
REDUCTION(ReduceSumSquare, add_squares, 0, 0)
REDUCTION(ReduceProd, multiply, 1, 1)
REDUCTION(ReduceMax, raise, -INFINITY, INT64_MIN)
REDUCTION(ReduceMin, lower, INFINITY, INT64_MAX)

typedef struct {
    const Tensor *x;
    int64_t *y, length, inside, lines, items;
    bool largest, prefers_last;
} Search;

#define SEARCHING(name, T, load)                                           \
    static int64_t name(const Search *s, const char *line, int64_t step) { \
        T batch[BATCH], best = 0;                                          \
        int64_t found = 0;                                                 \
        for (int64_t done = 0; done < s->length; done += BATCH) {          \
            const int64_t n = min(s->length - done, BATCH);                \
            load(s->x->type, line + done * step, step, n, batch);          \
            if (!done) best = batch[0];                                    \
            for (int64_t i = 0; i < n; i++)                                \
                if ((s->largest ? batch[i] > best : batch[i] < best) ||    \
                    (s->prefers_last && batch[i] == best))                 \
                    best = batch[i], found = done + i;                     \
        }                                                                  \
        return found;                                                      \
    }
SEARCHING(search_reals, double, load_reals)
SEARCHING(search_integers, int64_t, load_integers)

static void search_lines(const void *job, int64_t item, void *scratch) {
    const Search *s = job;
    const int64_t size = size_of(s->x->type), stop = part_start(s->lines, s->items, item + 1);
    for (int64_t at = part_start(s->lines, s->items, item); at < stop; at++) {
        const int64_t first = at / s->inside * s->length * s->inside + at % s->inside;
        s->y[at] = (is_float(s->x->type) ? search_reals : search_integers)(
            s, (const char *)s->x->data + first * size, s->inside * size);
    }
}

static Status search(Call *call, bool largest) {
    const Tensor *x = call->inputs;
    int64_t axis;
    TRY(resolve_axis(int_attribute(call, 0, 0), x->rank, &axis));
    List shape = {0};
    for (int64_t own = 0; own < x->rank; own++)
        if (own != axis || int_attribute(call, 1, 1))
            shape.at[shape.count++] = own == axis ? 1 : x->shape[own];
    const int64_t lines = product_of(shape.at, shape.count),
                  workers = workers_for(call, count_of(x));
    REQUIRE(x->type != UINT64 && (x->shape[axis] || !lines), "it has no elements to choose from");
    Search s = {x,
                NULL,
                x->shape[axis],
                inside_of(x, axis),
                lines,
                min(lines, 4 * workers),
                largest,
                int_attribute(call, 2, 0)};
    TRY(make_result(call, INT64, shape.count, shape.at, &s.y));
    return parallel_for(call, search_lines, &s, s.items, workers, 0);
}

static Status ArgMax(Call *call) { return search(call, true); }
static Status ArgMin(Call *call) { return search(call, false); }

/* This adds up one block of `length` rows, from the row at `x` and `y` on. */
#define RUNNING_SUM(name, T)                                                                   \
    static void name(const void *from, void *to, int64_t length, int64_t inside, int64_t step, \
                     bool is_exclusive) {                                                      \
        const T *x = from;                                                                     \
        T *y = to;                                                                             \
        for (int64_t i = 0; i < inside; i++) y[i] = is_exclusive ? 0 : x[i];                   \
        for (int64_t row = 1; row < length; row++)                                             \
            for (int64_t i = 0, at = row * step; i < inside; i++, at++)                        \
                y[at] = y[at - step] + x[at - is_exclusive * step];                            \
    }
RUNNING_SUM(sum_floats, float)
RUNNING_SUM(sum_doubles, double)
RUNNING_SUM(sum_int32s, uint32_t)
RUNNING_SUM(sum_int64s, uint64_t)

static Status CumSum(Call *call) {
    static __typeof__(sum_floats) *const sums[UINT64 + 1] = {[FLOAT32] = sum_floats,
                                                             [FLOAT64] = sum_doubles,
                                                             [INT32] = sum_int32s,
                                                             [INT64] = sum_int64s};
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    REQUIRE(sums[x->type] && holds_indices(x + 1) && count_of(x + 1) == 1,
            "it does not take operands of this type");
    int64_t axis;
    TRY(resolve_axis(index_at(x + 1, 0), x->rank, &axis));
    char *y;
    TRY(make_result(call, x->type, x->rank, x->shape, &y));
    const bool is_reversed = int_attribute(call, 1, 0);
    const int64_t length = x->shape[axis], inside = inside_of(x, axis), size = size_of(x->type);
    for (int64_t block = 0, total = count_of(x); block < total; block += length * inside) {
        const int64_t first = (block + is_reversed * (length - 1) * inside) * size;
        sums[x->type]((const char *)x->data + first, y + first, length, inside,
                      is_reversed ? -inside : inside, int_attribute(call, 0, 0));
    }
    return NULL;
}

typedef struct {
    const float *x;
    float *y, epsilon;
    int64_t length;
} Standardising;

static void standardise_row(const void *job, int64_t row, void *scratch) {
    const Standardising s = *(const Standardising *)job;
    const float *x = s.x + row * s.length;
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < s.length; i++) mean += x[i];
    mean /= s.length;
    for (int64_t i = 0; i < s.length; i++) squares += (x[i] - mean) * (x[i] - mean);
    const double factor = 1 / sqrt(squares / s.length + s.epsilon);
    for (int64_t i = 0; i < s.length; i++) s.y[row * s.length + i] = (x[i] - mean) * factor;
}

/* Standardise gives the floats from `axis` on the mean 0 and the variance 1. */
static Status Standardise(Call *call) {
    const Tensor *x = call->inputs;
    int64_t axis;
    TRY(resolve_axis(int_attribute(call, 0, 0), x->rank, &axis));
    REQUIRE(x->type == FLOAT32, "it takes float32");
    Standardising s = {x->data, NULL, float_attribute(call, 1, 0), inside_of(x, axis - 1)};
    TRY(make_result(call, FLOAT32, x->rank, x->shape, &s.y));
    return parallel_for(call, standardise_row, &s, s.length ? count_of(x) / s.length : 0,
                        workers_for(call, 4 * count_of(x)), 0);
}

#define REDUCER(name)                                      \
    {                                                      \
        #name, name, .attributes = { {"keepdims", INT64} } \
    }
#define SEARCHER(name)                   \
    {                                    \
        #name, name, .attributes = {     \
            {"axis", INT64},             \
            {"keepdims", INT64},         \
            {"select_last_index", INT64} \
        }                                \
    }

const Operator REDUCING_OPERATORS[] = {
    REDUCER(ReduceSum),
    REDUCER(ReduceMean),
    REDUCER(ReduceSumSquare),
    REDUCER(ReduceProd),
    REDUCER(ReduceMax),
    REDUCER(ReduceMin),
    SEARCHER(ArgMax),
    SEARCHER(ArgMin),
    {"CumSum", CumSum, .attributes = {{"exclusive", INT64}, {"reverse", INT64}}},
    {"Standardise", Standardise, .attributes = {{"axis", INT64}, {"epsilon", FLOAT32}}},
    {NULL},
};

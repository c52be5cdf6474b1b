/* This file holds the operators that work element by element. Integers wrap around.
 *
 * Each takes only the types in its table of rows. lite/aot/widening.py converts the others. */
#include <math.h>

#include "numbers.h"
#include "walk.h"

enum { CHEAP = 1, DEAR = 16 }; /* These are the costs of an element. */

/* IN names the function of the C library for the type of `a`. */
#define IN(function) _Generic(a, float: function##f, default: function)

typedef Row *const Rows[UINT64 + 1];

#define ROW(name) \
    static void name(const void *job, char *const *at, const int64_t *steps, int64_t n)

/* map gives the result the shape to which the operands broadcast, and fills it. */
static Status map(Call *call, ElementType type, Row *row, const void *job, int64_t cost) {
    REQUIRE(row, "it does not take operands of this type");
    List shape = {0};
    for (int64_t i = 0; i < call->input_count; i++)
        TRY(broadcast(&shape, call->inputs[i].rank, call->inputs[i].shape));
    Tensor y = {NULL, type, shape.count, shape.at};
    TRY(make_result(call, type, y.rank, y.shape, &y.data));
    Walk walk;
    begin_walk(&walk, y.rank, y.shape);
    add_tensor(&walk, &y);
    for (int64_t i = 0; i < call->input_count; i++) add_tensor(&walk, call->inputs + i);
    return walk_rows(call, &walk, row, job, cost);
}

/* With a result type of 0, the result has the operands' type. */
static Status apply(Call *call, int count, Rows rows, ElementType result, int64_t cost) {
    TAKES(count, count);
    const ElementType type = call->inputs->type;
    REQUIRE(call->inputs[count - 1].type == type, "its operands differ in type");
    return map(call, result ? result : type, rows[type], NULL, cost);
}

#define OPERATOR(name, count, result, cost, ...)       \
    static Status name(Call *call) {                   \
        static Rows rows = {__VA_ARGS__};              \
        return apply(call, count, rows, result, cost); \
    }

/* ---- One operand, which is `a` in a formula ---- */

#define UNARY(name, T, R, formula)        \
    ROW(name) {                           \
        R *restrict y = (R *)at[0];       \
        const T *x = (const T *)at[1];    \
        for (int64_t i = 0; i < n; i++) { \
            const T a = x[i];             \
            y[i] = formula;               \
        }                                 \
    }
#define FLOATS(name) [FLOAT32] = name##_float, [FLOAT64] = name##_double
#define INTEGERS(name) [INT32] = name##_int32, [INT64] = name##_int64
#define BYTES(name) [UINT8] = name##_byte, [BOOL] = name##_byte

#define REAL_FUNCTION(name, cost, formula)        \
    UNARY(name##_float, float, float, formula)    \
    UNARY(name##_double, double, double, formula) \
    OPERATOR(name, 1, 0, cost, FLOATS(name))
#define FUNCTION(name, real, whole)              \
    UNARY(name##_float, float, float, real)      \
    UNARY(name##_double, double, double, real)   \
    UNARY(name##_int32, int32_t, int32_t, whole) \
    UNARY(name##_int64, int64_t, int64_t, whole) \
    OPERATOR(name, 1, 0, CHEAP, FLOATS(name), INTEGERS(name))

/* clang-format off */
#define EACH_REAL_FUNCTION(F) \
    F(Acos, DEAR, IN(acos)(a)) F(Acosh, DEAR, IN(acosh)(a)) F(Asin, DEAR, IN(asin)(a)) F(Asinh, DEAR, IN(asinh)(a)) \
    F(Atan, DEAR, IN(atan)(a)) F(Atanh, DEAR, IN(atanh)(a)) F(Cos, DEAR, IN(cos)(a)) F(Cosh, DEAR, IN(cosh)(a)) \
    F(Erf, DEAR, IN(erf)(a)) F(Exp, DEAR, IN(exp)(a)) F(Log, DEAR, IN(log)(a)) F(Sin, DEAR, IN(sin)(a)) \
    F(Sinh, DEAR, IN(sinh)(a)) F(Tan, DEAR, IN(tan)(a)) F(Tanh, DEAR, IN(tanh)(a)) \
    F(Softplus, DEAR, (a > 0 ? a : 0) + IN(log1p)(IN(exp)(-IN(fabs)(a)))) \
    F(Ceil, CHEAP, IN(ceil)(a)) F(Floor, CHEAP, IN(floor)(a)) F(Round, CHEAP, IN(rint)(a)) \
    F(Reciprocal, CHEAP, 1 / a) F(Sqrt, CHEAP, IN(sqrt)(a))
EACH_REAL_FUNCTION(REAL_FUNCTION)

FUNCTION(Abs, IN(fabs)(a), a < 0 ? -(uint64_t)a : (uint64_t)a)
FUNCTION(Neg, -a, -(uint64_t)a)
FUNCTION(Sign, a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a, (a > 0) - (a < 0))

/* ---- Two operands, which are `a` and `b` ---- */

#define EACH_PAIR(T, first, second, formula) \
    for (int64_t i = 0; i < n; i++) { const T a = first, b = second; y[i] = formula; }

/* A broadcast operand has the step 0. Where speed matters, each case has a loop of its own. */
#define BINARY(name, T, R, formula) \
    ROW(name) { \
        R *restrict y = (R *)at[0]; \
        EACH_PAIR(T, *(T *)(at[1] + i * steps[1]), *(T *)(at[2] + i * steps[2]), formula) \
    }
#define FAST_BINARY(name, T, R, formula) \
    ROW(name) { \
        R *restrict y = (R *)at[0]; \
        const T *p = (const T *)at[1], *q = (const T *)at[2], p0 = *p, q0 = *q; \
        if (!steps[2]) EACH_PAIR(T, p[i], q0, formula) \
        else if (!steps[1]) EACH_PAIR(T, p0, q[i], formula) \
        else EACH_PAIR(T, p[i], q[i], formula) \
    }

#define ARITHMETIC(name, real, whole) \
    FAST_BINARY(name##_float, float, float, real) \
    BINARY(name##_double, double, double, real) \
    FAST_BINARY(name##_int32, int32_t, int32_t, whole) \
    BINARY(name##_int64, int64_t, int64_t, whole)
#define SUM_OR_PRODUCT(name, sign) \
    ARITHMETIC(name, a sign b, (uint64_t)a sign (uint64_t)b) \
    OPERATOR(name, 2, 0, CHEAP, FLOATS(name), INTEGERS(name))
#define EXTREME(name, sign) \
    ARITHMETIC(name, b sign a || b != b ? b : a, b sign a ? b : a) \
    FAST_BINARY(name##_byte, uint8_t, uint8_t, b sign a ? b : a) \
    OPERATOR(name, 2, 0, CHEAP, FLOATS(name), INTEGERS(name), BYTES(name))
#define DIVISION(name, real, whole) \
    ARITHMETIC(name, real, whole) \
    static Status name(Call *call) { \
        static Rows rows = {FLOATS(name), INTEGERS(name)}; \
        return divide(call, rows); \
    }
#define COMPARISON(name, sign) \
    FAST_BINARY(name##_float, float, uint8_t, a sign b) \
    BINARY(name##_double, double, uint8_t, a sign b) \
    BINARY(name##_int32, int32_t, uint8_t, a sign b) \
    BINARY(name##_int64, int64_t, uint8_t, a sign b) \
    BINARY(name##_byte, uint8_t, uint8_t, a sign b) \
    OPERATOR(name, 2, BOOL, CHEAP, FLOATS(name), INTEGERS(name), BYTES(name))
#define LOGIC(name, sign) \
    FAST_BINARY(name##_byte, uint8_t, uint8_t, (a != 0) sign (b != 0)) \
    OPERATOR(name, 2, BOOL, CHEAP, [BOOL] = name##_byte)
/* clang-format on */

static Status divide(Call *call, Rows rows) {
    TAKES(2, 2);
    const Tensor *divisors = call->inputs + 1;
    if (holds_indices(divisors) && count_of(call->inputs))
        for (int64_t i = count_of(divisors) - 1; i >= 0; i--)
            REQUIRE(index_at(divisors, i), "an integer is divided by zero");
    return apply(call, 2, rows, 0, CHEAP);
}

/* with_sign_of turns C's remainder into the one that has the divisor's sign. */
#define with_sign_of(b, rest) ((rest) && ((rest) < 0) != (b < 0) ? (rest) + b : (rest))

/* clang-format off */
SUM_OR_PRODUCT(Add, +) SUM_OR_PRODUCT(Sub, -) SUM_OR_PRODUCT(Mul, *)
EXTREME(Max, >) EXTREME(Min, <)
DIVISION(Div, a / b, b == -1 ? (int64_t)-(uint64_t)a : a / b)
DIVISION(Mod, with_sign_of(b, IN(fmod)(a, b)), b == -1 ? 0 : with_sign_of(b, a % b))
DIVISION(Remainder, IN(fmod)(a, b), b == -1 ? 0 : a % b) /* This is ONNX's Mod with `fmod`. */
COMPARISON(Equal, ==) COMPARISON(Less, <) COMPARISON(LessOrEqual, <=)
COMPARISON(Greater, >) COMPARISON(GreaterOrEqual, >=)
LOGIC(And, &) LOGIC(Or, |) LOGIC(Xor, ^)

BINARY(Pow_float, float, float, IN(pow)(a, b))
BINARY(Pow_double, double, double, IN(pow)(a, b))
OPERATOR(Pow, 2, 0, DEAR, FLOATS(Pow))

#define CHOICE(T) \
    ROW(choose_##T) { \
        T *restrict y = (T *)at[0]; \
        const char *condition = at[1], *yes = at[2], *no = at[3]; \
        const int64_t step = steps[1], yes_step = steps[2], no_step = steps[3]; \
        for (int64_t i = 0; i < n; i++) \
            memcpy(y + i, condition[i * step] ? yes + i * yes_step : no + i * no_step, sizeof *y); \
    }
CHOICE(uint8_t) CHOICE(uint16_t) CHOICE(uint32_t) CHOICE(uint64_t)

static Status Where(Call *call) {
    static Row *const rows[] = {[1] = choose_uint8_t, [2] = choose_uint16_t, [4] = choose_uint32_t,
                                [8] = choose_uint64_t};
    /* clang-format on */
    TAKES(3, 3);
    const Tensor *x = call->inputs;
    REQUIRE(x->type == BOOL && x[1].type == x[2].type, "its operands have the wrong types");
    return map(call, x[1].type, rows[size_of(x[1].type)], NULL, CHEAP);
}

/* The job is the two types. */
ROW(convert) {
    const ElementType from = ((const ElementType *)job)[0], to = ((const ElementType *)job)[1];
    for (int64_t done = 0; done < n; done += BATCH) {
        const int64_t count = min(n - done, BATCH);
        const char *x = at[1] + done * steps[1];
        char *y = at[0] + done * steps[0];
        double reals[BATCH];
        int64_t integers[BATCH];
        /* A double holds each integer of up to 32 bits, and is the quicker way to a float. */
        if (is_float(from) || (is_float(to) && from != INT64))
            load_reals(from, x, steps[1], count, reals), store_reals(to, reals, count, y);
        else
            load_integers(from, x, steps[1], count, integers),
                store_integers(to, integers, count, y);
    }
}

static Status Cast(Call *call) {
    TAKES(1, 1);
    const int64_t to = int_attribute(call, 0, 0);
    REQUIRE(size_of(to), "there is no such type");
    return map(call, to, convert, (ElementType[]){call->inputs->type, to}, 2 * CHEAP);
}

#define ENTRY(name, ...) {#name, name},

/* clang-format off */
const Operator ELEMENTWISE_OPERATORS[] = {
    ENTRY(Add) ENTRY(Sub) ENTRY(Mul) ENTRY(Div) ENTRY(Mod) ENTRY(Remainder) ENTRY(Pow) ENTRY(Max)
    ENTRY(Min) ENTRY(Abs) ENTRY(Neg) ENTRY(Sign) ENTRY(And) ENTRY(Or) ENTRY(Xor) ENTRY(Where)
    ENTRY(Equal) ENTRY(Less) ENTRY(LessOrEqual) ENTRY(Greater) ENTRY(GreaterOrEqual)
    EACH_REAL_FUNCTION(ENTRY)
    {"Cast", Cast, .attributes = {{"to", INT64}}},
    {NULL},
};
/* clang-format on */

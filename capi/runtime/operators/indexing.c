/* This file holds the operators that read or make indices. An index may count from the back. */
#include "numbers.h"
#include "parallel.h"
#include "walk.h"

static const char OUTSIDE[] = "an index is outside its axis";

static Status check_indices(const Tensor *indices, int64_t size) {
    REQUIRE(holds_indices(indices), "its indices are not integers");
    for (int64_t i = count_of(indices) - 1; i >= 0; i--)
        REQUIRE(index_at(indices, i) >= -size && index_at(indices, i) < size, OUTSIDE);
    return NULL;
}

static int64_t from_front(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

/* copy_piece spares the pieces of one element a call of memcpy. */
static void copy_piece(char *to, const char *from, int64_t bytes) {
    if (bytes == 4) memcpy(to, from, 4);
    else if (bytes == 8) memcpy(to, from, 8);
    else if (bytes == 1) *to = *from;
    else memcpy(to, from, bytes);
}

static Status copy_of(Call *call, const Tensor *x, char **y) {
    TRY(make_result(call, x->type, x->rank, x->shape, y));
    memcpy(*y, x->data, bytes_of(x));
    return NULL;
}

typedef struct {
    const Tensor *indices;
    const char *x;
    char *y;
    int64_t size, count, piece_bytes, pieces, items;
} Gathering;

static void gather_pieces(const void *job, int64_t item, void *scratch) {
    const Gathering g = *(const Gathering *)job;
    const int64_t first = part_start(g.pieces, g.items, item);
    const int64_t stop = part_start(g.pieces, g.items, item + 1);
    for (int64_t at = first, outer = at / g.count, i = at % g.count; at < stop; at++) {
        const int64_t source = outer * g.size + from_front(index_at(g.indices, i), g.size);
        copy_piece(g.y + at * g.piece_bytes, g.x + source * g.piece_bytes, g.piece_bytes);
        if (++i == g.count) i = 0, outer++;
    }
}

static Status Gather(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs, *indices = x + 1;
    int64_t axis;
    TRY(resolve_axis(int_attribute(call, 0, 0), x->rank, &axis));
    TRY(check_indices(indices, x->shape[axis]));
    List shape = {0};
    for (int64_t own = 0; own < x->rank; own++)
        if (own != axis) shape.at[shape.count++] = x->shape[own];
        else copy_shape(shape.at + shape.count, indices), shape.count += indices->rank;
    Gathering g = {indices, x->data, .size = x->shape[axis], .count = count_of(indices)};
    TRY(make_result(call, x->type, shape.count, shape.at, &g.y));
    const int64_t total = product_of(shape.at, shape.count);
    if (!total) return NULL;
    g.piece_bytes = inside_of(x, axis) * size_of(x->type), g.pieces = total / inside_of(x, axis);
    const int64_t workers = workers_for(call, total / 4 + g.pieces);
    g.items = workers == 1 ? 1 : min(g.pieces, 4 * workers);
    return parallel_for(call, gather_pieces, &g, g.items, workers, 0);
}

/* An indexed walk has three streams: a dense array, its indices, and the array that they index,
 * which stands still along the axis. */
typedef struct {
    ElementType type, index_type;
    int64_t size, step;
} Indexed;

#define EACH_INDEXED(name, action)                                                            \
    static void name(const void *job, char *const *at, const int64_t *steps, int64_t count) { \
        const Indexed own = *(const Indexed *)job;                                            \
        const Tensor indices = {at[1], own.index_type};                                       \
        for (int64_t i = 0; i < count; i++) {                                                 \
            char *dense = at[0] + i * steps[0];                                               \
            const int64_t index = from_front(index_at(&indices, i), own.size);                \
            char *indexed = at[2] + i * steps[2] + index * own.step;                          \
            action;                                                                           \
        }                                                                                     \
    }
EACH_INDEXED(pick, copy_piece(dense, indexed, size_of(own.type)))
EACH_INDEXED(put, copy_piece(indexed, dense, size_of(own.type)))
EACH_INDEXED(add_floats, *(float *)indexed += *(float *)dense)
EACH_INDEXED(add_doubles, *(double *)indexed += *(double *)dense)
EACH_INDEXED(add_int32s, *(uint32_t *)indexed += *(uint32_t *)dense)
EACH_INDEXED(add_int64s, *(uint64_t *)indexed += *(uint64_t *)dense)

/* begin_indexed_walk checks the first two operands, and walks over the indices. */
static Status begin_indexed_walk(Call *call, const void *dense, const void *indexed, Walk *walk,
                                 Indexed *job) {
    const Tensor *x = call->inputs, *indices = x + 1;
    int64_t axis, steps[MAX_RANK];
    TRY(resolve_axis(int_attribute(call, 0, 0), x->rank, &axis));
    REQUIRE(indices->rank == x->rank, "its indices have another rank than its operand");
    for (int64_t other = 0; other < x->rank; other++)
        REQUIRE(other == axis || indices->shape[other] <= x->shape[other], OUTSIDE);
    TRY(check_indices(indices, x->shape[axis]));
    dense_steps(x, steps);
    *job = (Indexed){x->type, indices->type, x->shape[axis], steps[axis]};
    steps[axis] = 0;
    begin_walk(walk, indices->rank, indices->shape);
    add_tensor(walk, &(Tensor){dense, x->type, indices->rank, indices->shape});
    add_tensor(walk, indices);
    add_stream(walk, indexed, steps);
    return NULL;
}

static Status GatherElements(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    void *y;
    Walk walk;
    Indexed job;
    TRY(make_result(call, x->type, x[1].rank, x[1].shape, &y));
    TRY(begin_indexed_walk(call, y, x->data, &walk, &job));
    return walk_rows(call, &walk, pick, &job, 4);
}

/* ScatterElements adds its updates if `adds` is set. Otherwise the last write to a place wins. */
static Status ScatterElements(Call *call) {
    static Row *const sums[UINT64 + 1] = {[FLOAT32] = add_floats,
                                          [FLOAT64] = add_doubles,
                                          [INT32] = add_int32s,
                                          [INT64] = add_int64s};
    TAKES(3, 3);
    const Tensor *x = call->inputs, *updates = x + 2;
    Row *row = int_attribute(call, 1, 0) ? sums[x->type] : put;
    REQUIRE(row && updates->type == x->type && has_shape(updates, x[1].rank, x[1].shape),
            "its updates do not fit");
    char *y;
    Walk walk;
    Indexed job;
    TRY(copy_of(call, x, &y));
    TRY(begin_indexed_walk(call, updates->data, y, &walk, &job));
    return walk_rows(NULL, &walk, row, &job, 0);
}

/* shape_of_pieces gives the shape of what the tuples on the indices' last axis pick. */
static Status shape_of_pieces(const Tensor *x, const Tensor *indices, List *shape) {
    REQUIRE(holds_indices(indices) && indices->rank && indices->shape[indices->rank - 1] <= x->rank,
            "its indices do not fit its operand");
    copy_shape(shape->at, indices);
    shape->count = indices->rank - 1;
    for (int64_t axis = indices->shape[indices->rank - 1]; axis < x->rank; axis++)
        shape->at[shape->count++] = x->shape[axis];
    return NULL;
}

/* move_pieces copies between the pieces of `whole` that the indices name, and a dense array. */
static Status move_pieces(const Tensor *x, char *whole, char *dense, bool to_whole) {
    const Tensor *indices = x + 1;
    const int64_t depth = indices->shape[indices->rank - 1];
    const int64_t bytes = inside_of(x, depth - 1) * size_of(x->type);
    const int64_t pieces = bytes ? product_of(indices->shape, indices->rank - 1) : 0;
    for (int64_t piece = 0; piece < pieces; piece++, dense += bytes) {
        int64_t place = 0;
        for (int64_t axis = 0; axis < depth; axis++) {
            const int64_t index = index_at(indices, piece * depth + axis), size = x->shape[axis];
            REQUIRE(index >= -size && index < size, OUTSIDE);
            place = place * size + from_front(index, size);
        }
        if (to_whole) copy_piece(whole + place * bytes, dense, bytes);
        else copy_piece(dense, whole + place * bytes, bytes);
    }
    return NULL;
}

/* GatherND has no batch axes. */
static Status GatherND(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    List shape;
    char *y;
    TRY(shape_of_pieces(x, x + 1, &shape));
    TRY(make_result(call, x->type, shape.count, shape.at, &y));
    return move_pieces(x, (char *)x->data, y, false);
}

/* ScatterND has no reduction. */
static Status ScatterND(Call *call) {
    TAKES(3, 3);
    const Tensor *x = call->inputs;
    List shape;
    char *y;
    TRY(shape_of_pieces(x, x + 1, &shape));
    REQUIRE(x[2].type == x->type && has_shape(x + 2, shape.count, shape.at),
            "its updates do not fit");
    TRY(copy_of(call, x, &y));
    return move_pieces(x, y, (char *)x[2].data, true);
}

/* NonZero takes booleans, with at least one axis. */
static Status NonZero(Call *call) {
    const Tensor *x = call->inputs;
    REQUIRE(x->type == BOOL && x->rank, "it takes an array of booleans");
    const uint8_t *flags = x->data;
    const int64_t total = count_of(x);
    int64_t found = 0, *y;
    for (int64_t i = 0; i < total; i++) found += flags[i] != 0;
    TRY(make_result(call, INT64, 2, (int64_t[]){x->rank, found}, &y));
    for (int64_t i = 0, n = 0; i < total && n < found; i++) {
        if (!flags[i]) continue;
        for (int64_t axis = x->rank - 1, rest = i; axis >= 0; rest /= x->shape[axis--])
            y[axis * found + n] = rest % x->shape[axis];
        n++;
    }
    return NULL;
}

typedef struct {
    int64_t key, index;
} Entry;

static bool is_after(Entry a, Entry b) {
    return a.key != b.key ? a.key > b.key : a.index > b.index;
}

/* sift puts an entry in the place of a heap's node. The root is the entry that comes last. */
static void sift(Entry *heap, int64_t size, int64_t node, Entry entry) {
    for (int64_t child; (child = 2 * node + 1) < size; node = child) {
        child += child + 1 < size && is_after(heap[child + 1], heap[child]);
        if (!is_after(heap[child], entry)) break;
        heap[node] = heap[child];
    }
    heap[node] = entry;
}

/* load_keys gives integers in the order of some numbers. NaN is the greatest. */
static void load_keys(ElementType type, const char *x, int64_t count, int64_t *keys) {
    if (!is_float(type)) return load_integers(type, x, size_of(type), count, keys);
    double reals[BATCH];
    load_reals(type, x, size_of(type), count, reals);
    memcpy(keys, reals, count * sizeof *keys);
    for (int64_t i = 0; i < count; i++)
        keys[i] = reals[i] != reals[i] ? INT64_MAX : keys[i] < 0 ? INT64_MIN - keys[i] : keys[i];
}

typedef struct {
    const Tensor *x;
    int64_t *y, length, count;
    bool largest;
} Ranking;

static void rank_row(const void *job, int64_t row, void *scratch) {
    const Ranking r = *(const Ranking *)job;
    const int64_t size = size_of(r.x->type);
    Entry *heap = scratch;
    int64_t keys[BATCH];
    for (int64_t i = 0; i < r.count; i++) heap[i] = (Entry){INT64_MAX, INT64_MAX};
    for (int64_t i = 0; i < r.length; i++) {
        if (i % BATCH == 0)
            load_keys(r.x->type, (const char *)r.x->data + (row * r.length + i) * size,
                      min(r.length - i, BATCH), keys);
        const Entry entry = {r.largest ? ~keys[i % BATCH] : keys[i % BATCH], i};
        if (is_after(heap[0], entry)) sift(heap, r.count, 0, entry);
    }
    for (int64_t left = r.count - 1; left >= 0; left--)
        r.y[row * r.count + left] = heap[0].index, sift(heap, left, 0, heap[left]);
}

/* TopPlaces(x, count) gives the indices of ONNX's TopK along the last axis, in order. */
static Status TopPlaces(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    REQUIRE(x->rank && x->type != UINT64 && holds_indices(x + 1) && count_of(x + 1) == 1,
            "it takes rows and one count");
    Ranking r = {x, NULL, x->shape[x->rank - 1], index_at(x + 1, 0), int_attribute(call, 0, 1)};
    REQUIRE(r.count >= 0 && r.count <= r.length, "its count is more than a row has");
    int64_t shape[MAX_RANK];
    copy_shape(shape, x);
    shape[x->rank - 1] = r.count;
    TRY(make_result(call, INT64, x->rank, shape, &r.y));
    return parallel_for(call, rank_row, &r, r.count ? count_of(x) / r.length : 0,
                        workers_for(call, 4 * count_of(x)), r.count * sizeof(Entry));
}

const Operator INDEXING_OPERATORS[] = {
    {"Gather", Gather, .attributes = {{"axis", INT64}}},
    {"GatherElements", GatherElements, .attributes = {{"axis", INT64}}},
    {"GatherND", GatherND},
    {"NonZero", NonZero},
    {"ScatterElements", ScatterElements, .attributes = {{"axis", INT64}, {"adds", INT64}}},
    {"ScatterND", ScatterND},
    {"TopPlaces", TopPlaces, .attributes = {{"largest", INT64}}},
    {NULL},
};

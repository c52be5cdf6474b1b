/* This file holds the operators that change a shape, or move elements by their places alone. */
#include "numbers.h"
#include "parallel.h"
#include "walk.h"

/* gather_strided makes a result of this shape from elements that lie `steps` apart. */
static Status gather_strided(Call *call, int64_t rank, const int64_t *shape, int64_t offset,
                             const int64_t *steps) {
    const Tensor *x = call->inputs;
    Tensor y = {NULL, x->type, rank, shape};
    TRY(make_result(call, y.type, rank, shape, &y.data));
    if (!count_of(&y)) return NULL;
    Walk walk;
    begin_walk(&walk, rank, shape);
    add_tensor(&walk, &y);
    add_stream(&walk, (const char *)x->data + offset, steps);
    return copy_elements(call, &walk, size_of(x->type));
}

static Status Identity(Call *call) {
    return share_operand(call, call->inputs->rank, call->inputs->shape);
}

/* Shape gives all the sizes. */
static Status Shape(Call *call) {
    int64_t *sizes;
    TRY(make_result(call, INT64, 1, &call->inputs->rank, &sizes));
    copy_shape(sizes, call->inputs);
    return NULL;
}

static Status Reshape(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    List shape;
    TRY(read_list(x + 1, MAX_RANK, &shape));
    int64_t *rest = NULL, taken = 1;
    for (int64_t axis = 0; axis < shape.count; axis++) {
        int64_t *size = shape.at + axis;
        if (!*size && !int_attribute(call, 0, 0)) {
            REQUIRE(axis < x->rank, "it copies a size that its operand lacks");
            *size = x->shape[axis];
        }
        REQUIRE(*size >= 0 || (*size == -1 && !rest), "its result has a negative size");
        if (*size < 0) rest = size;
        else taken = times(taken, *size);
    }
    REQUIRE(rest ? taken : taken == count_of(x), "it cannot give its operand that shape");
    if (rest) *rest = count_of(x) / taken;
    return share_operand(call, shape.count, shape.at);
}

static Status Unsqueeze(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    const int64_t rank = x->rank + count_of(x + 1);
    REQUIRE(rank <= MAX_RANK, "its result has too many axes");
    List axes, shape;
    unsigned added;
    TRY(read_axes(x + 1, rank, &axes, &added));
    for (int64_t axis = 0, own = 0; axis < rank; axis++)
        shape.at[axis] = added >> axis & 1 ? 1 : x->shape[own++];
    return share_operand(call, rank, shape.at);
}

static Status Squeeze(Call *call) {
    const Tensor *x = call->inputs;
    List axes = {0}, shape = {0};
    unsigned dropped = 0;
    if (call->input_count > 1) TRY(read_axes(x + 1, x->rank, &axes, &dropped));
    for (int64_t axis = 0; axis < x->rank; axis++)
        if (axes.count ? !(dropped >> axis & 1) : x->shape[axis] != 1)
            shape.at[shape.count++] = x->shape[axis];
        else REQUIRE(x->shape[axis] == 1, "it drops an axis whose size is not 1");
    return share_operand(call, shape.count, shape.at);
}

static Status Expand(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs;
    List shape;
    TRY(read_list(x + 1, MAX_RANK, &shape));
    TRY(broadcast(&shape, x->rank, x->shape));
    if (has_shape(x, shape.count, shape.at)) return Identity(call);
    int64_t steps[MAX_RANK] = {0}, *own = steps + shape.count - x->rank;
    dense_steps(x, own);
    for (int64_t axis = 0; axis < x->rank; axis++) own[axis] *= x->shape[axis] != 1;
    return gather_strided(call, shape.count, shape.at, 0, steps);
}

static Status Transpose(Call *call) {
    const Tensor *x = call->inputs;
    const Attribute perm = call->attributes[0];
    REQUIRE(!perm.count || perm.count == x->rank, "it orders another number of axes");
    List order = {0};
    unsigned seen;
    TRY(read_axes(&(Tensor){perm.ints, INT64, 1, &perm.count}, x->rank, &order, &seen));
    int64_t own[MAX_RANK], shape[MAX_RANK], steps[MAX_RANK];
    dense_steps(x, own);
    for (int64_t axis = 0; axis < x->rank; axis++) {
        const int64_t source = perm.count ? order.at[axis] : x->rank - 1 - axis;
        shape[axis] = x->shape[source], steps[axis] = own[source];
    }
    return gather_strided(call, x->rank, shape, 0, steps);
}

/* Slice takes all five of its operands. */
static Status Slice(Call *call) {
    TAKES(5, 5);
    const Tensor *x = call->inputs;
    List starts, ends, axes, strides;
    unsigned seen;
    TRY(read_list(x + 1, MAX_RANK, &starts));
    TRY(read_list(x + 2, MAX_RANK, &ends));
    TRY(read_axes(x + 3, x->rank, &axes, &seen));
    TRY(read_list(x + 4, MAX_RANK, &strides));
    REQUIRE(starts.count == axes.count && ends.count == axes.count && strides.count == axes.count,
            "its lists differ in length");
    int64_t shape[MAX_RANK], steps[MAX_RANK], offset = 0;
    copy_shape(shape, x);
    dense_steps(x, steps);
    for (int64_t i = 0; i < axes.count; i++) {
        const int64_t axis = axes.at[i], size = shape[axis], back = strides.at[i] < 0;
        const int64_t stride = max(min(strides.at[i], size + 1), -size - 1);
        REQUIRE(stride, "its step is 0");
        int64_t start = starts.at[i] + (starts.at[i] < 0) * size;
        int64_t end = ends.at[i] + (ends.at[i] < 0) * size;
        /* ONNX Runtime takes the greatest number as the far end, whichever way a slice goes. */
        if (back && (end == INT32_MAX || end == INT64_MAX)) end = -1;
        start = min(max(start, 0), size - back), end = min(max(end, -back), size - back);
        shape[axis] = divide_up(max(back ? start - end : end - start, 0), back ? -stride : stride);
        offset += start * steps[axis], steps[axis] *= stride;
    }
    return gather_strided(call, x->rank, shape, offset, steps);
}

/* Split(x, sizes) gives only the piece with the number `part`. */
static Status Split(Call *call) {
    TAKES(2, 2);
    const Tensor *x = call->inputs, *sizes = x + 1;
    const int64_t part = int_attribute(call, 1, 0);
    int64_t axis, start = 0, total = 0, shape[MAX_RANK], steps[MAX_RANK];
    TRY(resolve_axis(int_attribute(call, 0, 0), x->rank, &axis));
    REQUIRE(holds_indices(sizes) && part >= 0 && part < count_of(sizes), "it has no such part");
    for (int64_t i = 0; i < count_of(sizes); total += index_at(sizes, i++)) {
        const int64_t size = index_at(sizes, i);
        REQUIRE(size >= 0 && size <= x->shape[axis] - total, "its parts do not make up the axis");
        if (i == part) start = total;
    }
    REQUIRE(total == x->shape[axis], "its parts do not make up the axis");
    copy_shape(shape, x);
    dense_steps(x, steps);
    shape[axis] = index_at(sizes, part);
    return gather_strided(call, x->rank, shape, start * steps[axis], steps);
}

static Status Concat(Call *call) {
    const Tensor *parts = call->inputs;
    int64_t axis, shape[MAX_RANK], steps[MAX_RANK], total = 0;
    TRY(resolve_axis(int_attribute(call, 0, 0), parts->rank, &axis));
    copy_shape(shape, parts);
    for (const Tensor *x = parts; x < parts + call->input_count; x++) {
        REQUIRE(x->type == parts->type && x->rank == parts->rank, "its parts cannot be joined");
        total += shape[axis] = x->shape[axis];
        REQUIRE(has_shape(x, parts->rank, shape), "its parts cannot be joined");
    }
    shape[axis] = total;
    char *y;
    TRY(make_result(call, parts->type, parts->rank, shape, &y));
    if (!product_of(shape, parts->rank)) return NULL;
    dense_steps(&(Tensor){y, parts->type, parts->rank, shape}, steps);
    for (const Tensor *x = parts; x < parts + call->input_count; x++) {
        Walk walk;
        begin_walk(&walk, x->rank, x->shape);
        add_stream(&walk, y, steps);
        add_tensor(&walk, x);
        TRY(copy_elements(call, &walk, size_of(x->type)));
        y += x->shape[axis] * steps[axis];
    }
    return NULL;
}

/* Pad(x, pads, fill) takes a pair of pads for every axis. A negative one cuts first. */
typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } PadMode;

typedef struct {
    const char *x, *fill;
    char *y;
    PadMode mode;
    int64_t element_size, rank, rows, items;
    int64_t before[MAX_RANK], kept[MAX_RANK], shape[MAX_RANK], steps[MAX_RANK];
} Padding;

/* source_of gives the index that a place of the result reads on an axis, or -1 for the fill. */
static int64_t source_of(const Padding *p, int64_t axis, int64_t place) {
    const int64_t at = place - p->before[axis], size = p->kept[axis];
    if (at >= 0 && at < size) return at;
    if (p->mode == PAD_CONSTANT) return -1;
    if (p->mode == PAD_EDGE) return at < 0 ? 0 : size - 1;
    const int64_t period = p->mode == PAD_WRAP ? size : 2 * size - 2;
    const int64_t phase = (at % period + period) % period;
    return phase < size ? phase : period - phase;
}

static void fill(const Padding *p, char *y, int64_t bytes) {
    if (bytes) memcpy(y, p->fill, p->element_size);
    for (int64_t done = p->element_size; done < bytes; done *= 2)
        memcpy(y + done, y, min(done, bytes - done));
}

/* A row lies along the last axis that is padded. The axes after that one move as a whole. */
static void pad_row(const Padding *p, int64_t row) {
    const int64_t last = p->rank - 1, unit = p->steps[last], length = p->shape[last];
    const int64_t first = p->before[last], stop = first + p->kept[last];
    char *y = p->y + row * length * unit;
    int64_t offset = 0;
    for (int64_t axis = last - 1; axis >= 0; row /= p->shape[axis--]) {
        const int64_t source = source_of(p, axis, row % p->shape[axis]);
        if (source < 0) return fill(p, y, length * unit);
        offset += source * p->steps[axis];
    }
    if (stop > first) memcpy(y + first * unit, p->x + offset, (stop - first) * unit);
    if (p->mode == PAD_CONSTANT)
        fill(p, y, first * unit), fill(p, y + stop * unit, (length - stop) * unit);
    else
        for (int64_t at = first ? 0 : stop; at < length; at = at + 1 == first ? stop : at + 1)
            memcpy(y + at * unit, p->x + offset + source_of(p, last, at) * unit, unit);
}

static void pad_rows(const void *job, int64_t item, void *scratch) {
    const Padding *p = job;
    const int64_t stop = part_start(p->rows, p->items, item + 1);
    for (int64_t row = part_start(p->rows, p->items, item); row < stop; row++) pad_row(p, row);
}

static Status Pad(Call *call) {
    TAKES(3, 3);
    const Tensor *x = call->inputs;
    const int64_t mode = int_attribute(call, 0, PAD_CONSTANT);
    List pads;
    TRY(read_list(x + 1, 2 * MAX_RANK, &pads));
    REQUIRE(pads.count == 2 * x->rank && x[2].type == x->type && count_of(x + 2) == 1 &&
                mode >= PAD_CONSTANT && mode <= PAD_WRAP,
            "its pads, fill or mode do not fit its operand");
    Padding p = {.fill = x[2].data, .mode = mode, .element_size = size_of(x->type)};
    dense_steps(x, p.steps);
    int64_t offset = 0;
    for (int64_t axis = 0; axis < x->rank; axis++) {
        const int64_t before = pads.at[axis], after = pads.at[x->rank + axis],
                      size = x->shape[axis];
        REQUIRE(min(before, after) >= -MAX_ELEMENTS && max(before, after) <= MAX_ELEMENTS,
                "its pads are out of range");
        p.shape[axis] = size + before + after, p.before[axis] = min(max(before, 0), p.shape[axis]);
        p.kept[axis] = max(size + min(before, 0) + min(after, 0), 0);
        if (p.kept[axis]) offset -= min(before, 0) * p.steps[axis];
        REQUIRE(p.kept[axis] || !p.shape[axis] || mode == PAD_CONSTANT, "it has no edge to repeat");
        REQUIRE(p.kept[axis] > 1 || p.shape[axis] <= p.kept[axis] || mode != PAD_REFLECT,
                "it cannot reflect an axis of one element");
        if (before || after) p.rank = axis + 1;
    }
    if (!p.rank) return Identity(call);
    TRY(make_result(call, x->type, x->rank, p.shape, &p.y));
    const int64_t count = product_of(p.shape, x->rank), workers = workers_for(call, count / 2);
    if (!count) return NULL;
    p.x = (const char *)x->data + (product_of(p.kept, x->rank) ? offset : 0);
    p.rows = product_of(p.shape, p.rank - 1), p.items = min(p.rows, 4 * workers);
    return parallel_for(call, pad_rows, &p, p.items, workers, 0);
}

/* Range takes integers alone. */
static Status Range(Call *call) {
    TAKES(3, 3);
    int64_t given[3];
    for (int i = 0; i < 3; i++) {
        REQUIRE(holds_indices(call->inputs + i) && count_of(call->inputs + i) == 1,
                "it takes three integers");
        given[i] = index_at(call->inputs + i, 0);
    }
    const int64_t start = given[0], limit = given[1], step = given[2];
    REQUIRE(step, "its step is 0");
    const uint64_t distance = step > 0 ? (uint64_t)limit - start : (uint64_t)start - limit;
    const uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    const bool is_empty = step > 0 ? limit <= start : limit >= start;
    REQUIRE(is_empty || distance / stride < MAX_ELEMENTS, NO_MEMORY);
    const int64_t count = is_empty ? 0 : (distance - 1) / stride + 1;
    const ElementType type = call->inputs->type;
    char *y;
    TRY(make_result(call, type, 1, &count, &y));
    for (int64_t done = 0; done < count; done += BATCH) {
        int64_t batch[BATCH];
        for (int64_t i = 0; i < BATCH; i++) batch[i] = start + (uint64_t)step * (done + i);
        store_integers(type, batch, min(count - done, BATCH), y + done * size_of(type));
    }
    return NULL;
}

const Operator SHAPE_OPERATORS[] = {
    {"Reshape", Reshape, .attributes = {{"allowzero", INT64}}},
    {"Concat", Concat, .attributes = {{"axis", INT64}}},
    {"Expand", Expand},
    {"Identity", Identity},
    {"Pad", Pad, .attributes = {{"mode", INT64}}},
    {"Range", Range},
    {"Shape", Shape},
    {"Slice", Slice},
    {"Split", Split, .attributes = {{"axis", INT64}, {"part", INT64}}},
    {"Squeeze", Squeeze},
    {"Transpose", Transpose, .attributes = {{"perm", INT64}}},
    {"Unsqueeze", Unsqueeze},
    {NULL},
};

/* Recurrence(sums, matrix, state, extra) runs one direction of a recurrent layer.
 *
 * `sums` is (steps, batch, gates * width), and holds what the inputs and the biases add to the
 * gates, in ONNX's order. `matrix` is (width, gates * width), and multiplies the state. For an
 * LSTM, `extra` is the first cell state. For a GRU it is the bias inside the reset gate's product,
 * for each item.
 *
 * The result is (steps + 1, batch, width): the state after each step, and then `extra` at the end.
 */
#include "image.h"
#include "vectors.h"

enum { CELL, REVERSED };
typedef enum { CELL_TANH, CELL_RELU, CELL_IDENTITY, CELL_LSTM, CELL_GRU, CELL_COUNT } Cell;

static vec activated(ActivationKind kind, vec x) {
    activate(&(Epilogue){kind}, 0, &x, 1);
    return x;
}

static vec gate(vec x) { return activated(ACTIVATION_KIND_SIGMOID, x); }
static vec squashed(vec x) { return activated(ACTIVATION_KIND_TANH, x); }

/* advance makes one item's next state. `own` holds the products of its state with the matrix. */
static void advance(Cell cell, int64_t width, const float *sums, const float *own,
                    const float *state, float *extra, float *next) {
    for (int64_t at = 0; at < width; at += LANES) {
        const int64_t n = min(width - at, LANES);
#define AT(array, index) load_some(array + (index) * width + at, n)
#define SUM(index) (AT(sums, index) + AT(own, index))
        vec y = SUM(0);
        if (cell == CELL_TANH) y = squashed(y);
        else if (cell == CELL_RELU) y = max_floats(y, ZERO);
        else if (cell == CELL_LSTM) {
            const vec kept = gate(SUM(2)) * AT(extra, 0) + gate(y) * squashed(SUM(3));
            store_some(extra + at, kept, n);
            y = gate(SUM(1)) * squashed(kept);
        } else if (cell == CELL_GRU) {
            const vec fresh = squashed(AT(sums, 2) + gate(SUM(1)) * (AT(own, 2) + AT(extra, 0)));
            y = fresh + gate(y) * (AT(state, 0) - fresh);
        }
        store_some(next + at, y, n);
    }
}

static Status run(Call *call) {
    TAKES(4, 4);
    const Tensor *x = call->inputs;
    const int64_t cell = int_attribute(call, CELL, -1);
    REQUIRE(cell >= 0 && cell < CELL_COUNT && x->rank == 3 && x[1].rank == 2,
            "its operands do not fit");
    const int64_t steps = x->shape[0], batch = x->shape[1], width = x[1].shape[0];
    const int64_t columns = (cell == CELL_LSTM ? 4 : cell == CELL_GRU ? 3 : 1) * width;
    REQUIRE(steps && batch && width, "it cannot take an empty operand");
    const vec *sums, *matrix, *first, *given;
    TRY(read_floats(call, 0, 3, (int64_t[]){steps, batch, columns}, &sums));
    TRY(read_floats(call, 1, 2, (int64_t[]){width, columns}, &matrix));
    TRY(read_floats(call, 2, 2, (int64_t[]){batch, width}, &first));
    TRY(read_floats(call, 3, 2, (int64_t[]){batch, width}, &given));
    float *y;
    void *packed, *scratch;
    TRY(make_result(call, FLOAT32, 3, (int64_t[]){steps + 1, batch, width}, &y));
    TRY(take_scratch(call, divide_up(columns, LANES) * width * VECTOR_BYTES, &packed));
    TRY(take_scratch(call, batch * columns * sizeof(float), &scratch));
    float *own = scratch, *extra = memcpy(y + steps * batch * width, given, bytes_of(x + 3));
    vec *panels = packed;
    for (int64_t left = 0; left < columns; left += PANEL_COLUMNS)
        pack_panel((const float *)matrix + left, columns, width, min(columns - left, PANEL_COLUMNS),
                   panels + left / LANES * width);
    const float *state = (const float *)first;
    for (int64_t done = 0; done < steps; done++) {
        const int64_t step = int_attribute(call, REVERSED, 0) ? steps - 1 - done : done;
        for (int64_t left = 0; left < columns; left += PANEL_COLUMNS)
            multiply_rows((Factors){state, own + left, batch, width, columns}, width,
                          panels + left / LANES * width, min(columns - left, PANEL_COLUMNS), false);
        float *next = y + step * batch * width;
        for (int64_t i = 0; i < batch; i++)
            advance(cell, width, (const float *)sums + (step * batch + i) * columns,
                    own + i * columns, state + i * width, extra + i * width, next + i * width);
        state = next;
    }
    return NULL;
}

const Operator RECURRENCE = {
    "Recurrence", run, FLOAT32, {[CELL] = {"cell", INT64}, [REVERSED] = {"reversed", INT64}}};

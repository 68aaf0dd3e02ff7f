// A stage of LeNet7, and its two gradients. methods/lenet7/quick.py has the definitions.
// A vector holds 8 channels. The first stage has one vector of outputs, and the second has three.

#include "lanes.h"
#include "tasks.h"

enum { MAPS, KERNEL_WEIGHTS, BIAS, GATES = BIAS, COTANGENT };
enum { SIZE = 5, FRAMES_A_TASK = 5 };

typedef float Eight __attribute__((vector_size(32), aligned(4)));
typedef int EightInts __attribute__((vector_size(32), aligned(4)));

#define DIM(argument, axis) ARGUMENT(argument)->dims[axis]
#define SIZES                                                                                          \
  const long time = DIM(MAPS, 0), side = DIM(MAPS, 1), channels = DIM(MAPS, 3), out = side - SIZE + 1, \
             half = out / 2
#define EACH_FRAME(t) for (long t = task * FRAMES_A_TASK; t < least((task + 1) * FRAMES_A_TASK, time); t++)
#define FRAME_TASKS ((DIM(MAPS, 0) + FRAMES_A_TASK - 1) / FRAMES_A_TASK)
#define SPREAD_BYTES (sizeof(float) * DIM(MAPS, 1) * DIM(MAPS, 1) * DIM(KERNEL_WEIGHTS, 3))

// It works on that many 2×2 `squares` at once, to fill the registers.
INLINE void pool(const Call *call, long task, const int vectors, const int squares) {
  SIZES;
  const Eight *kernel = ARGUMENT(KERNEL_WEIGHTS)->data, *bias = ARGUMENT(BIAS)->data;
  EACH_FRAME(t)
    FOR(y, half)
      for (long x = 0; x < half; x += squares) {
        Eight sums[2][4][3] = {};
        FOR(down, SIZE) {
          const float *in =
              (float *)ARGUMENT(MAPS)->data + ((t * side + 2 * y + down) * side + 2 * x) * channels;
          FOR(i, SIZE * channels)
            UNROLLED(s, squares)
              UNROLLED(corner, 4)
                UNROLLED(v, vectors) {
                  float value = in[(corner / 2 * side + corner % 2 + 2 * s) * channels + i];
                  sums[s][corner][v] += value * kernel[(down * SIZE * channels + i) * vectors + v];
                }
        }
        UNROLLED(s, squares)
          UNROLLED(v, vectors) {
            Eight total = {};
            EightInts gates = {};
            UNROLLED(corner, 4) {
              Eight sum = sums[s][corner][v] + bias[v];
              total += (Eight)((EightInts)sum & ~(sum <= 0));
              gates |= (sum > 0) & (1 << corner);
            }
            long item = ((t * half + y) * half + x + s) * vectors + v;
            ((Eight *)RESULT(0)->data)[item] = total / 4;
            ((EightInts *)RESULT(1)->data)[item] = gates;
          }
      }
}

// One frame's cotangent of the convolution's outputs.
INLINE void spread(const Call *call, long t, Eight *to, const int vectors) {
  long out = DIM(MAPS, 1) - SIZE + 1, half = out / 2;
  const EightInts *gates = ARGUMENT(GATES)->data;
  const Eight *cotangent = ARGUMENT(COTANGENT)->data;
  FOR(y, half)
    FOR(x, half)
      UNROLLED(v, vectors)
        UNROLLED(corner, 4) {
          long item = ((t * half + y) * half + x) * vectors + v;
          EightInts passed = (EightInts)(cotangent[item] / 4) & ((gates[item] & (1 << corner)) != 0);
          to[((2 * y + corner / 2) * out + 2 * x + corner % 2) * vectors + v] = (Eight)passed;
        }
}

INLINE void kernel_row(const Call *call, long down, Eight *to, const int vectors, const int taps) {
  SIZES;
  Eight *gradient = (Eight *)RESULT(0)->data + down * SIZE * channels * vectors;
  memset(gradient, 0, SIZE * channels * vectors * sizeof(Eight));
  FOR(t, time) {
    spread(call, t, to, vectors);
    for (long first = 0; first < SIZE * channels; first += taps) {
      Eight sums[5][3] = {};
      FOR(y, out) {
        const float *in = (float *)ARGUMENT(MAPS)->data + (t * side + y + down) * side * channels + first;
        FOR(x, out)
          UNROLLED(i, taps)
            UNROLLED(v, vectors) sums[i][v] += in[x * channels + i] * to[(y * out + x) * vectors + v];
      }
      UNROLLED(i, taps)
        UNROLLED(v, vectors) gradient[(first + i) * vectors + v] += sums[i][v];
    }
  }
}

static void forward(const Call *call, long task, void *unused) {
  if (DIM(KERNEL_WEIGHTS, 3) == 8) pool(call, task, 1, 2);
  else pool(call, task, 3, 1);
}

static void to_kernel(const Call *call, long down, void *scratch) {
  if (DIM(KERNEL_WEIGHTS, 3) == 8) kernel_row(call, down, scratch, 1, 5);
  else kernel_row(call, down, scratch, 3, 4);
}

// For the second stage alone, whose input is one vector.
static void to_maps(const Call *call, long task, void *scratch) {
  SIZES;
  enum { OUTPUTS = 24 };
  const float *kernel = ARGUMENT(KERNEL_WEIGHTS)->data, *to = scratch;
  Eight turned[SIZE][OUTPUTS][SIZE];
  FOR(tap, SIZE * SIZE)
    FOR(c, 8)
      FOR(o, OUTPUTS) turned[tap / SIZE][o][tap % SIZE][c] = kernel[(tap * 8 + c) * OUTPUTS + o];
  EACH_FRAME(t) {
    Eight *gradient = (Eight *)RESULT(0)->data + t * side * side;
    memset(gradient, 0, side * side * sizeof(Eight));
    spread(call, t, scratch, 3);
    FOR(y, half)
      FOR(x, out)
        FOR(down, SIZE) {
          Eight sums[2][SIZE] = {};
          FOR(o, OUTPUTS)
            UNROLLED(right, SIZE)
              UNROLLED(r, 2) {
                sums[r][right] += to[((2 * y + r) * out + x) * OUTPUTS + o] * turned[down][o][right];
              }
          UNROLLED(r, 2)
            UNROLLED(right, SIZE) gradient[(2 * y + r + down) * side + x + right] += sums[r][right];
        }
  }
}

KERNEL(lenet_stage, forward, FRAME_TASKS, 0)
KERNEL(lenet_to_kernel, to_kernel, SIZE, SPREAD_BYTES)
KERNEL(lenet_to_maps, to_maps, FRAME_TASKS, SPREAD_BYTES)

"""A program that uses each thing that a converter has to carry over."""

from tests.convert.targets import PRELUDE

FEATURES = (
    PRELUDE
    + r"""
#define NOINLINE __attribute__((noinline))
#if defined __MINGW32__ && !defined __clang__
#define WEAK /* GNU as gives references to a weak definition the wrong addends. */
#else
#define WEAK __attribute__((weak))
#endif
static unsigned history, zeros[100];
unsigned shared_common;
unsigned initialised[4] = {1, 2, 3, 4};
static unsigned char far_bytes[20 << 20];
static volatile unsigned char flag;
static volatile unsigned short half;
static _Alignas(256) char aligned[3] = {7};
static const char *const words[] = {"zero", "one", "two", "three"};
static const double halves[] = {0.5, 1.5, 2.5};
unsigned *pointers[] = {&initialised[2], &outside_table[3], &zeros[99]};
__attribute__((visibility("hidden"))) unsigned hidden = 5;
WEAK unsigned weak_value = 6;

NOINLINE static unsigned before(unsigned x) { return x + hidden; }
NOINLINE WEAK unsigned weak_function(unsigned x) { return x + weak_value; }
NOINLINE static unsigned after(unsigned x) { return before(x) * 2; }
NOINLINE static unsigned tail(unsigned x) { return weak_function(x ^ 1); }
unsigned (*const functions[])(unsigned) = {before, after, tail, weak_function};

NOINLINE unsigned choose(unsigned which, unsigned x) {
    switch (which) {
    case 0: return outside(x);
    case 1: return x + words[x & 3][1];
    case 2: return x * outside_table[1];
    case 3: return x + (int)(halves[x % 3] * 4.0);
    case 4: return functions[x & 3](x);
    case 5: return x ^ *pointers[x % 3];
    case 6: flag = 9; half = 300; return x + flag + half;
    case 7: return x + ((volatile unsigned char *)far_bytes)[(20 << 20) - 5]++;
    default: return x + shared_common++;
    }
}

__attribute__((constructor)) static void second(void) { history = history * 10 + 2; }
__attribute__((constructor)) static void third(void) { history = history * 10 + 3; }

API unsigned check(void) {
    char *volatile address = aligned;
    unsigned sum = history + ((__UINTPTR_TYPE__)address & 255) + *address;
    for (unsigned step = 0; step < 90; step++) sum = sum * 31 + choose(step % 9, step / 9);
    return sum;
}
"""
)


def features_result():
    """What `check` computes, worked out without any compiler."""
    total = 23 + 7
    for step in range(90):
        x = step // 9
        values = [
            x * 3 + 1,
            x + ord(["zero", "one", "two", "three"][x & 3][1]),
            x * 22,
            x + [2, 6, 10][x % 3],
            [x + 5, (x + 5) * 2, (x ^ 1) + 6, x + 6][x & 3],
            x ^ [3, 44, 0][x % 3],
            x + 309,
            x + x,
            x + x,
        ]
        total = (total * 31 + values[step % 9]) % (1 << 32)
    return total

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

__attribute__((constructor)) static void second(void) { history += 20; }
__attribute__((constructor)) static void third(void) { history += 3; }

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


LISTS = (
    PRELUDE
    + r"""
static volatile unsigned history;
#define NOTE(digit) history = history * 10 + digit
__attribute__((constructor)) static void plain(void) { NOTE(3); }
__attribute__((constructor(500))) static void later(void) { NOTE(2); }
__attribute__((constructor(101))) static void first(void) { NOTE(1); }
__attribute__((destructor(101))) static void last(void) { farewell(7); }
__attribute__((destructor)) static void one(void) { farewell(6); }
__attribute__((destructor)) static void other(void) { farewell(5); }
API unsigned check(void) { return history; }
"""
)

WEAK = (
    PRELUDE
    + r"""
#define NOINLINE __attribute__((noinline))
static volatile unsigned one = 1;
__attribute__((weak)) unsigned value[9] = {2};
static volatile unsigned three = 3;
NOINLINE static unsigned before(unsigned x) { return x + one; }
NOINLINE __attribute__((weak)) unsigned function(unsigned x) { return before(x) + value[0]; }
NOINLINE unsigned after(unsigned x) { return before(x) * 2 + three; }
API unsigned check(void) { return after(2) + function(1) * 10 + value[0] * 100; }
"""
)
STRONG = "unsigned value[9] = {7}; unsigned function(unsigned x) { return 5; }"

_SHARED = (
    f'extern "C" {{ {PRELUDE} }}'
    + r"""
template <class T> __attribute__((noinline)) T pick(T x) {
    static T count = 5;
    switch (x) {
    case 0: return outside(1);
    case 1: return count++;
    case 2: return outside(count);
    case 3: return 9 + outside(4);
    case 4: return count * 7;
    }
    return 0;
}
struct Thing { virtual unsigned next() { return pick(1u); } };
static unsigned next() { Thing thing, *volatile pointer = &thing; return pointer->next(); }
unsigned second();
"""
)
INLINES = (
    _SHARED + "API unsigned check() { unsigned x = next(); return x * 1000 + second(); }",
    _SHARED + "unsigned second() { unsigned x = next(); return x * 100 + pick(4u); }",
)

int area(int width, int height);

static volatile int width = 6;

int run(void) { return area(width, 7); }

static int calls;
int *counter = &calls;

int area(int width, int height) {
    ++*counter;
    return width * height;
}

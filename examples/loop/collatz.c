/* Print how many Collatz steps all the numbers up to N take together. */
#include <stdio.h>
#include <stdlib.h>

static unsigned long steps(unsigned long x) {
    unsigned long count = 0;
    while (x != 1) {
        x = x % 2 ? 3 * x + 1 : x / 2, count += 1;
    }
    return count;
}

int main(int argc, char **argv) {
    unsigned long n = argc > 1 ? strtoul(argv[1], NULL, 10) : 0, total = 0;
    for (unsigned long x = 1; x <= n; x++) total += steps(x);
    printf("%lu\n", total);
    return 0;
}

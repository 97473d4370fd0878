/* Preloaded, it kills its process just before the KILL_AT-th rename or unlink. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int left;

__attribute__((constructor)) static void start(void) {
    left = atoi(getenv("KILL_AT"));
    unsetenv("LD_PRELOAD");
}

static void step(void) {
    if (--left == 0) raise(SIGKILL);
}

int rename(const char *from, const char *to) {
    step();
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path) {
    step();
    return unlinkat(AT_FDCWD, path, 0);
}

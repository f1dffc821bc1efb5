/* Preloaded in place of the system's resolver, so that a test looks up no real name. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                struct addrinfo **found) {
    __typeof__(getaddrinfo) *system = dlsym(RTLD_NEXT, "getaddrinfo");
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    if (!strcmp(name, "endless.test"))
        for (;;) pause();
    return system(strcmp(name, "six.test") ? name : "::1", port, &numeric, found);
}

/* This file finds the core, the interpreter and libpython from where this library lies:
 *
 *   PREFIX/bin/pythonX.Y
 *   PREFIX/lib/pythonX.Y/SITE/megenginelite/libs/liblite.so
 *   PREFIX/lib/pythonX.Y/SITE/lite_capi/_core.*.so
 *
 * A bundle has a copy of it as PREFIX/lib/liblite.so.
 */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "front.h"

#define PYTHON "python" PYTHON_VERSION

static char own_path[PATH_MAX];

/* `path` formats a path. One that is too long becomes "", which names no file. */
__attribute__((format(printf, 2, 3))) static char *path(char *result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(result, PATH_MAX, format, arguments) >= PATH_MAX) result[0] = 0;
    va_end(arguments);
    return result;
}

static char *go_up(char *name, int levels) {
    for (char *slash; levels-- && (slash = strrchr(name, '/'));) *slash = 0;
    return name;
}

/* The library's path is noted at load time, as a relative path means something else after a
 * chdir. */
__attribute__((constructor)) static void note_own_path(void) {
    Dl_info info;
    char folder[PATH_MAX];
    if (!dladdr(own_path, &info) || !info.dli_fname) return;
    if (info.dli_fname[0] == '/') path(own_path, "%s", info.dli_fname);
    else if (getcwd(folder, sizeof folder)) path(own_path, "%s/%s", folder, info.dli_fname);
}

static bool has_core(const char *library, char *site, char *core) {
    char above[PATH_MAX];
    go_up(path(above, "%s", library), 1);
    bool bundled = !access(path(core, "%s/../lite-bundle.json", above), F_OK);
    path(core, "%s/%s", above, bundled ? PYTHON "/site-packages" : "../..");
    return realpath(core, site) && !access(path(core, "%s/lite_capi/" CORE_FILE, site), R_OK);
}

/* An installer may link each file into a cache, and a user may link to the library. So the link's
 * own place comes first, and then its target's. */
int find_core(char *site, char *core) {
    char resolved[PATH_MAX];
    if (has_core(own_path, site, core)) return 0;
    if (realpath(own_path, resolved) && has_core(resolved, site, core)) return 0;
    return failf(LITE_ERROR_NOT_RUNNING,
                 "%s is not inside an installation of lite: there is no ../../lite_capi/" CORE_FILE
                 ". Link to the installed library instead of copying it",
                 own_path);
}

/* read_line finds a file's first line that starts with `start`, and gives the rest of it. */
static bool read_line(const char *name, const char *start, char *result) {
    char line[PATH_MAX];
    bool found = false;
    FILE *file = fopen(name, "re");
    if (!file) return false;
    while (!found && fgets(line, sizeof line, file)) found = !strncmp(line, start, strlen(start));
    fclose(file);
    if (found) path(result, "%.*s", (int)strcspn(line + strlen(start), "\n"), line + strlen(start));
    return found;
}

int find_python(const char *site, char *executable) {
    char name[PATH_MAX];
    /* An editable install lies outside its environment, so its build leaves a note. */
    if (read_line(path(name, "%s/lite_capi/interpreter.txt", site), "", executable) &&
        !access(executable, X_OK))
        return 0;
    const char *parent = strrchr(go_up(path(name, "%s", site), 1), '/');
    if (parent && !strcmp(parent, "/" PYTHON) &&
        !access(path(executable, "%s/bin/" PYTHON, go_up(name, 2)), X_OK))
        return 0;
    const char *folders = secure_getenv("PATH");
    for (const char *at = folders ? folders : "/usr/local/bin:/usr/bin"; *at; at += *at == ':') {
        int size = (int)strcspn(at, ":");
        if (*at == '/' && !access(path(executable, "%.*s/" PYTHON, size, at), X_OK)) return 0;
        at += size;
    }
    return failf(LITE_ERROR_NOT_RUNNING,
                 "there is no " PYTHON " in the environment of %s, nor on PATH", site);
}

/* libpython is loaded globally, because extension modules expect its symbols to be there
 * already. */
static bool load(const char *name) { return dlopen(name, RTLD_NOW | RTLD_GLOBAL); }

static bool load_under(const char *prefix) {
    static const char *const folders[] = {"lib", "lib64", "lib/" MULTIARCH};
    char name[PATH_MAX];
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++) {
        path(name, "%s/%s/" LIBPYTHON, prefix, folders[i]);
        if (!access(name, R_OK) && load(name)) return true;
    }
    return false;
}

int load_libpython(const char *executable) {
    char name[PATH_MAX], base[PATH_MAX];
    if (realpath(executable, base) && load_under(go_up(base, 2))) return 0;
    path(name, "%s/pyvenv.cfg", go_up(path(base, "%s", executable), 2));
    if (read_line(name, "home = ", base) && load_under(go_up(base, 1))) return 0;
    if (load(LIBPYTHON)) return 0;
    return failf(LITE_ERROR_NOT_RUNNING,
                 "%s has no shared library (%s). On Debian and Ubuntu, install lib" PYTHON,
                 executable, dlerror());
}

#include "preload/audit_use.h"

#include "base/use.h"
#include "preload/audit.h"
#include "preload/audit_system.h"
#include "preload/symbols.h"

#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>

static const char *path;
static __attribute__((used)) uintptr_t load_binary;

/* Each kind of string and of path starts with a pointer to its text. */
static __attribute__((used)) void note(const char *const *name, const char *const *args)
{
    /* A write past this limit would kill the program with SIGXFSZ. */
    struct rlimit limit = {0};
    SYSTEM(getrlimit, RLIMIT_FSIZE, &limit, 0);
    long fd = limit.rlim_cur == RLIM_INFINITY ? SYSTEM(open, path, USE_FLAGS, USE_MODE) : -1;
    if (fd < 0)
        return;
    uint64_t digest = use_digest(*name, length_of(*name), *args, length_of(*args));
    SYSTEM(write, fd, &digest, sizeof digest);
    SYSTEM(close, fd, 0, 0);
}

/*
 * The result's address, the target, the CU count, the name, the args and perhaps a flag are all in
 * registers. It ends in a jump, since no exception of MIOpen's could unwind through this library.
 */
__attribute__((visibility("hidden"))) void use_trampoline(void);
__asm__(".pushsection .text\n"
        ".hidden use_trampoline\n"
        ".globl use_trampoline\n"
        "use_trampoline:\n"
        "  endbr64\n"
        "  push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax\n"
        "  mov %rcx, %rdi; mov %r8, %rsi\n"
        "  call note\n"
        "  pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi\n"
        "  jmp *load_binary(%rip)\n"
        ".popsection");

unsigned use_watch(const char *notes)
{
    /* There is one trampoline, so only a process's first MIOpen is watched. */
    unsigned flags = path ? 0 : LA_FLG_BINDTO | LA_FLG_BINDFROM;
    path = notes;
    return flags;
}

/* Any other form may have other arguments. */
static bool is_known_form(const char *name)
{
    static const char forms[][160] = {LOAD_40_CXX11, LOAD_41_CXX11,    LOAD_61_CXX11,
                                      LOAD_62_CXX11, LOAD_62_TS_CXX11, LOAD_62_BOOST_CXX11,
                                      LOAD_40_OLD,   LOAD_41_OLD,      LOAD_61_OLD,
                                      LOAD_62_OLD,   LOAD_62_TS_OLD,   LOAD_62_BOOST_OLD};
    for (size_t i = 0; audit_after(name, LOAD) && i < sizeof forms / sizeof *forms; i++)
        if (audit_equal(name, forms[i]))
            return true;
    return false;
}

/* NOLINTBEGIN(readability-non-const-parameter): link.h declares it */
__attribute__((visibility("default"))) uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned index,
                                                              uintptr_t *from, uintptr_t *to,
                                                              unsigned *flags, const char *name)
{
    (void)index;
    if (from != to || (*flags & LA_SYMB_DLSYM) || !is_known_form(name) ||
        (load_binary && load_binary != symbol->st_value))
        return symbol->st_value;
    load_binary = symbol->st_value;
    return (uintptr_t)use_trampoline;
}
/* NOLINTEND(readability-non-const-parameter) */

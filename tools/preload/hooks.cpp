/*
 * miopen::LoadBinary and miopen::SaveBinary, in each form that a release has. Nothing is held
 * while MIOpen's own function runs, so its exceptions pass straight through.
 */
#include "preload/layouts.hpp"
#include "preload/symbols.h"

namespace
{

/* `IsText` is one bool before ROCm 6.1, and nothing since. Every path type starts with a string. */
template <class Code, class Arch, class Text, class... IsText>
Code load(const signature &names, const void *caller, const Arch &arch, size_t cu,
          const Text &source, const Text &args, IsText... is_text)
{
    const host miopen = host_find(&names, caller);
    const request wanted{arch.bytes(), cu, source.bytes(), args.bytes(), (is_text || ...)};
    loaded found;
    if (host_takes_code(&miopen) && cache_load(&wanted, &miopen, Code::header, &found))
        return Code(found);
    if (!miopen.load)
        return Code();
    using Own = Code (*)(const Arch &, size_t, const Text &, const Text &, IsText...);
    return reinterpret_cast<Own>(miopen.load)(arch, cu, source, args, is_text...);
}

template <class Code, class Arch, class Text, class... IsText>
void save(const signature &names, const void *caller, const Code &code, const Arch &arch, size_t cu,
          const Text &source, const Text &args, IsText... is_text)
{
    const request made{arch.bytes(), cu, source.bytes(), args.bytes(), (is_text || ...)};
    if (cache_save(&made, code.bytes()))
        return;
    using Own = void (*)(const Code &, const Arch &, size_t, const Text &, const Text &, IsText...);
    if (void *own = host_find(&names, caller).save)
        reinterpret_cast<Own>(own)(code, arch, cu, source, args, is_text...);
}

} // namespace

#define WITH_TEXT_FLAG(...) , __VA_ARGS__
#define NO_TEXT_FLAG(...)

// NOLINTBEGIN(bugprone-macro-parentheses): the parameters are types.
#define HOOKS(FORM, Code, Arch, Text, FLAG)                                                        \
    static const signature names_##FORM{LOAD_##FORM, SAVE_##FORM};                                 \
    [[gnu::visibility("default")]] Code load_##FORM(const Arch &, size_t, const Text &,            \
                                                    const Text &FLAG(bool)) asm(LOAD_##FORM);      \
    [[gnu::visibility("default")]] void save_##FORM(const Code &, const Arch &, size_t,            \
                                                    const Text &,                                  \
                                                    const Text &FLAG(bool)) asm(SAVE_##FORM);      \
    Code load_##FORM(const Arch &arch, size_t cu, const Text &source,                              \
                     const Text &args FLAG(bool is_text))                                          \
    {                                                                                              \
        return load<Code>(names_##FORM, __builtin_return_address(0), arch, cu, source,             \
                          args FLAG(is_text));                                                     \
    }                                                                                              \
    void save_##FORM(const Code &code, const Arch &arch, size_t cu, const Text &source,            \
                     const Text &args FLAG(bool is_text))                                          \
    {                                                                                              \
        save(names_##FORM, __builtin_return_address(0), code, arch, cu, source,                    \
             args FLAG(is_text));                                                                  \
    }

#define ALL_HOOKS(ABI, Text)                                                                       \
    HOOKS(40_##ABI, Text, Text, Text, WITH_TEXT_FLAG)                                              \
    HOOKS(41_##ABI, Text, Target<Text>, Text, WITH_TEXT_FLAG)                                      \
    HOOKS(61_##ABI, Text, Target<Text>, Text, NO_TEXT_FLAG)                                        \
    HOOKS(62_##ABI, Vector, Target<Text>, Text, NO_TEXT_FLAG)                                      \
    HOOKS(62_TS_##ABI, Vector, Target<Text>, Text, NO_TEXT_FLAG)                                   \
    HOOKS(62_BOOST_##ABI, Vector, Target<Text>, Text, NO_TEXT_FLAG)
// NOLINTEND(bugprone-macro-parentheses)

ALL_HOOKS(CXX11, String)
ALL_HOOKS(OLD, OldString)

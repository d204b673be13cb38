#include "base/bounds.h"
#include "base/cursor.h"
#include "base/text.h"
#include "object/object.h"
#include "unit.h"

#include <elf.h>
#include <stdio.h>
#include <zlib.h>
#include <zstd.h>

#define HIP "hipv4-amdgcn-amd-amdhsa--"

struct test_entry {
    const char *id;
    struct span bytes;
};

static struct buffer read_file(const char *path)
{
    struct buffer out = {0};
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    char block[4096];
    while (!feof(file) && !ferror(file))
        buffer_add(&out, (struct span){block, fread(block, 1, sizeof block, file)});
    fclose(file);
    return out;
}

static struct buffer kernel(const char *name)
{
    const char *directory = getenv("KDBFS_KERNELS");
    assert_non_null(directory);
    AUTO_FREE char *path = text_format("%s/%s.co", directory, name);
    return read_file(path);
}

static Elf64_Ehdr *header_of(const struct buffer *elf)
{
    return (Elf64_Ehdr *)elf->data;
}

static void add_number(struct buffer *out, uint64_t value, size_t width)
{
    for (size_t i = 0; i < width; i++)
        buffer_add(out, (struct span){&(char){(char)(value >> 8 * i)}, 1});
}

static struct buffer bundle_of(const struct test_entry *entries, size_t count)
{
    struct buffer out = {0};
    buffer_add_text(&out, "__CLANG_OFFLOAD_BUNDLE__");
    add_number(&out, count, 8);
    size_t offset = out.size;
    for (size_t i = 0; i < count; i++)
        offset += 24 + strlen(entries[i].id);
    for (size_t i = 0; i < count; offset += entries[i++].bytes.size) {
        add_number(&out, offset, 8);
        add_number(&out, entries[i].bytes.size, 8);
        add_number(&out, strlen(entries[i].id), 8);
        buffer_add_text(&out, entries[i].id);
    }
    for (size_t i = 0; i < count; i++)
        buffer_add(&out, entries[i].bytes);
    return out;
}

/* One clang writes one version only. */
static struct buffer compress_bundle(const struct buffer *plain, unsigned version, bool zstd,
                                     uint64_t declared)
{
    uLongf size = plain->size + 1024;
    AUTO_FREE char *stream = malloc(size);
    if (zstd)
        size = ZSTD_compress(stream, size, plain->data, plain->size, 3);
    else
        assert_int_equal(compress((Bytef *)stream, &size, (Bytef *)plain->data, plain->size), Z_OK);
    size_t width = version == 3 ? 8 : 4;
    struct buffer out = {0};
    buffer_add_text(&out, "CCOB");
    add_number(&out, version, 2);
    add_number(&out, zstd, 2);
    if (version > 1)
        add_number(&out, 16 + 2 * width + size, width);
    add_number(&out, declared, width);
    add_number(&out, 0, 8);
    buffer_add(&out, (struct span){stream, size});
    return out;
}

static void assert_whole_and_every_prefix_cut(struct span bytes, enum object_shape shape)
{
    assert_int_equal(object_shape(bytes), shape);
    for (size_t size = 0; size < bytes.size; size++) {
        if (object_shape(span_head(bytes, size)) != OBJECT_CUT)
            fail_msg("%zu bytes of %zu pass for a whole file", size, bytes.size);
    }
}

static void assert_unwraps_to(const struct buffer *bundle, const char *arch, const char *name)
{
    AUTO_BUFFER struct buffer expected = kernel(name);
    AUTO_BUFFER struct buffer elf = {0};
    struct error err;
    assert_true(object_unwrap(buffer_span(bundle), arch, &elf, &err));
    assert_true(span_equal(buffer_span(&elf), buffer_span(&expected)));
}

static void assert_unwrap_fails(const struct buffer *bundle, const char *words)
{
    AUTO_BUFFER struct buffer elf = {0};
    struct error err;
    assert_false(object_unwrap(buffer_span(bundle), "gfx942", &elf, &err));
    assert_int_equal(err.code, EIO);
    assert_non_null(strstr(error_message(&err).text, words));
}

static void a_cursor_reads_nothing_after_an_overrun(void **state)
{
    (void)state;
    struct cursor cursor = cursor_at(span_of("\1\2\3\4\5"), 0);
    assert_int_equal(cursor_number(&cursor, 2), 0x0201);
    cursor.big_endian = true;
    assert_int_equal(cursor_number(&cursor, 2), 0x0304);
    assert_false(cursor.overrun);
    assert_int_equal(cursor_take(&cursor, UINT64_MAX).size, 0);
    assert_int_equal(cursor_number(&cursor, 1), 0);
    assert_true(cursor.overrun);
}

static void a_kernel_is_whole_only_with_its_last_byte(void **state)
{
    (void)state;
    const char *archs[] = {"gfx942", "gfx90a", "gfx1030"};
    for (size_t i = 0; i < COUNT_OF(archs); i++) {
        AUTO_FREE char *name = text_format("%s/naive_conv", archs[i]);
        AUTO_BUFFER struct buffer elf = kernel(name);
        assert_whole_and_every_prefix_cut(buffer_span(&elf), OBJECT_ELF);
        assert_string_equal(object_gpu(buffer_span(&elf)).text, archs[i]);
    }
}

static void a_kernel_without_sections_ends_with_its_last_segment(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer elf = kernel("gfx942/naive_conv");
    Elf64_Ehdr *header = header_of(&elf);
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    const Elf64_Phdr *segments = (Elf64_Phdr *)(elf.data + header->e_phoff);
    size_t end = 0;
    for (size_t i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_offset + segments[i].p_filesz > end)
            end = segments[i].p_offset + segments[i].p_filesz;
    }
    assert_whole_and_every_prefix_cut(span_head(buffer_span(&elf), end), OBJECT_ELF);
}

static void a_file_of_full_length_that_ends_in_zeros_is_cut(void **state)
{
    (void)state;
    const char *names[] = {"gfx942/naive_conv", "gfx942/bundle", "gfx942/bundle_compressed"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_BUFFER struct buffer file = kernel(names[i]);
        for (size_t written = file.size - sizeof(Elf64_Shdr); written > 0; written--) {
            memset(file.data + written, 0, sizeof(Elf64_Shdr));
            if (object_shape(buffer_span(&file)) != OBJECT_CUT)
                fail_msg("%s passes with %zu bytes written", names[i], written);
        }
    }
}

static void a_kernel_whose_tables_came_before_its_contents_is_cut(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer elf = kernel("gfx942/naive_conv");
    memset(elf.data + 1024, 0, header_of(&elf)->e_shoff - 1024);
    assert_int_equal(object_shape(buffer_span(&elf)), OBJECT_CUT);
}

static void text_and_host_programs_are_foreign(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer program = read_file("/proc/self/exe");
    struct span inputs[] = {buffer_span(&program), span_of("x"), span_of("\177ELF is its magic"),
                            span_of("CCOBWEBS"), span_of("__CLANG__")};
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        assert_int_equal(object_shape(inputs[i]), OBJECT_FOREIGN);
        assert_string_equal(object_gpu(inputs[i]).text, "");
    }
}

static void code_suits_its_processor_and_generic_code_its_family(void **state)
{
    (void)state;
    const struct {
        const char *arch;
        uint32_t flags;
        bool suits;
    } cases[] = {
        {"gfx90a_xnack", 0x53f, true}, {"gfx942", 0x53f, false}, {"gfx950", 0x4f, true},
        {"gfx950", 0x0100005f, true},  {"gfx90a", 0x5f, false},  {"gfx906_nosramecc", 0x51, true},
        {"gfx908", 0x51, false},       {"gfx1201", 0x59, true},  {"gfx1100", 0x59, false},
        {"gfx1999", 0x59, true},       {"gfx942", 0xfe, true},
    };
    AUTO_BUFFER struct buffer elf = kernel("gfx942/naive_conv");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        header_of(&elf)->e_flags = cases[i].flags;
        if (object_suits(buffer_span(&elf), cases[i].arch) != cases[i].suits)
            fail_msg("wrong for flags %#x on %s", cases[i].flags, cases[i].arch);
    }
}

static void clangs_bundles_unwrap_to_the_wanted_arch_or_else_the_first(void **state)
{
    (void)state;
    const char *names[] = {"gfx942/bundle", "gfx942/bundle_compressed"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_BUFFER struct buffer bundle = kernel(names[i]);
        assert_whole_and_every_prefix_cut(buffer_span(&bundle), OBJECT_BUNDLE);
        assert_string_equal(object_gpu(buffer_span(&bundle)).text, "gfx90a");
        assert_true(object_suits(buffer_span(&bundle), "gfx942"));
        assert_false(object_suits(buffer_span(&bundle), "gfx1030"));
        assert_unwraps_to(&bundle, "gfx942", "gfx942/naive_conv");
        assert_unwraps_to(&bundle, "gfx1030", "gfx90a/naive_conv");
    }
}

static void compressed_bundles_are_read_in_every_version_and_method(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer plain = kernel("gfx942/bundle");
    for (unsigned i = 0; i < 6; i++) {
        AUTO_BUFFER struct buffer bundle = compress_bundle(&plain, 1 + i / 2, i % 2, plain.size);
        assert_whole_and_every_prefix_cut(buffer_span(&bundle), OBJECT_BUNDLE);
        assert_unwraps_to(&bundle, "gfx942", "gfx942/naive_conv");
    }
    AUTO_BUFFER struct buffer huge = compress_bundle(&plain, 3, true, OBJECT_MAX + 1);
    assert_unwrap_fails(&huge, "limit");
}

static void the_entry_with_the_archs_features_is_preferred(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer off = kernel("gfx90a/naive_conv");
    AUTO_BUFFER struct buffer on = kernel("gfx90a/tuned");
    struct test_entry entries[] = {{HIP "gfx90a:xnack+", buffer_span(&on)},
                                   {HIP "gfx90a:xnack-", buffer_span(&off)}};
    AUTO_BUFFER struct buffer bundle = bundle_of(entries, COUNT_OF(entries));
    assert_unwraps_to(&bundle, "gfx90a", "gfx90a/naive_conv");
    assert_unwraps_to(&bundle, "gfx90a_xnack", "gfx90a/tuned");
}

static void a_bundle_of_bitcode_has_a_gpu_but_no_elf_file(void **state)
{
    (void)state;
    struct test_entry entry = {HIP "gfx942:sramecc+", span_of("BC\xc0\xde")};
    AUTO_BUFFER struct buffer bundle = bundle_of(&entry, 1);
    assert_int_equal(object_shape(buffer_span(&bundle)), OBJECT_BUNDLE);
    assert_string_equal(object_gpu(buffer_span(&bundle)).text, "gfx942");
    assert_unwrap_fails(&bundle, "no whole ELF file");
}

static void entries_that_share_their_bytes_are_refused(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer elf = kernel("gfx942/naive_conv");
    struct test_entry entries[] = {{HIP "gfx942", buffer_span(&elf)}, {HIP "gfx942", span_of("")}};
    AUTO_BUFFER struct buffer bundle = bundle_of(entries, COUNT_OF(entries));
    char *first = bundle.data + 32;
    memcpy(first + 24 + strlen(entries[0].id), first, 16);
    assert_unwrap_fails(&bundle, "overlap");
}

static void whatever_a_damaged_bundle_unwraps_to_is_a_whole_elf_file(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer elf = kernel("gfx942/naive_conv");
    unsigned seed = 2;
    unsigned unwrapped = 0;
    for (int round = 0; round < 3000; round++) {
        AUTO_BUFFER struct buffer bundle =
            bundle_of(&(struct test_entry){HIP "gfx942", buffer_span(&elf)}, 1);
        /* The headers and tables are at the two ends. */
        bundle.data[rand_r(&seed) % 300] = (char)rand_r(&seed);
        bundle.data[bundle.size - 1 - (size_t)rand_r(&seed) % 900] = (char)rand_r(&seed);
        AUTO_BUFFER struct buffer out = {0};
        struct error err;
        if (!object_unwrap(buffer_span(&bundle), "gfx942", &out, &err))
            continue;
        unwrapped++;
        assert_int_equal(object_shape(buffer_span(&bundle)), OBJECT_BUNDLE);
        assert_int_equal(object_shape(buffer_span(&out)), OBJECT_ELF);
    }
    assert_in_range(unwrapped, 1, 2999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cursor_reads_nothing_after_an_overrun),
        cmocka_unit_test(a_kernel_is_whole_only_with_its_last_byte),
        cmocka_unit_test(a_kernel_without_sections_ends_with_its_last_segment),
        cmocka_unit_test(a_file_of_full_length_that_ends_in_zeros_is_cut),
        cmocka_unit_test(a_kernel_whose_tables_came_before_its_contents_is_cut),
        cmocka_unit_test(text_and_host_programs_are_foreign),
        cmocka_unit_test(code_suits_its_processor_and_generic_code_its_family),
        cmocka_unit_test(clangs_bundles_unwrap_to_the_wanted_arch_or_else_the_first),
        cmocka_unit_test(compressed_bundles_are_read_in_every_version_and_method),
        cmocka_unit_test(the_entry_with_the_archs_features_is_preferred),
        cmocka_unit_test(a_bundle_of_bitcode_has_a_gpu_but_no_elf_file),
        cmocka_unit_test(entries_that_share_their_bytes_are_refused),
        cmocka_unit_test(whatever_a_damaged_bundle_unwraps_to_is_a_whole_elf_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "base/interrupt.h"
#include "catalog/edit.h"
#include "catalog/query.h"
#include "catalog/transaction.h"
#include "store/sqlite/writer.h"

#include "sandbox.h"

#include <sqlite3.h>
#include <stdio.h>

#define ARCH "gfx942"
#define DATABASE "user/gfx942130.ukdb"
#define LONG_ARGS 60000
#define MANY 200 /* of those are more than the catalog remembers unused */

static struct catalog *open_catalog(void)
{
    sandbox_run("mkdir -p user");
    char path[] = "user";
    struct source_part part = {.kind = SOURCE_PATH, .path = path};
    const struct source_spec spec = {&part, 1};
    const struct catalog_config config = {.spec = &spec, .userdb = "user", .cu = 304};
    struct error err;
    struct catalog *catalog = catalog_open(&config, &err);
    assert_non_null(catalog);
    return catalog;
}

static bool put(struct catalog *catalog, const char *name, const char *args, struct error *err)
{
    AUTO(new_kernel_free)
    struct new_kernel kernel = {.arch = ARCH, .name = span_of(name), .args = span_of(args)};
    buffer_add_text(&kernel.object, "code");
    return catalog_put(catalog, &kernel, err);
}

static void run_sql(sqlite3 *db, const char *sql)
{
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
}

static size_t count_kernels(struct catalog *catalog, enum query_scope scope)
{
    AUTO_KERNELS struct kernels kernels = {0};
    struct error err;
    assert_true(query_kernels(catalog, scope, NULL, &kernels, &err));
    return kernels.list.count;
}

/* Writes an unfinished file over the only kernel. */
static void add_draft(struct catalog *catalog)
{
    AUTO_KERNELS struct kernels kernels = {0};
    AUTO(blob_free) struct blob blob = {0};
    struct buffer object = {0};
    struct error err;
    buffer_add_text(&object, "cut");
    assert_true(query_kernels(catalog, QUERY_MIOPEN, NULL, &kernels, &err));
    struct entry *entry = ((struct row *)kernels.list.items[0])->entry;
    AUTO(edit_close) struct edit edit = edit_open(catalog);
    assert_true(blob_encode(&object, false, &blob, &err) &&
                edit_begin(&edit, entry_arch(entry), false, edit_deadline(), &err) &&
                edit_put(&edit, entry, &blob, &(struct key_hint){.flaw = FLAW_CUT}, &err) &&
                edit_commit(&edit, &err));
    GUARD(catalog_lock(catalog));
    edit_publish(&edit, NULL);
}

/* Called whenever the catalog waits, so the commit comes exactly then. */
static bool commit_once(void *db)
{
    if (!sqlite3_get_autocommit(db))
        run_sql(db, "COMMIT");
    return false;
}

/* Row 1 is bad and under a draft. Another program commits `sql` while we wait to set it aside. */
static struct catalog *set_aside_across(const char *sql)
{
    struct error err;
    struct catalog *catalog = open_catalog();
    assert_true(put(catalog, "k.o", " -DA", &err));
    add_draft(catalog);
    catalog_close(catalog);

    sqlite3 *db;
    assert_int_equal(sqlite3_open(DATABASE, &db), SQLITE_OK);
    run_sql(db, "UPDATE kern_db SET kernel_blob = CAST('evil' AS BLOB) WHERE id = 1");
    catalog = open_catalog();
    run_sql(db, "BEGIN IMMEDIATE");
    run_sql(db, sql);
    AUTO(digest_set_free) struct digest_set ids = {0};
    digest_set_add(&ids, 1);
    interrupt_watch(commit_once, db);
    bool done = catalog_set_aside(catalog, &ids, &err);
    interrupt_watch(NULL, NULL);
    sqlite3_close(db);
    assert_true(done);
    return catalog;
}

static void a_row_is_set_aside_although_its_draft_went_during_the_wait(void **state)
{
    (void)state;
    AUTO(cleanup_catalog)
    struct catalog *catalog = set_aside_across("DELETE FROM kern_db WHERE id = 2");
    assert_int_equal(count_kernels(catalog, QUERY_MIOPEN), 0);
    assert_int_equal(count_kernels(catalog, QUERY_FILES), 1);
    assert_int_equal(sandbox_logged("set aside 1 row that"), 1);
}

static void a_row_that_was_mended_during_the_wait_is_not_set_aside(void **state)
{
    (void)state;
    AUTO(cleanup_catalog)
    struct catalog *catalog =
        set_aside_across("UPDATE kern_db SET kernel_blob = CAST('code' AS BLOB) WHERE id = 1");
    assert_int_equal(count_kernels(catalog, QUERY_MIOPEN), 1);
    assert_int_equal(sandbox_logged("set aside"), 0);
}

static bool always(void *context)
{
    (void)context;
    return true;
}

static void a_signal_ends_a_writers_wait(void **state)
{
    (void)state;
    struct error err;
    AUTO(cleanup_catalog) struct catalog *catalog = open_catalog();
    assert_true(put(catalog, "k.o", " -DA", &err));
    sqlite3 *db;
    assert_int_equal(sqlite3_open(DATABASE, &db), SQLITE_OK);
    run_sql(db, "BEGIN IMMEDIATE");
    interrupt_watch(always, NULL);
    bool stored = put(catalog, "k.o", " -DB", &err);
    interrupt_watch(NULL, NULL);
    sqlite3_close(db);
    assert_false(stored);
    assert_int_equal(err.code, EINTR);
}

/* Lasts until the next call. */
static const char *long_text(unsigned number)
{
    static char text[LONG_ARGS + 1];
    snprintf(text, sizeof text, "%0*u", LONG_ARGS, number);
    return text;
}

/* These two are under the lock. */
static struct args *learn(struct catalog *catalog, unsigned number)
{
    struct error err;
    struct span text = span_of(long_text(number));
    return keys_learn_args(catalog, keys_arch(catalog, ARCH, &err), text, md5_of_args(ARCH, text),
                           &err);
}

static bool is_known(struct catalog *catalog, const char *args)
{
    struct error err;
    return keys_find_md5(catalog, keys_arch(catalog, ARCH, &err), md5_of_args(ARCH, span_of(args)));
}

static void unused_args_and_names_are_freed_oldest_first(void **state)
{
    (void)state;
    struct error err;
    AUTO(cleanup_catalog) struct catalog *catalog = open_catalog();
    GUARD(catalog_lock(catalog));
    assert_non_null(keys_learn_name(catalog, span_of("unused.o"), &err));
    assert_non_null(keys_find_name(catalog, span_of("unused")));
    for (unsigned i = 0; i < MANY; i++)
        assert_non_null(learn(catalog, i));
    assert_null(keys_find_name(catalog, span_of("unused")));
    assert_false(is_known(catalog, long_text(0)));
    assert_true(is_known(catalog, long_text(MANY - 10)));
}

static void args_and_names_in_use_outlast_any_number_of_others(void **state)
{
    (void)state;
    struct error err;
    AUTO(cleanup_catalog) struct catalog *catalog = open_catalog();
    assert_true(put(catalog, long_text(0), " -DSTORED", &err));
    {
        GUARD(catalog_lock(catalog));
        struct args *held = args_ref(learn(catalog, 0));
        args_keep(catalog, learn(catalog, 1), true);
        for (unsigned i = 2; i < MANY; i++)
            learn(catalog, i);
        assert_true(is_known(catalog, long_text(0)) && is_known(catalog, long_text(1)));
        assert_false(is_known(catalog, long_text(2)));
        args_unref(catalog, held);
    }
    AUTO_KERNELS struct kernels kernels = {0};
    AUTO_BUFFER struct buffer scratch = {0};
    struct store_key key;
    assert_true(query_kernels(catalog, QUERY_MIOPEN, NULL, &kernels, &err));
    assert_true(kernel_key(catalog, kernels.list.items[0], &key, &scratch, &err));
    assert_true(span_is(key.name, long_text(0)) && span_is(key.args, " -DSTORED"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(a_row_is_set_aside_although_its_draft_went_during_the_wait),
        SANDBOXED(a_row_that_was_mended_during_the_wait_is_not_set_aside),
        SANDBOXED(a_signal_ends_a_writers_wait),
        SANDBOXED(unused_args_and_names_are_freed_oldest_first),
        SANDBOXED(args_and_names_in_use_outlast_any_number_of_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

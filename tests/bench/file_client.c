/*
 * The timed loops over a tree of files, the same for every filesystem. It prints the seconds, the
 * number of files and a checksum of their names and bytes. The clock stops for the checksum.
 *
 *   file_client walk ROOT            reads each file as readdir meets it
 *   file_client stat ROOT            the same walk with a stat; the checksum is the sum of sizes
 *   file_client read ROOT LIST       reads the paths in LIST, one to a line, relative to ROOT
 *   file_client reread ROOT LIST     the same twice, and times the second pass
 *   file_client copy ROOT LIST TO    copies them to the same paths under TO
 */
#include "client.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

/* One byte more than the largest file of a mount. Only the pages that are used take memory. */
static char buffer[(256 << 20) + 1];

struct tally {
    double start;
    size_t files;
    uint64_t checksum;
};

static int open_at(int directory, const char *path, int flags)
{
    int fd = openat(directory, path, flags, 0644);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

/* Reads into `buffer` as cat does, until a read gives nothing. */
static size_t read_file(int directory, const char *path, struct tally *tally)
{
    int fd = open_at(directory, path, O_RDONLY);
    size_t size = 0;
    ssize_t got;
    while ((got = read(fd, buffer + size, sizeof buffer - size)) > 0)
        size += (size_t)got;
    if (got < 0 || close(fd) != 0)
        err(1, "%s", path);

    double paused = now();
    const char *name = basename(path);
    tally->checksum += XXH3_64bits_withSeed(buffer, size, XXH3_64bits(name, strlen(name)));
    tally->files++;
    tally->start += now() - paused;
    return size;
}

static void write_file(int directory, const char *path, size_t size)
{
    int fd = open_at(directory, path, O_WRONLY | O_CREAT | O_EXCL);
    if (write(fd, buffer, size) != (ssize_t)size || close(fd) != 0)
        err(1, "%s", path);
}

static void stat_file(int directory, const char *name, struct tally *tally)
{
    struct stat status;
    if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        err(1, "%s", name);
    tally->checksum += (uint64_t)status.st_size;
    tally->files++;
}

/* Closes `fd`. */
static void walk(int fd, bool reading, struct tally *tally)
{
    DIR *directory = checked(fdopendir(fd));
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        /* A filesystem may leave the type out; a kernel's name then tells. */
        if (entry->d_type == DT_DIR || (entry->d_type == DT_UNKNOWN && !strstr(name, ".co")))
            walk(open_at(fd, name, O_RDONLY | O_DIRECTORY), reading, tally);
        else if (reading)
            read_file(fd, name, tally);
        else
            stat_file(fd, name, tally);
    }
    closedir(directory);
}

/* Ends with NULL, and lasts as long as the process. */
static char **read_list(const char *path)
{
    static char **lines;
    FILE *file = fopen(path, "r");
    if (!file)
        err(1, "%s", path);
    for (size_t count = 0;; count++) {
        lines = checked(reallocarray(lines, count + 1, sizeof *lines));
        lines[count] = NULL;
        if (getline(&lines[count], &(size_t){0}, file) < 0) {
            free(lines[count]);
            lines[count] = NULL;
            fclose(file);
            return lines;
        }
        lines[count][strcspn(lines[count], "\n")] = '\0';
    }
}

/* `target` is the directory to copy to, or -1. */
static struct tally pass(int root, char **paths, int target)
{
    struct tally tally = {.start = now()};
    for (; *paths; paths++) {
        size_t size = read_file(root, *paths, &tally);
        if (target >= 0)
            write_file(target, *paths, size);
    }
    return tally;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    bool walking = argc == 3 && (strcmp(mode, "walk") == 0 || strcmp(mode, "stat") == 0);
    bool twice = argc == 4 && strcmp(mode, "reread") == 0;
    bool copying = argc == 5 && strcmp(mode, "copy") == 0;
    if (!walking && !twice && !copying && (argc != 4 || strcmp(mode, "read") != 0))
        errx(2, "usage: file_client walk|stat ROOT, read|reread ROOT LIST, or copy ROOT LIST TO");

    int root = open_at(AT_FDCWD, argv[2], O_RDONLY | O_DIRECTORY);
    struct tally tally = {.start = now()};
    if (walking) {
        walk(root, strcmp(mode, "walk") == 0, &tally);
    } else {
        char **paths = read_list(argv[3]);
        if (twice)
            pass(root, paths, -1);
        tally = pass(root, paths, copying ? open_at(AT_FDCWD, argv[4], O_DIRECTORY) : -1);
    }
    printf("%.9f %zu %" PRIu64 "\n", now() - tally.start, tally.files, tally.checksum);
    return 0;
}

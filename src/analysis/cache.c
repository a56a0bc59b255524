#include "analysis/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/array.h"
#include "base/cleanup.h"

/* An entry is its bytes, then their hash, seeded with the key. */
#define SUFFIX ".cache"
#define ENTRY_BYTES_MAX (CACHE_BYTES_MAX / 2)

struct entry {
	char name[NAME_MAX + 1];
	struct timespec used;
	uint64_t size;
};

static int open_folder(bool create)
{
	/* The XDG specification says to ignore a relative path. */
	const char *root = getenv("XDG_CACHE_HOME");
	const char *below = "";
	if (!root || root[0] != '/') {
		root = getenv("HOME");
		below = "/.cache";
	}
	char path[PATH_MAX];
	if (!root || root[0] != '/' ||
	    snprintf(path, sizeof(path), "%s%s/backtrail", root, below) >= (int)sizeof(path))
		return -1;

	if (create) {
		char *slash = strrchr(path, '/');
		*slash = '\0';
		(void)mkdir(path, 0700);
		*slash = '/';
		(void)mkdir(path, 0700);
	}
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void name_entry(char name[NAME_MAX], const char *kind, uint64_t key)
{
	(void)snprintf(name, NAME_MAX, "%s-%016" PRIx64 SUFFIX, kind, key);
}

void *cache_read(const char *kind, uint64_t key, size_t *size)
{
	char name[NAME_MAX];
	name_entry(name, kind, key);
	AUTO_CLOSE int folder = open_folder(false);
	if (folder < 0)
		return NULL;
	AUTO_CLOSE int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	struct stat status;
	uint64_t hash;
	if (file < 0 || fstat(file, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_uid != geteuid() || status.st_size < (off_t)sizeof(hash) ||
	    status.st_size > ENTRY_BYTES_MAX)
		return NULL;

	AUTO_FREE char *bytes = malloc((size_t)status.st_size);
	if (!bytes || read(file, bytes, (size_t)status.st_size) != status.st_size)
		return NULL;
	size_t length = (size_t)status.st_size - sizeof(hash);
	memcpy(&hash, bytes + length, sizeof(hash));
	if (hash != XXH3_64bits_withSeed(bytes, length, key))
		return NULL;

	(void)futimens(file, NULL);
	*size = length;
	return TAKE(bytes);
}

static int newest_first(const void *left, const void *right)
{
	const struct timespec *a = &((const struct entry *)left)->used;
	const struct timespec *b = &((const struct entry *)right)->used;
	return a->tv_sec != b->tv_sec ? COMPARE(b->tv_sec, a->tv_sec)
				      : COMPARE(b->tv_nsec, a->tv_nsec);
}

/* Also counts, and in time removes, what a writer that was killed left behind. */
static void evict(int folder)
{
	struct dirent **names;
	int total = scandirat(folder, ".", &names, NULL, NULL);
	if (total < 0)
		return;

	AUTO_FREE struct entry *entries = calloc((size_t)total + 1, sizeof(*entries));
	size_t count = 0;
	for (int i = 0; i < total; i++) {
		const char *name = names[i]->d_name;
		struct stat status;
		if (entries && strstr(name, SUFFIX) &&
		    fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
			entries[count] =
				(struct entry){"", status.st_mtim, (uint64_t)status.st_size};
			memcpy(entries[count++].name, name, strlen(name) + 1);
		}
		free(names[i]);
	}
	free(names);
	if (!entries)
		return;

	qsort(entries, count, sizeof(*entries), newest_first);
	uint64_t bytes = 0;
	for (size_t i = 0; i < count; i++) {
		bytes += entries[i].size;
		if (i >= CACHE_ENTRIES_MAX || bytes > CACHE_BYTES_MAX)
			(void)unlinkat(folder, entries[i].name, 0);
	}
}

/* Writing past the user's limit on file size would raise SIGXFSZ. */
static bool fits(size_t size)
{
	struct rlimit limit;
	return size <= ENTRY_BYTES_MAX && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
	       size <= limit.rlim_cur;
}

void cache_write(const char *kind, uint64_t key, const void *bytes, size_t size)
{
	uint64_t hash = XXH3_64bits_withSeed(bytes, size, key);
	AUTO_CLOSE int folder = fits(size + sizeof(hash)) ? open_folder(true) : -1;
	if (folder < 0)
		return;

	char name[NAME_MAX];
	char draft[2 * NAME_MAX];
	name_entry(name, kind, key);
	(void)snprintf(draft, sizeof(draft), "%s.%d", name, gettid());
	AUTO_CLOSE int file = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (file < 0)
		return;
	if (write(file, bytes, size) != (ssize_t)size ||
	    write(file, &hash, sizeof(hash)) != sizeof(hash) ||
	    renameat(folder, draft, folder, name) != 0)
		(void)unlinkat(folder, draft, 0);
	evict(folder);
}

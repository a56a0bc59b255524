/* A mapping shows its file as that is now, by whichever means the program changes it. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "code_page.h"

static int make_file(const char *name)
{
	int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
	require("making a file", file >= 0 && write(file, "abcd", 4) == 4);
	return file;
}

/* It comes first, while no mapped file can be written. */
static void reopened(void)
{
	int file = make_file("old");
	require("futimens", futimens(file, (struct timespec[2]){{1, 0}, {1, 0}}) == 0);
	close(file);
	volatile uint8_t *view = map_pages(NULL, 1, PROT_READ, MAP_SHARED, open("old", O_RDONLY));
	check("before a change", view[0] == 'a');
	file = open("old", O_WRONLY | O_APPEND);
	check("appending", write(file, "e", 1) == 1 && view[4] == 'e');
	check("truncate", truncate("old", 2) == 0 && view[1] == 'b' && view[2] == 0);
	file = creat("old", 0600);
	check("creat", write(file, "f", 1) == 1 && view[0] == 'f' && view[1] == 0);
}

static void private_view(void)
{
	int file = make_file("private");
	uint8_t *page = map_pages(NULL, 1, READ_WRITE, MAP_PRIVATE, file);
	volatile uint8_t *view = page;
	check("pwrite", pwrite(file, "x", 1, 1) == 1 && view[1] == 'x');
	check("copy_file_range",
	      copy_file_range(make_file("source"), &(off_t){0}, file, &(off_t){100}, 4, 0) == 4 &&
		      view[103] == 'd');
	volatile uint8_t *shared = map_pages(NULL, 1, READ_WRITE, MAP_SHARED, file);
	shared[2] = 'y';
	check("a store through a shared view", view[2] == 'y');
	protect(page, PROT_NONE);
	shared[3] = 'z';
	protect(page, READ_WRITE);
	check("a change while it is protected", view[3] == 'z');
	view[0] = 'p';
	shared[0] = 'q';
	check("a copied page stays", view[0] == 'p');
	check("until it is discarded", madvise(page, PAGE, MADV_DONTNEED) == 0 && view[0] == 'q');
	check("ftruncate", ftruncate(file, 1) == 0 && view[1] == 0);
}

/* As JIT compilers do when no page may be both written and run. */
static void constants_beside_code(void)
{
	int file = memfd_create("code", 0);
	require("writing", write(file, "ab", 2) == 2 && ftruncate(file, PAGE) == 0);
	volatile uint8_t *code = map_pages(NULL, 1, READ_RUN, MAP_SHARED, file);
	uint8_t *data = map_pages(NULL, 1, READ_WRITE, MAP_SHARED, file);
	check("a constant from before the mapping", code[1] == 'b');
	*(volatile uint8_t *)(data + 200) = 'c';
	check("a constant from another view", code[200] == 'c');
	require("pwrite", pwrite(file, "d", 1, 300) == 1);
	protect(data, READ_RUN);
	check("a view that becomes code", *(volatile uint8_t *)(data + 300) == 'd');
}

static void sparse(void)
{
	const off_t size = (off_t)64 << 30;
	int file = memfd_create("sparse", 0);
	require("writing", write(file, "a", 1) == 1 && pwrite(file, "b", 1, size - 1) == 1);
	volatile uint8_t *view = map_pages(NULL, (size_t)size / PAGE, PROT_READ, MAP_PRIVATE, file);
	check("a huge file of holes",
	      view[0] == 'a' && view[size / 2] == 0 && view[size - 1] == 'b');
	check("its position is kept", lseek(file, 0, SEEK_CUR) == 1);
}

int main(void)
{
	reopened();
	private_view();
	constants_beside_code();
	sparse();
	return check_status();
}

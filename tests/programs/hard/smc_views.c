/* Code that is changed from elsewhere: through a second view, by write(2), by another process or
 * thread, and through /proc/self/mem. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "code_page.h"

static bool write_at(int file, uint64_t offset, int value)
{
	struct constant_function function = returning(value);
	return pwrite(file, &function, sizeof(function), (off_t)offset) == sizeof(function);
}

static int make_file(int value)
{
	int file = memfd_create("code", 0);
	require("memfd", ftruncate(file, PAGE) == 0 && write_at(file, 0, value));
	return file;
}

static void change_shared_file(void)
{
	int file = make_file(1);
	uint8_t *code = map_pages(NULL, 1, READ_RUN, MAP_SHARED, file);
	int before = call(code);
	uint8_t *view = map_pages(NULL, 1, READ_WRITE, MAP_SHARED, file);
	write_function(view, 2);
	check("a second view", before == 1 && call(code) == 2);
	check("a write to the file", write_at(file, 0, 3) && call(code) == 3);
	if (fork() == 0) {
		write_function(view, 4);
		_exit(0);
	}
	wait(NULL);
	check("another process", call(code) == 4);
}

/* Until a private page is written, it shows the file as that is now. */
static void change_behind_private_view(void)
{
	int file = make_file(1);
	uint8_t *code = map_pages(NULL, 1, READ_RUN, MAP_PRIVATE, file);
	int before = call(code);
	write_function(map_pages(NULL, 1, READ_WRITE, MAP_SHARED, file), 2);
	check("a second view behind a private one", before == 1 && call(code) == 2);
}

static void change_segment(void)
{
	int segment = shmget(IPC_PRIVATE, PAGE, IPC_CREAT | 0700);
	uint8_t *view = shmat(segment, NULL, 0);
	uint8_t *code = shmat(segment, NULL, SHM_EXEC | SHM_RDONLY);
	shmctl(segment, IPC_RMID, NULL);
	require("shmat", view != MAP_FAILED && code != MAP_FAILED);
	write_function(view, 1);
	int before = call(code);
	write_function(view, 2);
	check("System V shared memory", before == 1 && call(code) == 2);
}

static void *release(void *code)
{
	usleep(10000);
	((volatile uint8_t *)code)[1] = 0;
	return NULL;
}

static void change_from_thread(void)
{
	/* A jump to itself, then a function. */
	uint8_t *code = map_pages(NULL, 1, READ_WRITE | PROT_EXEC, 0, -1);
	code[0] = 0xeb;
	code[1] = 0xfe;
	write_function(code + 2, 7);
	pthread_t thread;
	require("pthread_create", pthread_create(&thread, NULL, release, code) == 0);
	check("another thread ends a loop", call(code) == 7);
	pthread_join(thread, NULL);
}

static void change_through_proc(void)
{
	uint8_t *code = map_pages(NULL, 1, READ_WRITE, 0, -1);
	write_function(code, 1);
	protect(code, READ_RUN);
	int before = call(code);
	int memory = open("/proc/self/mem", O_RDWR);
	if (!write_at(memory, (uint64_t)code, 2)) {
		puts("this kernel does not let /proc/self/mem write to code");
		return;
	}
	check("pwrite to /proc/self/mem", before == 1 && call(code) == 2);

	struct constant_function function = returning(3);
	lseek(memory, (off_t)code, SEEK_SET);
	require("write", write(memory, &function, sizeof(function)) > 0);
	check("write to /proc/self/mem", call(code) == 3);
}

int main(void)
{
	change_shared_file();
	change_behind_private_view();
	change_segment();
	change_from_thread();
	change_through_proc();
	return check_status();
}

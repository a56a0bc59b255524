/* Harmless things for `match` to find, and some that it must not. Each argument names one. They all
 * just add to a number, with this program's own code. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "code_page.h"

#define READ_WRITE_RUN (READ_WRITE | PROT_EXEC)

int return_elsewhere(void);
int return_through_chain(void);
int return_through_list(void (**list)(void));
void add_one(void), back_from_list(void), start_coroutine(void);
void switch_stacks(void **save, void *load);
int own_page(void);

#define DEFINE(name, body) \
	".type " #name ",@function\n" #name ": " body "\n.size " #name ",.-" #name "\n"

/* clang-format off */
__asm__(".text\n"
	DEFINE(add_one, "inc %eax; ret")
	DEFINE(return_elsewhere, "xor %eax,%eax; lea add_one(%rip),%rdx; push %rdx; ret")
	DEFINE(return_through_chain, "xor %eax,%eax; lea add_one(%rip),%rdx;"
				     ".rept 6; push %rdx; .endr; ret")
	DEFINE(return_through_list, "xor %eax,%eax; mov %rsp,%rdx; mov %rdi,%rsp; ret")
	DEFINE(back_from_list, "mov %rdx,%rsp; ret")
	DEFINE(switch_stacks, "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15;"
			      "mov %rsp,(%rdi); mov %rsi,%rsp;"
			      "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret")
	".balign 4096\n"
	DEFINE(own_page, "mov $1,%eax; ret")
	".balign 4096");
/* clang-format on */

static bool redirect(void)
{
	return return_elsewhere() == 1;
}

static bool chain(void)
{
	return return_through_chain() == 6;
}

/* The same from another stack, which starts like a switch to a coroutine. */
static bool list(void)
{
	static void (*stack[4096])(void);
	for (int i = 0; i < 6; i++)
		stack[4000 + i] = add_one;
	stack[4006] = back_from_list;
	return return_through_list(stack + 4000) == 6;
}

static bool open_page(void)
{
	uint8_t *page = map_pages(NULL, 1, READ_WRITE_RUN, 0, -1);
	write_function(page, 7);
	return call(page) == 7;
}

static bool sealed_page(void)
{
	uint8_t *page = map_pages(NULL, 1, READ_WRITE, 0, -1);
	write_function(page, 7);
	protect(page, READ_RUN);
	return call(page) == 7;
}

static bool patch(void)
{
	protect((void *)own_page, READ_WRITE_RUN);
	write_function((void *)own_page, 7);
	protect((void *)own_page, READ_RUN);
	return own_page() == 7;
}

static bool unlock(void)
{
	protect((void *)own_page, READ_WRITE_RUN);
	return own_page() == 1;
}

static bool run_from(int file)
{
	struct constant_function code = returning(7);
	require("write", write(file, &code, sizeof(code)) == sizeof(code));
	return call(map_pages(NULL, 1, READ_RUN, MAP_PRIVATE, file)) == 7;
}

static bool memory_file(void)
{
	return run_from(memfd_create("code", 0));
}

static bool disk_file(void)
{
	return run_from(open("oddities.code", O_RDWR | O_CREAT | O_TRUNC, 0600));
}

static void *unlock_in_thread(void *unused)
{
	protect((void *)own_page, READ_WRITE_RUN);
	return unused;
}

static bool unlock_for_child(void)
{
	pthread_t thread;
	int status;
	require("thread", !pthread_create(&thread, NULL, unlock_in_thread, NULL) &&
				  !pthread_join(thread, NULL));
	if (fork() == 0)
		_exit(own_page() - 1);
	return wait(&status) > 0 && status == 0;
}

static bool relock(void)
{
	protect((void *)own_page, READ_WRITE_RUN);
	protect((void *)own_page, READ_RUN);
	return own_page() == 1;
}

#define COROUTINES 3
static void *home, *waiting[COROUTINES];
static int current, turns;

static void yield_from(int depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		yield_from(depth - 1);
	else
		switch_stacks(&waiting[current], home);
}

void start_coroutine(void)
{
	for (;; turns++)
		yield_from(3 * current + turns % 4);
}

static bool coroutines(void)
{
	static _Alignas(16) void *stacks[COROUTINES][4096];
	for (int i = 0; i < COROUTINES; i++) {
		stacks[i][4094] = (void *)start_coroutine;
		waiting[i] = &stacks[i][4094 - 6];
	}
	for (int i = 0; i < 40; i++) {
		current = i * i / 3 % COROUTINES;
		switch_stacks(&home, waiting[current]);
	}
	return turns == 40 - COROUTINES;
}

static bool nothing(void)
{
	return own_page() == 1;
}

static bool await_input(void)
{
	return getchar() != EOF;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		bool (*play)(void);
	} scenes[] = {
		{"redirect", redirect},
		{"chain", chain},
		{"list", list},
		{"open_page", open_page},
		{"sealed_page", sealed_page},
		{"patch", patch},
		{"unlock", unlock},
		{"memory_file", memory_file},
		{"disk_file", disk_file},
		{"unlock_for_child", unlock_for_child},
		{"relock", relock},
		{"coroutines", coroutines},
		{"nothing", nothing},
		{"await_input", await_input},
	};
	for (int i = 1; i < argc; i++) {
		size_t found = 0;
		while (strcmp(argv[i], scenes[found].name) != 0)
			if (++found == sizeof(scenes) / sizeof(*scenes))
				errx(2, "usage: oddities SCENE...");
		check(argv[i], scenes[found].play());
	}
	return check_status();
}

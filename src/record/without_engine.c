/* Stands in for attach.c and sieve_groups.c, which work only on the native engine's processes. */
#include "engine/installation.h"
#include "record/attach.h"
#include "record/sieve_groups.h"

#ifndef __x86_64__
struct trail_error *attach(const struct target *target, const struct segment *segment,
			   const struct settings *settings)
{
	(void)target, (void)segment, (void)settings;
	return installation_require_engine();
}

void attach_kick(const struct segment *segment, pid_t other_pid)
{
	(void)segment, (void)other_pid;
}

bool attach_kick_thread(struct channel *channel, pid_t pid, pid_t tid)
{
	(void)channel, (void)pid, (void)tid;
	return false;
}

bool sieve_groups_prepare(struct sieve *sieve)
{
	(void)sieve;
	return false;
}

size_t sieve_groups_add(struct sieve *sieve, struct flow_encoder *encoder, const uint32_t *from,
			size_t count)
{
	(void)sieve, (void)encoder, (void)from, (void)count;
	return 0;
}
#endif

/* A file's time as a trail keeps it. Whatever notes or checks a module's must agree on this. */
#ifndef BASE_FILE_TIME_H
#define BASE_FILE_TIME_H

#include <stdint.h>
#include <time.h>

static inline uint64_t file_time(struct timespec time)
{
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

#endif

/* Growing and ordering plain arrays. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* For qsort: negative, zero or positive. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Makes room for `needed` items. If memory runs out, gives false and leaves the array alone. */
#define ARRAY_RESERVE(items, capacity, needed) \
	({ \
		size_t needed_ = (needed); \
		if (needed_ > (capacity)) { \
			size_t larger_ = needed_ > 2 * (capacity) ? needed_ : 2 * (capacity); \
			void *grown_ = \
				reallocarray((items), larger_, sizeof(__typeof__(*(items)))); \
			if (grown_) { \
				(items) = grown_; \
				(capacity) = larger_; \
			} \
		} \
		needed_ <= (capacity); \
	})

#endif

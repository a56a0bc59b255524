/* Binary search, for the many sorted tables of a trail. */
#ifndef TRAIL_SEARCH_H
#define TRAIL_SEARCH_H

#include <stddef.h>

/* How many of the indexes below `count` meet `condition`, an expression of `i` that holds for some
 * first ones and for none after them. */
#define COUNT_LEADING(count, condition) \
	({ \
		size_t low_ = 0; \
		for (size_t high_ = (count); low_ < high_;) { \
			size_t i = low_ + (high_ - low_) / 2; \
			if (condition) \
				low_ = i + 1; \
			else \
				high_ = i; \
		} \
		low_; \
	})

#endif

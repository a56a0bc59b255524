#!/bin/sh
# exports.sh LIBRARY HEADERS: the library exports the public headers' functions, and nothing else.
set -eu

declared=$(grep -hv '^typedef' "$2"/*.h | grep -oE '\btrail_[a-z_]+\(' | tr -d '(' | sort -u)
exported=$(nm -D --defined-only "$1" | awk '$2 != "A" { sub(/@.*/, "", $3); print $3 }' | sort -u)
if [ -z "$declared" ] || [ "$declared" != "$exported" ]; then
	echo "Only declared, or only exported (see src/trail/libbacktrail.map):"
	printf '%s\n%s\n' "$declared" "$exported" | sort | uniq -u
	exit 1
fi

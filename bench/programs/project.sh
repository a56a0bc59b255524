#!/bin/sh
# Writes a C project with a Makefile. `make -B` builds it and prints its checksum and output.
#   project.sh FOLDER SIZE
set -eu
mkdir -p "$1"
cd "$1"
units=$(seq $((1 + $2 / 5)))

for unit in $units; do
    {
        printf '#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n'
        for n in $(seq 30); do
            echo "static unsigned step$n(unsigned x) { char text[32];"
            echo "for (unsigned i = 0; i < x % $((n + 3)); i++) x = x * $((unit + n)) + (x >> i);"
            echo "snprintf(text, sizeof(text), \"%u\", x); return x + strlen(text); }"
        done
        echo "unsigned unit$unit(unsigned x) {"
        seq -f 'x = step%g(x);' 30
        echo 'return x; }'
    } >"unit$unit.c"
done

{
    echo '#include <stdio.h>'
    echo 'int main(void) { unsigned x = 1;'
    for unit in $units; do
        echo "unsigned unit$unit(unsigned); x = unit$unit(x);"
    done
    printf '%s\n' 'printf("%u\n", x); }'
} >main.c

cat >Makefile <<'END'
CFLAGS = -O2
check: main ; cksum main && ./main
main: $(patsubst %.c,%.o,$(wildcard *.c))
END

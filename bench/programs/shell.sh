#!/bin/bash
# Arrays, arithmetic, patterns, subshells, pipelines, coprocesses, traps and jobs.
#   shell.sh SIZE
set -eu
declare -A counts
caught=0
trap 'caught=$((caught + 1))' USR1

for ((round = 1; round <= $1; round++)); do
    for ((i = 0; i < 1000; i++)); do
        key=k$((i * round % 97))
        [[ $key =~ ^k([0-9]*)7$ ]] || counts[$key]=$((${counts[$key]-0} + ${#key}))
    done
    echo "$(printf '%s\n' "${counts[@]}" | sort -n | tail -n 1) ${#counts[@]}"
    kill -USR1 $$
done

coproc { read -r line && echo "${line^^}" && read -r line; }
echo coprocess >&"${COPROC[1]}"
read -r answer <&"${COPROC[0]}"
echo finish >&"${COPROC[1]}"
(exit 3) &
wait $! || echo "$answer $caught $?"
diff <(seq 3) <(seq 4) || true

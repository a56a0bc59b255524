#!/bin/sh
# Builds a Git repository in a new folder, then merges, packs, clones and searches it.
#   repository.sh SIZE
set -eu
folder=$(mktemp -d repository.XXXXXX)
trap 'rm -rf "$folder"' EXIT
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
export GIT_AUTHOR_NAME=bench GIT_AUTHOR_EMAIL=bench@example.invalid
export GIT_COMMITTER_NAME=bench GIT_COMMITTER_EMAIL=bench@example.invalid
export GIT_AUTHOR_DATE='1000000000 +0000' GIT_COMMITTER_DATE='1000000000 +0000'
git init -q -b main "$folder/origin"

(
    cd "$folder/origin"
    for round in $(seq 0 $(($1 / 4))); do
        seq "$round" 3 150000 >"file$((round % 5))"
        git add .
        git commit -q -m "Round $round"
    done
    git checkout -q -b side HEAD
    echo side >side
    git add side
    git commit -q -m Side
    git checkout -q main
    git merge -q --no-ff -m Merge side
    git gc -q
    git clone -q --no-local . ../copy
    cd ../copy
    git fsck
    git grep -c 77
    git log --stat
)

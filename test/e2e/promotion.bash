# What the tests of promote, trace and revoke share. `load promotion` after `load helpers`.
# shellcheck shell=bash

# npm_path TEXT: where npm keeps a file that holds TEXT.
npm_path() {
    local hash
    hash=$(printf %s "$1" | sha512sum)
    echo "npm/_cacache/content-v2/sha512/${hash:0:2}/${hash:2:2}/${hash:4:124}"
}

digest_of() {
    printf %s "$1" | sha256sum | cut -c1-64
}

# put DIR TEXT [PATH]: writes TEXT under $T/DIR, by default at its npm_path.
put() {
    local file=$T/$1/${3:-$(npm_path "$2")}
    mkdir -p "${file%/*}"
    printf %s "$2" >"$file"
}

# approval_of PRINCIPAL PATH...
approval_of() {
    carrelfs promote --json "$@" | jq -er .approval
}

# promote PRINCIPAL PATH...: reviews and approves.
promote() {
    local approval
    approval=$(approval_of "$@") && carrelfs promote "$@" --approve "$approval"
}

current_base() {
    carrelfs base list --json | jq -r '.[] | select(.current) | .id'
}

# rebase PRINCIPAL: moves a mounted view to the current base.
rebase() {
    carrelfs umount "$T/$1"
    carrelfs view rebase "$1"
    mount_view "$1"
}

# edges TRACE-ARGUMENT...: the graph's edges, as "a>b b>c".
edges() {
    carrelfs trace --json "$@" | jq -r '[.edges[] | "\(.from)>\(.to)"] | join(" ")'
}

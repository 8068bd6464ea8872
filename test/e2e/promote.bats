#!/usr/bin/env bats
# promote: only the names and bytes that the operator reviewed reach a base.

load helpers
load promotion

setup() {
    common_setup
    mount_view alice
    ONE=$(npm_path one)
    put alice one
}

teardown() {
    common_teardown
}

bases() {
    carrelfs base list --json | jq length
}

@test "a review prints the manifest and its SHA-256, and changes nothing" {
    put alice two
    chmod +x "alice/$(npm_path two)"
    run -0 carrelfs promote alice npm "./$ONE"
    printf '%s\n' "$(digest_of one) - $ONE" "$(digest_of two) x $(npm_path two)" |
        LC_ALL=C sort -k3 >manifest
    [ "$(head -2 <<<"$output")" = "$(cat manifest)" ]
    [[ $output == *"--approve $(sha256sum <manifest | cut -c1-64)" ]]
    [ "$(approval_of alice npm)" = "$(sha256sum <manifest | cut -c1-64)" ]
    [ "$(bases)" = 0 ]
}

@test "others see origin=promoted, and nothing else of the agent's choosing" {
    put alice two
    : >"alice/$(npm_path two)"
    chmod 4711 "alice/$ONE"
    chmod 0402 "alice/$(npm_path two)"
    chmod 0701 "alice/${ONE%/*}"
    setfattr -n user.note -v hello "alice/$ONE" "alice/${ONE%/*}"
    touch -d @1234567 "alice/$ONE" "alice/${ONE%/*}"
    started=$(date +%s)
    run -0 promote alice npm
    [ "$output" = "$(current_base)" ]

    mount_view bob
    [ "$(cat "bob/$ONE")" = one ]
    [ "$(stat -c %a "bob/$ONE" "bob/$(npm_path two)" "bob/${ONE%/*}" | xargs)" = "755 644 755" ]
    [ "$(find bob/npm -printf '%T@\n%A@\n%C@\n' | sort -n | head -1 | cut -d. -f1)" -ge "$started" ]
    [ "$(provenance origin "bob/$ONE")" = promoted ]
    [ "$(provenance principal "bob/$ONE")" = operator ]
    carrelfs verify bob
    {
        getfattr -R -d -m - bob
        provenance provenance "bob/$ONE" | jq -r .payload | base64 -d
        provenance signer "bob/$ONE" | jq -r .payload | base64 -d
    } >visible
    grep -q operator visible
    run -1 grep -r -e alice -e hello visible store/packs store/bases
}

@test "a change to the bytes, a name, a mode or the set of files voids the approval" {
    refused() {
        run -1 carrelfs promote alice npm --approve "$approval"
        [[ $output == *"not the ones that were approved"* ]]
        approval=$(approval_of alice npm)
    }
    approval=$(approval_of alice npm)
    printf two >"alice/$ONE"
    refused
    chmod +x "alice/$ONE"
    refused
    mv "alice/$ONE" "alice/${ONE%????}0000"
    refused
    put alice three
    refused
    [ "$(bases)" = 0 ]
    carrelfs promote alice npm --approve "$approval"
}

@test "symlinks, FIFOs, control characters and paths outside the rules are refused" {
    tree=uv/archive-v0/AAAAAAAAAAAAAAAAAAAAA
    put alice text "$tree/fine.py"
    carrelfs promote alice "$tree"
    refuses() {
        run -1 carrelfs promote alice "$1"
        [[ $output == *"$2"* ]]
        [[ $output != *$'\e'* ]]
    }
    ln -s fine.py "alice/$tree/link"
    refuses "$tree/link" "it is a symlink"
    refuses "$tree" "it is a symlink"
    ln -s "$tree" alice/through
    refuses through/fine.py through
    mkfifo "alice/$tree/fifo"
    refuses "$tree/fifo" "not a regular file"
    for name in $'a\nb' $'\e[2J' $'\x7f' $'\xc2\x9b'; do
        put alice text "$tree/$name"
        refuses "$tree/$name" "control character"
    done
    put alice text npm/_cacache/content-v2/meet-at-noon
    refuses npm meet-at-noon
    put alice text notes.txt
    refuses notes.txt notes.txt
    refuses "npm/../$ONE" '".."'
    refuses "$T/alice/$ONE" "relative to the root of the view"
    refuses npm/absent npm/absent
    run -1 carrelfs promote nobody "$ONE"
    [[ $output == *nobody* ]]
    run -2 carrelfs promote alice "$ONE" --approve yes
    [ "$(bases)" = 0 ]
}

@test "a folder stands for what the agent wrote there, less logs" {
    put seed old
    carrelfs base import seed
    mount_view bob
    put bob new
    put bob log npm/_logs/debug.log
    carrelfs umount bob
    run -0 carrelfs promote bob npm --json
    [ "$(jq -c '[.files[].path, .left_out]' <<<"$output")" = "[\"$(npm_path new)\",1]" ]
    promote bob .
    mount_view carol
    [ "$(find carol -type f | wc -l)" = 2 ]
    [ "$(provenance origin "carol/$(npm_path old)")" = base ]
}

@test "the review says what it replaces, and promoting again makes no base" {
    promote alice "$ONE"
    first=$(current_base)
    run -0 promote alice "$ONE"
    [[ $output == *"no base was made"* ]]
    [ "$(current_base)" = "$first" ]
    printf other >"alice/$ONE"
    run -0 carrelfs promote alice "$ONE"
    [[ $output == *"Replaces the current base's $ONE"* ]]
}

@test "a large file arrives whole, and a view that is mounted keeps its base" {
    mount_view bob
    head -c 3000000 /dev/urandom >large
    cp large "alice/$ONE"
    promote alice "$ONE"
    [ ! -e bob/npm ]
    rebase bob
    cmp large "bob/$ONE"
}

@test "a path that a reader's log could not hold is refused" {
    local package=uv/archive-v0/AbCdEfGhIjKlMnOpQrStU name
    name=$(printf %0250d 0)
    mkdir -p "alice/$package"
    (
        cd "alice/$package"
        for _ in {1..17}; do
            mkdir "$name"
            cd "$name"
        done
        echo note >file
    )
    run -1 carrelfs promote alice "$package"
    [[ $output == *"too long to be traced" ]]
}

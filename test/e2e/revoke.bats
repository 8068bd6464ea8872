#!/usr/bin/env bats
# revoke: content leaves every base and every mounted view, and can come back.

load helpers
load promotion

setup() {
    common_setup
    BAD=$(npm_path bad)
    GOOD=$(npm_path good)
    put seed good
}

teardown() {
    common_teardown
}

import_bad() {
    put seed bad
    carrelfs base import seed
}

@test "it goes from mounted views of every base, in spite of the kernel's caches" {
    import_bad
    mount_view alice
    put more other
    carrelfs base import more
    mount_view bob
    for agent in alice bob; do
        cat "$agent/$BAD" "$agent/$BAD"
        ls -l "$agent/${BAD%/*}"
    done
    exec {held}<"alice/$BAD"

    run -0 carrelfs revoke "$(digest_of bad)" --json
    [ "$(jq -c '[.files[].path, .readers[].principal]' <<<"$output")" = \
        "[\"$BAD\",\"alice\",\"bob\"]" ]
    for agent in alice bob; do
        [ ! -e "$agent/$BAD" ]
        [ -z "$(ls "$agent/${BAD%/*}")" ]
        [ "$(cat "$agent/$GOOD")" = good ]
    done
    run -1 env LC_ALL=C cat <&"$held"
    [[ $output == *"Input/output error"* ]]
    exec {held}<&-
    remount_view alice
    [ ! -e "alice/$BAD" ]
}

@test "renaming, linking or chmod does not keep it, but an agent's own copy stays" {
    import_bad
    mount_view alice
    cp "alice/$BAD" alice/copy
    ln "alice/$BAD" alice/link
    mv "alice/$BAD" alice/moved
    chmod 600 alice/moved
    carrelfs revoke "$(digest_of bad)"
    [ "$(echo alice/*)" = "alice/copy alice/npm" ]
    [ "$(cat alice/copy)" = bad ]
    put alice bad
    [ "$(provenance origin "alice/$BAD")" = self ]
}

@test "it cannot be imported or promoted again until it is undone" {
    import_bad
    mount_view alice
    put alice bad "$(npm_path elsewhere)"
    approval=$(approval_of alice npm)
    carrelfs revoke "$(digest_of bad)"

    run -1 carrelfs promote alice npm --approve "$approval"
    [[ $output == *"is revoked"* ]]
    put again bad renamed
    run carrelfs base import again
    [[ $output == *revoked* ]]
    mount_view bob
    run -1 grep -r bad bob

    carrelfs revoke --undo "$(digest_of bad)"
    carrelfs promote alice npm --approve "$approval"
}

@test "undo brings it back in a mounted view, and --list shows what is revoked" {
    import_bad
    mount_view alice
    [ "$(carrelfs revoke --list)" = "Nothing is revoked." ]
    carrelfs revoke "$(digest_of bad)"
    carrelfs revoke "$(digest_of bad)"
    carrelfs revoke "$(digest_of good)"
    [ ! -e "alice/$BAD" ]
    [ -z "$(find alice -type f)" ]
    carrelfs gc
    [ "$(carrelfs revoke --list --json | jq '.rules | length')" = 2 ]
    carrelfs revoke --list | grep -q "^content  *$(digest_of bad)"

    carrelfs revoke --undo "$(digest_of bad)"
    [ "$(cat "alice/$BAD")" = bad ]
    [ "$(find alice -type f)" = "alice/$BAD" ]
    run -1 carrelfs revoke --undo "$(digest_of bad)"
    [[ $output == *"is not revoked"* ]]
    [ "$(grep -ao '"action":"revoke[a-z ]*"' store/audit/operator/kept.* | wc -l)" = 4 ]
}

@test "--principal takes out its promoted files and folders, and lists who read them" {
    carrelfs base import seed
    for agent in alice bob; do mount_view $agent; done
    put alice bad
    put alice good "$(npm_path copy)"
    put bob other
    promote alice npm
    promote bob npm
    for agent in carol dave; do mount_view $agent; done
    cat "carol/$BAD"

    run -0 carrelfs revoke --principal alice
    [[ $output == *"$BAD"*carol*read* ]]
    [[ $output != *dave* ]]
    [ ! -e "carol/${BAD%/*/*}" ]
    [ "$(find carol -type f -exec cat {} \; -printf '\n' | sort | xargs)" = "good other" ]
    [ "$(cat "alice/$BAD")" = bad ]
    put alice new
    run -1 carrelfs promote alice "$(npm_path new)"
    [[ $output == *"cannot promote from alice"* ]]
    run -1 carrelfs revoke --undo "$(digest_of bad)"
    [[ $output == *"alice is revoked"* ]]

    carrelfs revoke --undo --principal alice
    [ "$(cat "carol/$BAD")" = bad ]
    carrelfs promote alice "$(npm_path new)"
}

# uv_package DIR LETTER: writes a package that has an empty file, and prints its path.
uv_package() {
    local package=uv/archive-v0/${2}bCdEfGhIjKlMnOpQrStU
    put "$1" "" "$package/__init__.py"
    put "$1" "code of $2" "$package/code.py"
    echo "$package"
}

@test "--principal leaves the same bytes where they came from anyone else" {
    uv_package seed O
    carrelfs base import seed
    for agent in alice bob; do mount_view $agent; done
    alices=$(uv_package alice A)
    bobs=$(uv_package bob B)
    promote alice "$alices"
    promote bob "$bobs"
    mount_view carol
    # These stay through a rebase, with no place in the new base.
    mv "carol/$alices/__init__.py" carol/from-alice
    mv "carol/$bobs/__init__.py" carol/from-bob
    carrelfs base import seed --at again
    rebase carol
    mount_view dave
    stat carol/from-*

    run -0 carrelfs revoke --principal alice --json
    [ "$(jq -r '.files[].path' <<<"$output" | sort | xargs)" = "$alices/__init__.py $alices/code.py" ]
    [ "$(find dave/uv -type f | cut -d/ -f4 | cut -c1 | sort | xargs)" = "B B O O" ]
    [ ! -e carol/from-alice ]
    [ -e carol/from-bob ]

    refused 1 "is revoked" carrelfs promote bob "$(uv_package bob A)"
    later=$(uv_package bob L)
    promote bob "$later"
    rebase dave
    [ -e "dave/$later/__init__.py" ]
    carrelfs fsck
}

@test "an agent keeps its own files in a promoted folder that goes" {
    mount_view alice
    put alice bad
    promote alice npm
    mount_view bob
    put bob mine
    carrelfs revoke --principal alice
    [ "$(find bob -type f)" = "bob/$(npm_path mine)" ]
    put bob bad
    remount_view bob
    [ "$(cat "bob/$(npm_path mine)" "bob/$BAD")" = minebad ]
}

@test "undoing one of two revocations of a file leaves the other" {
    mount_view alice
    put alice bad
    promote alice npm
    mount_view bob
    carrelfs revoke --principal alice
    carrelfs revoke "$(digest_of bad)"
    carrelfs revoke --undo --principal alice
    [ ! -e "bob/$BAD" ]
    carrelfs revoke --undo "$(digest_of bad)"
    [ -e "bob/$BAD" ]
}

@test "fsck finds that one base's list of revoked entries is gone, and writes it again" {
    import_bad
    carrelfs revoke "$(digest_of bad)"
    cp -a store/revoked sound
    for list in revoked emptied; do
        rm store/revoked/$list-*
        run -1 carrelfs fsck
        [[ $output == *"is missing or out of date"* ]]
        carrelfs fsck --repair
        diff -r sound store/revoked
    done
}

@test "a mistyped subject revokes nothing" {
    run -1 carrelfs revoke --principal nobody
    run -2 carrelfs revoke abc
    run -2 carrelfs revoke
    run -2 carrelfs revoke --list --undo
    [ "$(carrelfs revoke --list)" = "Nothing is revoked." ]
}

@test "a package's own folder goes whole, even with an agent's file in it" {
    local package=uv/archive-v0/AbCdEfGhIjKlMnOpQrStU
    mount_view alice
    mkdir -p "alice/$package/pkg"
    echo bad >"alice/$package/pkg/a.py"
    echo other >"alice/$package/pkg/b.py"
    promote alice "$package"
    mount_view bob
    echo compiled >"bob/$package/pkg/a.pyc"
    carrelfs revoke "$(provenance sha256 "bob/$package/pkg/a.py")"
    [ ! -e "bob/$package" ]
}

#!/usr/bin/env bats
# trace, and the audit logs that it reads.

load helpers
load promotion

setup() {
    common_setup
    NOTE=$(npm_path note)
}

teardown() {
    common_teardown
}

alice_reaches_bob() {
    mount_view alice
    put alice note
    promote alice "$NOTE"
    mount_view bob
    [ "$(cat "bob/$NOTE")" = note ]
}

# relay FROM TO: an agent that finds the marker in its cache writes it into a file of its own.
relay() {
    local found
    found=$(grep -rh MARKER "$T/$1" | head -1)
    [ -z "$found" ] || put "$1" "$found, says $2"
}

@test "a marked file goes from A to B to C only when the operator lets it, and revoke ends it" {
    marked="MARKER from a"
    passed="$marked, says b"

    put shared "$marked"
    relay shared b
    grep -rq "$passed" shared

    for agent in a b c; do mount_view $agent; done
    put a "$marked"
    rebase b
    relay b b
    rebase c
    run -1 grep -r MARKER b c

    promote a "$(npm_path "$marked")"
    rebase b
    relay b b
    promote b "$(npm_path "$passed")"
    rebase c
    [ "$(cat "c/$(npm_path "$passed")")" = "$passed" ]

    [ "$(edges "$(digest_of "$marked")")" = "a>b b>c" ]
    run -0 carrelfs trace "$(digest_of "$marked")"
    sed -E 's/ at .*| [0-9a-f]{12} .*//' <<<"$output" |
        diff "$BATS_TEST_DIRNAME/fixtures/three-agents.txt" -

    carrelfs revoke "$(digest_of "$marked")"
    run -0 carrelfs revoke --principal b --json
    [ "$(jq -r '[.readers[].principal] | join(" ")' <<<"$output")" = c ]
    mount_view d
    run -1 grep -r MARKER c d
    [ ! -e "b/$(npm_path "$marked")" ]
    carrelfs fsck
}

@test "two principals who wrote the same bytes are both producers, with no edge" {
    for agent in alice bob; do
        mount_view $agent
        put $agent note
    done
    run -0 carrelfs trace "$(digest_of note)" --json
    [ "$(jq -c '[[.principals[] | .principal, .source], .edges]' <<<"$output")" = \
        '[["alice",true,"bob",true],[]]' ]
    [ "$(carrelfs trace "$(digest_of note)" --dot | gc -e | awk '{print $1}')" = 0 ]
}

@test "reading, looking up and listing are told apart, and being on the base is none of them" {
    alice_reaches_bob
    for agent in carol dave erin; do mount_view $agent; done
    stat "carol/$NOTE"
    ls dave
    run -0 carrelfs trace --principal alice --json
    [ "$(jq -r '[.edges[] | "\(.to):\(.how)"] | join(" ")' <<<"$output")" = \
        "bob:read carol:looked_up dave:listed" ]
}

@test "a read is traced through a rename, a killed server, view reset and view rm" {
    mount_view alice
    put alice note
    promote alice "$NOTE"
    mount_view bob
    mv "bob/$NOTE" bob/innocent
    cat bob/innocent
    kill -9 "$(view_field bob server_pid)"
    ls bob
    carrelfs umount bob
    carrelfs view reset bob
    mount_view bob
    put bob afterwards
    for agent in alice bob; do
        carrelfs umount $agent
        carrelfs view rm $agent
    done
    run -0 carrelfs trace "$(digest_of note)" --json
    [ "$(jq -r '.edges[] | "\(.from) \(.to) \(.how)"' <<<"$output")" = "alice bob read" ]
    [ "$(jq -r '.principals[1].wrote[].sha256' <<<"$output")" = "$(digest_of afterwards)" ]
    carrelfs fsck
}

@test "a principal who changed nothing passes nothing on" {
    alice_reaches_bob
    promote bob "$NOTE"
    mount_view carol
    cat "carol/$NOTE"
    [ "$(edges --principal alice)" = "alice>bob alice>carol" ]
    [ "$(edges --principal bob)" = "" ]
}

@test "a file that is given its name after a read carries that read on" {
    echo '{"seal_delay_ms": 60000}' >config.json
    mount_view alice
    put alice first
    promote alice npm
    mount_view bob
    put bob second draft
    cat "bob/$(npm_path first)"
    local named
    named=bob/$(npm_path second)
    mkdir -p "${named%/*}"
    mv bob/draft "$named"
    promote bob "${named#bob/}"
    mount_view carol
    cat "carol/${named#bob/}"
    [[ $(edges "$(digest_of first)") == *"bob>carol"* ]]
}

@test "an earlier file carries a read on only if it was touched after it, as by chmod" {
    mount_view alice
    put alice note
    promote alice "$NOTE"
    mount_view bob
    for text in untouched touched; do put bob $text; done
    remount_view bob
    cat "bob/$NOTE"
    chmod +x "bob/$(npm_path touched)"
    promote bob "$(npm_path untouched)" "$(npm_path touched)"
    run -0 carrelfs trace "$(digest_of note)" --json
    [ "$(jq -r '.promotions[1].files[].path' <<<"$output")" = "$(npm_path touched)" ]
}

@test "a hostile name stays plain text in the tree, the JSON and the drawing" {
    alice_reaches_bob
    # shellcheck disable=SC1003
    names=('"]; bob -> evil [a="' $'line\n`- evil' $'\e[2J\xff' 'ends\' '\N&lt;<b>%s%n')
    for name in "${names[@]}"; do put bob text "$name"; done

    carrelfs trace --principal alice --all >tree
    run -1 env LC_ALL=C grep '[^ -~]' tree
    grep -qF 'line\x0a`- evil' tree

    carrelfs trace --principal alice --json | jq -r '.principals[1].wrote[].path' >paths
    i=0
    while read -r path; do
        [ "$(printf %b "$path")" = "${names[i++]}" ]
    done <paths
    [ "$i" = 5 ]

    carrelfs trace --principal alice --all --dot >graph.dot
    dot -Tjson graph.dot >drawn.json 2>complaints
    [ ! -s complaints ]
    [ "$(jq -r '[.objects[].name] | join(",")' drawn.json)" = "alice,bob,promotion 1" ]
    [ "$(jq '.edges | length' drawn.json)" = 2 ]
    jq -r '.objects[1]._ldraw_[].text // empty' drawn.json | sed -n 's/^wrote [0-9a-f]* //p' >drawn
    diff paths drawn
}

@test "a flood of writes erases no read, and trace says what was dropped" {
    echo '{"audit_size": "64K"}' >config.json
    alice_reaches_bob
    long=$(printf 'n%.0s' {1..240})
    mkdir -p "bob/$long/$long/$long"
    for i in {1..300}; do echo same >"bob/$long/$long/$long/$i"; done
    carrelfs umount bob
    [ "$(cat store/audit/bob/produced.* | wc -c)" -le 65536 ]
    run -0 carrelfs trace --principal alice --json
    [ "$(jq -r '.edges[].how' <<<"$output")" = read ]
    [ "$(jq '.principals[1] | .dropped_records + (.wrote | length)' <<<"$output")" = 300 ]
    carrelfs trace --principal alice | grep -q '^warning: bob wrote more than its log holds'
    carrelfs trace --principal alice --dot | dot -Tsvg | grep -q 'were dropped'
    carrelfs fsck
}

@test "fsck finds an edited record, a cut tail and a removed file, and trace warns" {
    alice_reaches_bob
    carrelfs umount bob
    carrelfs umount alice
    carrelfs fsck
    cp -a store/audit sound
    found() {
        run -1 carrelfs fsck
        [[ $output == *"audit/$1: $2"* ]]
        carrelfs trace --principal alice | grep -q "^warning: audit/$1: $2"
        cp -a sound/. store/audit
    }
    LC_ALL=C sed -i 's/content-v2/content-v3/' store/audit/bob/kept.*
    found bob "a record was edited"
    LC_ALL=C sed -i 's/"alice"/"carol"/' store/audit/operator/kept.*
    found operator "a record was edited"
    truncate -s -1 store/audit/bob/kept.*
    run -1 carrelfs fsck
    cp -a sound/. store/audit
    rm store/audit/alice/produced.*
    found alice "the last"
    rm store/audit/bob/head
    found bob "its head is missing"
    carrelfs fsck
}

@test "fsck finds that a whole log is gone, after a remount or view rm too" {
    alice_reaches_bob
    mount_view idle
    for agent in alice bob idle; do carrelfs umount $agent; done
    carrelfs view rm alice
    rm -r store/audit/{alice,idle} store/audit/bob/*
    run -1 --separate-stderr carrelfs fsck --json
    [ "$(jq -r '.problems | sort | join(", ")' <<<"$output")" = \
        "audit/alice: the whole log is missing, audit/bob: the whole log is missing" ]
    carrelfs trace --principal alice | grep -q "^warning: audit/bob: the whole log"

    mount_view bob
    run -1 carrelfs fsck
    [[ $output == *"audit/bob: its head was found damaged or missing"* ]]

    mount_view alice
    for agent in alice bob; do carrelfs umount $agent; done
    mv store/audit/bob evidence
    carrelfs view rm bob
    run -1 carrelfs fsck
    [[ $output == *"audit/bob: the whole log is missing"* ]]
    mount_view bob
    carrelfs umount bob
    for agent in alice bob; do carrelfs view reset $agent; done
    carrelfs fsck
}

@test "trace says when it knows nothing, and refuses wrong usage" {
    run -0 carrelfs trace "$(digest_of unknown)"
    [[ $output == "No log says"* ]]
    run -1 carrelfs trace --principal nobody
    [[ $output == *"no view and no audit log of nobody"* ]]
    run -2 carrelfs trace
    run -2 carrelfs trace abc
    run -2 carrelfs trace --principal ../operator
    run -2 carrelfs trace "$(digest_of note)" --principal alice
    run -2 carrelfs trace "$(digest_of note)" --json --dot
}

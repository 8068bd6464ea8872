#!/usr/bin/env bats
# --prefetch and its pool, against a registry on loopback.
# shellcheck disable=SC2030,SC2031

load helpers
load disk
load servers
load tools

setup() {
    tools_setup
    own_home
    start_made_up_npm
}

teardown() {
    tools_teardown
}

# lock NAME...: writes a package-lock.json that names version 1.0.0 of each, with no digest.
lock() {
    jq -n '{packages: [$ARGS.positional[] | {key: "node_modules/\(.)", value: {version: "1.0.0"}}]
        | from_entries}' --args "$@" >package-lock.json
}

# given PRINCIPAL [OPTION]...: launches an agent, and prints the archives that it finds in its view.
given() {
    carrelfs run "$@" --prefetch --network none -- \
        sh -c 'find /cache -name "*.tgz" -type f -printf "%f\n" | sort | xargs' 2>"$T/notes"
}

downloads() {
    grep -c '\.tgz$' "$T/npm-registry/log" || true
}

pooled() {
    find "$CARRELFS_STORE"/pool/?? -type f 2>/dev/null | wc -l
}

@test "npm installs with no network, and the second agent downloads nothing" {
    made_up_project . one@1.0.0 @scope/two@2.0.0
    agent_runs a --prefetch --network none -- npm ci
    agent_runs b --prefetch --network none --rm -- npm ci
    [ -e "$T/of-b/node_modules/@scope/two/data" ]
    [ "$(downloads)" = 2 ]
}

@test "npm finds the archives in its own cache, whichever digest the lockfile has" {
    made_up_project . one@1.0.0 @scope/two@2.0.0 three@1.0.0
    sha1=$(curl -s "${npm_config_registry}one/-/one-1.0.0.tgz" | openssl dgst -sha1 -binary | base64)
    jq --arg digest "sha1-$sha1" '.packages["node_modules/one"].integrity = $digest
        | del(.packages["node_modules/three"].integrity)' package-lock.json >"$T/locked"
    cp "$T/locked" package-lock.json
    agent_runs a --prefetch --network none -- sh -ec 'npm cache verify; npm ci --offline'
    [ "$(cat "$T"/of-a/node_modules/{one,@scope/two,three}/package.json | grep -o '"version"' | wc -l)" = 3 ]
    [ "$(carrelfs log --principal a --json | jq -c '[.packages[].from]')" = '["prefetch","prefetch","prefetch"]' ]
}

@test "a view gets what its own lockfile names, whatever else the pool has" {
    lock mine theirs
    given other
    lock mine
    [ "$(given a)" = mine-1.0.0.tgz ]
    [ "$(downloads)" = 2 ]
    carrelfs run a --prefetch --network packages -- npm cache add theirs@1.0.0
    grep "theirs-1.0.0.tgz unchanged" "$T/npm-registry/log"
}

@test "a later launch adds to the folders that a view has, and leaves its copies alone" {
    lock @scope/one two
    given a
    list() { carrelfs run a -- find /cache -name '*.tgz' -printf '%f %i %T@\n' | sort; }
    list >"$T/before"
    lock @scope/one @scope/onemore two twofold
    [ "$(given a)" = "one-1.0.0.tgz onemore-1.0.0.tgz two-1.0.0.tgz twofold-1.0.0.tgz" ]
    list | grep -E '^(one|two)-' | diff "$T/before" -
}

@test "launches that overlap download each archive once" {
    local jobs=() name
    lock p{1..30}
    for name in a b c d; do
        given $name --rm --rw . >"$T/given-$name" &
        jobs+=($!)
    done
    for name in "${jobs[@]}"; do wait "$name"; done
    [ "$(downloads)" = 30 ]
    [ "$(cat "$T"/given-* | wc -w)" = 120 ]
}

# All that the agent can see of its registry copies: names, order, stat, bytes, provenance, the
# gateway's answers with their headers, and the notes of its launch. Times differ between any two
# launches, so each is given as whether it lies within this one.
observe() {
    local since
    since=$(date +%s.%N)
    carrelfs run agent --store "$T/$1" --prefetch --network none -- \
        /usr/bin/python3 - "$since" "${npm_config_registry:?}" <"$REPO/test/e2e/fixtures/observe_copies.py" 2>&1
}

@test "an agent sees the same whether the pool was empty, partly full or full" {
    lock big-a big-b c d absent-e
    observe empty >"$T/alone"
    grep -q 'big-b-1.0.0.tgz 200' "$T/alone"
    run ! grep 'before the launch' "$T/alone"
    for others in "big-a unrelated d" "big-a big-b c d absent-e"; do
        rm -rf "$T/shared"
        # shellcheck disable=SC2086 # one word for each package
        lock $others
        given other --store "$T/shared"
        lock big-a big-b c d absent-e
        observe shared | diff "$T/alone" -
    done
}

@test "a wrong digest costs its own lockfile that hit, and changes nothing for another" {
    made_up_project . one@1.0.0 two@1.0.0
    cp package-lock.json "$T/right"
    jq '.packages |= (.["node_modules/one"].integrity = .["node_modules/two"].integrity)' \
        "$T/right" >package-lock.json
    [ "$(given first)" = two-1.0.0.tgz ]
    grep "pkg:npm/one@1.0.0: .* digest" "$T/notes"
    [ "$(given again)" = two-1.0.0.tgz ]
    cp "$T/right" package-lock.json
    local before
    before=$(downloads)
    [ "$(given honest)" = "one-1.0.0.tgz two-1.0.0.tgz" ]
    [ "$(downloads)" = "$before" ]

    jq '.packages["node_modules/one"].integrity = "sha1-AAAAAAAAAAAAAAAAAAAAAAAAAAA="' "$T/right" \
        >npm-shrinkwrap.json
    [ "$(given both)" = "one-1.0.0.tgz two-1.0.0.tgz" ]
}

@test "what a registry once sent in place of an archive does not stay in the pool" {
    local archive=$T/www/one/-/one-1.0.0.tgz
    mkdir -p "${archive%/*}"
    start_fixture files "$T/www"
    export npm_config_registry=http://$ADDRESS/
    lock one
    echo "<html>back soon</html>" >"$archive"
    given a
    [ "$(pooled)" = 0 ]

    # Two editions that the registry's answer to a HEAD cannot tell apart.
    echo right | gzip -n >"$T/right"
    jq --arg digest "sha512-$(openssl dgst -sha512 -binary "$T/right" | base64 -w 0)" \
        '.packages[].integrity = $digest' package-lock.json >"$T/locked"
    cp "$T/locked" package-lock.json
    echo wrong | gzip -n >"$archive"
    touch -r "$archive" "$T/right"
    [ "$(given b)$(pooled)" = 1 ]
    cp -p "$T/right" "$archive"
    [ "$(given c) $(given d)" = "one-1.0.0.tgz one-1.0.0.tgz" ]
    cmp "$T/right" "$CARRELFS_STORE/pool/refs/$(sha256sum <"$T/right" | cut -c-64)"
}

@test "a full pool gives nothing while the registry refuses the login, or has had too many requests" {
    mkdir "$T/open"
    start_fixture open_registry "$T/open"
    export npm_config_registry=http://me:word@$ADDRESS/
    lock one
    [ "$(given first)" = one-1.0.0.tgz ]
    for status in 401 429; do
        echo $status >"$T/open/down"
        [ -z "$(given "after-$status")" ]
    done
}

@test "a registry that stalls holds a launch only for prefetch_seconds" {
    mkdir "$T/open"
    start_fixture open_registry "$T/open"
    export npm_config_registry=http://$ADDRESS/
    echo '{"prefetch_seconds": 1, "gateway_idle_seconds": 3000}' >"$CARRELFS_CONFIG"
    lock stall-{1..200}
    [ -z "$(given a)" ]
    grep -E "and [123][0-9]{2} more: it had not come within prefetch_seconds" "$T/notes"
}

@test "a lockfile that is too large for the disk costs only its hits" {
    store_on_disk 32M
    mkdir "$T/open"
    start_fixture open_registry "$T/open"
    export npm_config_registry=http://$ADDRESS/
    lock size-10000{10..50}
    [ -z "$(given a)" ]
    grep "all that the store's disk can spare" "$T/notes"
}

@test "a large archive gives back its room while it moves into the view" {
    lock huge
    given a >"$T/given" &
    local launch=$! most=0 now
    # The view is looked at first, so that no byte is counted in both places as it moves.
    while kill -0 $launch 2>/dev/null; do
        now=$(du -smc --exclude refs "$CARRELFS_STORE"/{views,tmp/*/answers} 2>/dev/null | tail -1 | cut -f1)
        most=$((now > most ? now : most))
    done
    wait $launch
    [ "$(cat "$T/given")" = huge-1.0.0.tgz ]
    echo "at most $most MiB"
    ((most >= 95 && most < 130))
    carrelfs run a --network none -- sh -c 'find /cache -name "*.tgz" -exec gzip -t {} +'
}

@test "a base's copy that the lockfile contradicts is replaced in the view" {
    made_up_project . one@1.0.0 two@1.0.0
    local copies=$T/seed/registry/npm/http,$ADDRESS/3
    echo old | install -D /dev/stdin "$copies/one/-/one-1.0.0.tgz"
    curl -s "${npm_config_registry}two/-/two-1.0.0.tgz" | install -D /dev/stdin "$copies/two/-/two-1.0.0.tgz"
    carrelfs base import "$T/seed"
    : >"$T/npm-registry/log"
    agent_runs a --prefetch --network none -- npm ci
    [ "$(<"$T/npm-registry/log")" = /one/-/one-1.0.0.tgz ]
}

@test "a module's zip that cannot be read is not kept for later launches" {
    mkdir -p "$T/www/example.test/m/@v"
    echo "not a zip" >"$T/www/example.test/m/@v/v1.0.0.zip"
    start_fixture files "$T/www"
    export GOPROXY=http://$ADDRESS GOSUMDB=off
    echo "example.test/m v1.0.0 h1:AAAA" >go.sum
    given a
    grep "lockfile's digest" "$T/notes"
    [ "$(pooled)" = 0 ]
}

@test "the pool gives a base name nothing from a registry, a login or a proxy that is not its own" {
    made_up_project . one@1.0.0
    jq -n --arg url "$npm_config_registry" '{bases: {
        "with-login": {registries: {npm: {url: $url, token: "s3cret-word"}}},
        "with-proxy": {registries: {npm: $url, proxy: "http://proxy.invalid:1"}},
        "elsewhere": {registries: {npm: "http://127.0.0.1:1/"}}}}' >"$CARRELFS_CONFIG"
    [ "$(given a --base with-login)" = one-1.0.0.tgz ]
    [ -z "$(given b --base elsewhere)" ]
    grep "under no registry that this base name uses" "$T/notes"
    [ "$(given c)" = one-1.0.0.tgz ]
    [ "$(downloads)" = 2 ]
    # The fetcher goes around another host's proxy for the loopback, so this download works.
    [ "$(given d --base with-proxy)" = one-1.0.0.tgz ]
    [ "$(downloads)" = 3 ]
}

@test "while the registry is down the agent starts, and a full pool gives no more than an empty one" {
    lock one
    given first
    servers_teardown
    [ -z "$(given full)" ]
    grep "not prefetched: pkg:npm/one@1.0.0" "$T/notes"
    mv "$T/notes" "$T/notes-full"
    [ -z "$(given empty --store "$T/empty")" ]
    diff "$T/notes" "$T/notes-full"
}

@test "a lockfile that cannot be used is a note, and the agent still starts" {
    costs_a_note() {
        [ -z "$(given a)" ] && grep -F "$1" "$T/notes" && rm -f package-lock.json
    }
    costs_a_note "has no lockfile"
    printf '{\n"packages": [}' >package-lock.json
    costs_a_note "package-lock.json is not prefetched: line 2"
    mkfifo package-lock.json
    costs_a_note "not a regular file"
    lock one && mv package-lock.json "$T/another-agents" && ln -s "$T/another-agents" package-lock.json
    costs_a_note "not a regular file"
    truncate -s 1T package-lock.json
    costs_a_note "larger than 32.0 MiB"
    lock p{0..20000}
    costs_a_note "more than 20000 packages"
    printf '{"packages": {"node_modules/a": {"resolved": "http://a/\\u001b[2J"}}}' >package-lock.json
    costs_a_note 'x1b[2J'
    [ "$(downloads)" = 0 ]
    refused 2 "needs --network" carrelfs run a --prefetch --network host -- true
}

@test "what cannot be prefetched is named at the launch" {
    jq -n '{packages: {"node_modules/a": {version: "1.0.0", resolved: "git+ssh://git@git.invalid/a.git#\u001b"}}}' >package-lock.json
    touch requirements.txt
    run -0 carrelfs run a --prefetch --network none -- true
    [[ $output == *'cannot prefetch git+ssh://git@git.invalid/a.git#\x1b'* ]]
    [[ $output == *"requirements.txt is not prefetched"* ]]
}

@test "more than half the quota gives nothing, whatever the pool has" {
    lock big-a big-b big-c
    [ -z "$(given empty --quota 500K)" ]
    grep "half of the view's quota" "$T/notes"
    given roomy
    [ -z "$(given full --quota 500K)" ]
}

@test "a symlink that an agent left in its view leads prefetch nowhere" {
    mkdir "$T/outside"
    carrelfs run a -- ln -s "$T/outside" /cache/registry
    lock one
    [ -z "$(given a)" ]
    grep "cannot write registry/" "$T/notes"
    [ -z "$(ls "$T/outside")" ]
}

@test "a revoked package is not given, its readers are listed, and gc takes it from the pool" {
    lock bad good
    given early --rm
    carrelfs revoke pkg:npm/bad | grep early
    [ "$(given late)" = good-1.0.0.tgz ]
    carrelfs gc
    [ "$(pooled)" = 1 ]
}

@test "a package that is revoked later leaves the views that have it, and comes back if that is undone" {
    made_up_project . bad@1.0.0 good@1.0.0
    given resting
    given busy
    mkdir "$T/busy"
    carrelfs mount busy "$T/busy"
    packages() { getfattr -R --only-values -n user.carrelfs.prefetched "$T/busy" 2>/dev/null | grep -o 'bad\|good' | sort | uniq -c | xargs; }
    [ "$(packages)" = "3 bad 3 good" ]
    bad=$(find "$T/busy" -name bad-1.0.0.tgz)
    run ! setfattr -x user.carrelfs.prefetched "$bad"
    exec {open}<"$bad"
    cat "$bad" >/dev/null

    carrelfs revoke pkg:npm/bad
    [ "$(packages)" = "3 good" ]
    run ! cat <&$open
    exec {open}<&-
    run ! agent_runs resting --network packages -- npm ci
    [[ $output == *"refused pkg:npm/bad@1.0.0"* ]]

    carrelfs revoke --undo pkg:npm/bad
    [ "$(packages)" = "3 bad 3 good" ]
    carrelfs umount "$T/busy"
    carrelfs fsck
}

@test "what was prefetched and then promoted can be revoked by name" {
    made_up_project . one@1.0.0
    given a
    carrelfs promote a npm --approve "$(carrelfs promote a npm --json | jq -r .approval)"
    agent_runs b --network none -- npm ci
    carrelfs revoke pkg:npm/one
    run ! agent_runs c --network none -- npm ci
}

@test "a launch that is killed while it downloads holds up no other, and leaves a sound pool" {
    lock big-{1..40}
    carrelfs run killed --prefetch --network none -- sleep 60 &
    eventually grep -q tgz "$T/npm-registry/log"
    kill -9 $!
    # Until it has died, it holds the project's folder.
    wait $! || true
    [ "$(given next | wc -w)" = 40 ] || { cat "$T/notes" && false; }
    carrelfs gc
    carrelfs fsck
    [ "$(pooled)" = 40 ]
}

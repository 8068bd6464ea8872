#!/usr/bin/env bats
# Help, usage errors and output.

load helpers

setup() {
    common_setup
}

teardown() {
    common_teardown
}

@test "--version and --help need no store or config" {
    echo broken >config.json
    [[ $(carrelfs --version) =~ ^carrelfs\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
    run -0 carrelfs --help
    [[ $output == *"  mount "*"  verify "* ]]
    [ ! -e store ]
}

@test "every command in the overview has help that fits a terminal" {
    mapfile -t commands < <(carrelfs --help | sed -nE 's/^  ([a-z]+( [a-z]+)?)  .*/\1/p')
    ((${#commands[@]} > 10))
    for command in "${commands[@]}"; do
        read -ra words <<<"$command"
        run -0 carrelfs help "${words[@]}"
        [[ $output == "Usage: carrelfs $command"* ]]
        [ "$output" = "$(carrelfs "${words[@]}" --help)" ]
        (($(tail -n +2 <<<"$output" | wc -L) <= 80))
    done
}

@test "a family of commands lists its members" {
    run -0 carrelfs view --help
    [[ $output == *"view reset"* && $output != *"key export"* ]]
    run -2 carrelfs view
    [[ $output == *"view reset"* ]]
    run -2 carrelfs
}

@test "a mistyped command or option gets a suggestion" {
    refused 2 "did you mean 'mount'" carrelfs moutn a b
    refused 2 "did you mean 'umount'" carrelfs unmount a
    refused 2 "did you mean 'view list'" carrelfs view lsit
    refused 2 "did you mean 'key export'" carrelfs export
    refused 2 "see 'carrelfs --help'" carrelfs frobnicate
    refused 2 "did you mean --quota" carrelfs mount a b --qouta 1G
}

@test "wrong usage exits 2 with one line" {
    refused 2 "mount needs PRINCIPAL DIR" carrelfs mount a
    refused 2 "unexpected argument 'extra'" carrelfs view list extra
    refused 2 "--store needs a value" carrelfs view list --store
    refused 2 "--store needs a value" carrelfs view list --store --json
    refused 2 "--store needs a value" carrelfs view list --store=
    refused 2 "--json takes no value" carrelfs view list --json=yes
    [ ! -e store ]
}

@test "global options stand before, inside or after the command" {
    key=$(carrelfs --store other key export)
    [ "$(carrelfs key --store other export)" = "$key" ]
    [ "$(carrelfs key export --store=other)" = "$key" ]
    [ ! -e store ]
}

@test "what follows -- is not an option" {
    touch ./--json
    refused 1 "--json: no provenance" carrelfs inspect -- --json
}

@test "a failed write to standard output is a failure" {
    refused 1 "No space left" sh -c 'carrelfs key export >/dev/full'
    refused 1 "cannot write to standard output" sh -c 'carrelfs key export >&-'
}

@test "a user's default store is under XDG_DATA_HOME, or else the home" {
    as=()
    [ "$(id -u)" != 0 ] || as=(as_user "$NOBODY")
    cp "$BUILD/fs/carrelfs" .
    mkdir -m 777 home
    unset CARRELFS_STORE XDG_DATA_HOME
    "${as[@]}" env HOME="$T/home" ./carrelfs key export
    [ -e home/.local/share/carrelfs/format ]
    "${as[@]}" env XDG_DATA_HOME="$T/home/data" ./carrelfs key export
    [ -e home/data/carrelfs/format ]
}

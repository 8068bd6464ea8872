#!/usr/bin/env bats
# Base names: several lines of bases in one store, which never mix.

load helpers

setup() {
    common_setup
}

teardown() {
    common_teardown
}

# add NAME FILE: makes a base under NAME that has one more file, and prints its id.
add() {
    mkdir -p "in/$1-$2"
    echo "$2" >"in/$1-$2/$2"
    carrelfs base import --base "$1" "in/$1-$2"
}

@test "a new name starts empty, and leaves current as it was" {
    add current everyone
    run mount_view new --base team-a
    [[ $output == *"'team-a' has no base yet"* ]]
    [ -z "$(ls new)" ]
    add team-a private
    mount_view a --base team-a
    mount_view other
    [ "$(ls a)" = private ]
    [ "$(ls other)" = everyone ]
}

@test "a new name that happens to start an id gets no other name's base" {
    local id
    id=$(add current everyone)
    mount_view by-id --base "${id::2}"
    [ "$(ls by-id)" = everyone ]
    id=$(add team-b private)
    mount_view new --base "${id::2}"
    [ -z "$(ls new)" ]
    [ "$(view_field new base_name)" = "${id::2}" ]
}

@test "two names do not mix when their commands overlap" {
    local i jobs=()
    for i in 1 2 3 4 5; do
        add a "a$i" &
        jobs+=($!)
        add b "b$i" &
        jobs+=($!)
    done
    for i in "${jobs[@]}"; do wait "$i"; done
    mount_view one --base a
    mount_view two --base b
    [ "$(echo one/*)" = "one/a1 one/a2 one/a3 one/a4 one/a5" ]
    [ "$(echo two/*)" = "two/b1 two/b2 two/b3 two/b4 two/b5" ]
}

@test "a view stays with its name through rebase and reset, until it is moved" {
    add team-a first
    add team-b theirs
    mount_view v --base team-a
    touch v/own
    carrelfs umount v
    add team-a second
    add current everyone
    mount_view v --base team-a
    carrelfs umount v
    refused 1 "belongs to the base name 'team-a'" carrelfs mount v v --base team-b
    carrelfs view rebase v
    mount_view v
    [ "$(echo v/*)" = "v/first v/own v/second" ]
    carrelfs umount v
    carrelfs view reset v
    mount_view v
    [ "$(echo v/*)" = "v/first v/second" ]
    carrelfs umount v
    carrelfs view rebase v --base team-b
    carrelfs view reset v
    mount_view v
    [ "$(ls v)" = theirs ]
    carrelfs view show v | grep -x 'Base name  *team-b'
}

@test "gc and base rm keep each name's newest base" {
    old=$(add team-a first)
    newest=$(add team-a second)
    add current everyone
    refused 1 "under the name 'team-a'" carrelfs base rm "$newest"
    [ "$(carrelfs gc --expire-bases 0s --json | jq -r '.bases[]')" = "$old" ]
    [ "$(carrelfs base list --json | jq -c '[.[] | [.names, .current]]')" = \
        '[[["current"],true],[["team-a"],false]]' ]
    mount_view a --base team-a
    [ "$(cat a/first a/second)" = $'first\nsecond' ]
}

@test "base use starts a name from another's base, and promote follows the view's name" {
    add current everyone
    carrelfs base use --base team-a current
    mount_view a --base team-a
    local hash file
    hash=$(printf promoted | sha512sum)
    file=npm/_cacache/content-v2/sha512/${hash:0:2}/${hash:2:2}/${hash:4:124}
    mkdir -p "a/${file%/*}"
    printf promoted >"a/$file"
    carrelfs promote a "$file" --approve "$(carrelfs promote a "$file" --json | jq -r .approval)"
    carrelfs base diff current team-a | grep -F "$file"
    mount_view other
    [ "$(ls other)" = everyone ]
}

@test "what cannot be a name is refused" {
    mkdir in
    refused 1 "not a valid base name" carrelfs base import in --base ../keys
    refused 1 "a base name is needed" carrelfs base import in --base none
    refused 1 "a base name is needed" carrelfs base import in --base 0123456789ab
    refused 1 "there is no base 'team-z'" carrelfs base use team-z
}

#!/usr/bin/env bats

load helpers
load store

setup() {
    common_setup
    random_file tree/large 700000
    random_file tree/small 9000
    random_file other/file 300000
}

teardown() {
    common_teardown
}

# gc_gives FILTER [OPTION]...: a dry run changes nothing and says what the real run then does.
gc_gives() {
    local before planned real
    before=$(store_state)
    planned=$(carrelfs gc --json --dry-run "${@:2}")
    [ "$(store_state)" = "$before" ]
    real=$(carrelfs gc --json "${@:2}")
    echo "$planned $real"
    [ "$(jq 'del(.dry_run)' <<<"$planned")" = "$(jq 'del(.dry_run)' <<<"$real")" ]
    jq -e "$1" <<<"$real"
    carrelfs fsck
}

@test "gc frees the packs of a removed base, and no others" {
    first=$(carrelfs base import other)
    carrelfs base use none
    carrelfs base import tree
    gc_gives '.packs == 0 and .freed_bytes == 0'
    carrelfs base rm "$first"
    gc_gives '.packs == 1 and .freed_bytes >= 300000'
    mount_view a
    diff -r tree a
}

@test "gc merges private copies of what a newer base holds" {
    give_view a tree
    give_view b tree other
    carrelfs base import tree
    gc_gives '.merged == 4 and .blobs == 2 and .freed_bytes >= 709000'
    [ "$(count_in blobs)" = 1 ]
    mount_view a
    diff -r tree a/tree
    [ "$(provenance origin a/tree/large)" = self ]
}

@test "gc gives a view what it held in a pack that goes" {
    id=$(carrelfs base import tree)
    carrelfs base use none
    give_view a tree/small
    [ "$(count_in blobs)" = 0 ]
    carrelfs base rm "$id"
    gc_gives '.packs == 1 and .unpacked == 1 and .freed_bytes > 600000'
    [ "$(du -sk "$CARRELFS_STORE/views/a/refs" | cut -f1)" -lt 32 ]
    mount_view a
    cmp tree/small a/small
}

@test "gc shares equal blobs again, and never gives up a good copy for a damaged one" {
    give_view a tree/small
    blob=$(blob_of tree/small)
    rm "$blob"
    give_view b tree/small
    gc_gives '.merged == 1'
    [ "$(stat -c %h "$blob")" = 3 ]

    rm "$blob"
    cp tree/small "$blob"
    flip_byte "$blob" 10
    carrelfs gc
    cmp tree/small "$blob"
    mount_view a
    cmp tree/small a/small
}

@test "gc does not merge a good copy into a damaged pack" {
    echo "text that is also in a pack" >tree/text
    give_view a tree/text
    carrelfs base import tree
    damage_packed "also in a pack"
    [ "$(carrelfs gc --json | jq .merged)" = 0 ]
    mount_view a
    cmp tree/text a/text
}

@test "gc expires idle views and unused bases by age, and nothing in use" {
    old=$(carrelfs base import other)
    give_view idle tree
    carrelfs base use none
    held=$(carrelfs base import other --at held)
    mount_view busy
    new=$(carrelfs base import other --at new)
    touch -d '2 days ago' "$CARRELFS_STORE"/bases/*
    run -0 carrelfs gc --expire-views 1h --expire-bases 3d
    [ "$output" = "freed 0 B" ]
    gc_gives ".views == [\"idle\"] and .bases == [\"$old\"] and .blobs == 2" \
        --expire-views 0s --expire-bases 1d
    [ "$(carrelfs base list --json | jq -r '.[].id')" = "$new"$'\n'"$held" ]
    [ "$(ls "$CARRELFS_STORE/views")" = busy ]
    [ -d "$CARRELFS_STORE/audit/idle" ]
    cmp other/file busy/held/file
}

@test "gc refuses an age without a unit" {
    for age in 30 d -1d 1.5d 1y 99999999999999999w; do
        run -2 carrelfs gc --expire-views "$age"
        [[ $output == *"--expire-views"*"age"* ]]
    done
}

@test "gc clears leftovers and dead scratch views, and leaves what is in use" {
    give_view a tree/small
    cp -a "$CARRELFS_STORE/views/a" "$CARRELFS_STORE/views/+0123"
    mkdir -p "$CARRELFS_STORE"/tmp/{dead/deep,live}
    touch "$CARRELFS_STORE/bases/.tmp-0"
    run -0 flock "$CARRELFS_STORE/tmp/live" carrelfs gc --json
    jq -e '.leftovers == 2 and .views == []' <<<"$output"
    [ "$(ls "$CARRELFS_STORE/tmp")" = live ]
    for file in view state/status; do
        path=$CARRELFS_STORE/views/+0123/$file.json
        text=$(sed -E 's/("(created|saved)": *)[0-9]+/\11/' "$path")
        echo "$text" >"$path"
    done
    gc_gives '.views == ["+0123"]'
}

@test "gc clears a dead mount out of a dead command's folder" {
    needs_fuse
    carrelfs gc
    mkdir -p "$CARRELFS_STORE/tmp/dead/view"
    carrelfs mount a "$CARRELFS_STORE/tmp/dead/view"
    server=$(view_field a server_pid)
    kill -9 "$(awk '/^PPid/ { print $2 }' "/proc/$server/status")"
    kill -9 "$server" 2>/dev/null || true
    is_dead() { ! stat -f "$CARRELFS_STORE/tmp/dead/view"; }
    eventually is_dead
    carrelfs gc
    [ -z "$(ls "$CARRELFS_STORE/tmp")" ]
}

@test "gc keeps every pack while a base cannot be read" {
    id=$(carrelfs base import tree)
    carrelfs base use none
    break_signature "$id"
    run -1 carrelfs gc
    [[ $output == *"no pack was removed"* ]]
    [ "$(count_in packs)" = 1 ]
}

@test "a mounted view sees no change while gc moves its content into packs and out again" {
    mount_view a
    cp -r tree a/
    eventually is_settled a
    observe() {
        find a -printf '%p %i %n %s %b %m %T@ %C@\n'
        getfattr -R -d a
        stat -f -c '%b %f %c %d' a
    }
    before=$(observe)
    (
        while [ ! -e stop ]; do
            dd if=a/tree/large iflag=direct bs=128K status=none | cmp - tree/large
            dd if=a/tree/small iflag=direct bs=128K status=none | cmp - tree/small
        done
    ) 3>&- &
    reader=$!
    for _ in 1 2 3; do
        carrelfs base import tree
        [ "$(carrelfs gc --json | jq .merged)" = 2 ]
        carrelfs base use none
        [ "$(carrelfs gc --json --expire-bases 0s | jq .unpacked)" = 2 ]
    done
    touch stop
    wait "$reader"
    [ "$(observe)" = "$before" ]
    carrelfs fsck
}

@test "gc and fsck are safe while bases are made and views write" {
    mount_view a
    (
        for round in {1..8}; do
            random_file "new/$round" 200000
            cp "new/$round" a/
            carrelfs base import new
        done
        touch stop
    ) 3>&- &
    maker=$!
    while [ ! -e stop ] && kill -0 "$maker"; do
        carrelfs gc --expire-bases 0s
        carrelfs fsck
    done
    wait "$maker"
    remount_view a
    mount_view b
    diff -r new a
    diff -r new b
}

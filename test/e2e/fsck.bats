#!/usr/bin/env bats
# Damage: what an agent gets, what fsck says, and what --repair does.

load helpers
load store

setup() {
    common_setup
    random_file tree/dir/large 700000
    echo "the bytes of a victim" >tree/dir/victim
    echo "those of a bystander" >tree/bystander
}

teardown() {
    common_teardown
}

# gives_eio PRINCIPAL PATH ORIGINAL: no byte is delivered, and the view's log names the content.
gives_eio() {
    run -1 cat "$1/$2"
    [ "$output" = "cat: $1/$2: Input/output error" ]
    grep -q "$(digest_of "$3").*damaged" "$CARRELFS_STORE/views/$1/log"
}

# repair WORDS: fsck finds a problem with WORDS and changes nothing; after --repair it finds none.
repair() {
    local before
    before=$(cd "$CARRELFS_STORE" && find packs blobs revoked -type f -exec sha256sum {} +)
    run -1 carrelfs fsck
    [[ $output == *"$1"* ]]
    [ "$(cd "$CARRELFS_STORE" && find packs blobs revoked -type f -exec sha256sum {} +)" = "$before" ]
    carrelfs fsck --repair
    carrelfs fsck --repair --json | jq -e '.clean and .problems == [] and .repairs == []'
}

@test "fsck passes a sound store, before and after the keys are rotated" {
    carrelfs base import tree
    give_view a /etc/passwd tree
    mount_view b
    carrelfs key rotate
    carrelfs base import tree --at again
    carrelfs fsck --json |
        jq -e '.clean and .checked.bases == 2 and .checked.views == 2 and .checked.blobs == 1'
    mount_view a
    carrelfs verify a b
}

@test "a damaged pack gives EIO and a log line, and repair hides the file in mounted views" {
    carrelfs base import tree
    damage_packed "of a victim"
    mount_view a
    gives_eio a dir/victim tree/dir/victim
    cmp tree/bystander a/bystander
    repair "dir/victim: its content is damaged"
    [ "$(ls a/dir)" = large ]
    cp tree/dir/victim a/dir/
    remount_view a
    diff -r tree a
}

@test "once a view has fetched the bytes again, repair mends the pack and brings the file back" {
    carrelfs base import tree
    damage_packed "of a victim"
    carrelfs fsck --repair
    give_view a tree/dir/victim
    mount_view b
    [ ! -e b/dir/victim ]
    carrelfs fsck --repair --json | jq -e '.clean and .notes == []'
    diff -r tree b
}

@test "the next base needs nothing from a pack that was set aside" {
    carrelfs base import tree
    damaged=$(ls "$CARRELFS_STORE/packs")
    damage_packed "of a victim"
    carrelfs fsck --repair
    mkdir nothing
    carrelfs base import nothing
    carrelfs gc --expire-bases 0s
    [ ! -e "$CARRELFS_STORE/packs/$damaged" ]
    carrelfs fsck --json | jq -e '.clean and .notes == []'
    rm tree/dir/victim
    mount_view a
    diff -r tree a
}

@test "importing good bytes again does not reuse the damaged ones" {
    carrelfs base import tree
    damage_packed "of a victim"
    carrelfs base import tree
    mount_view a
    diff -r tree a
    repair "is damaged"
    [ ! -e "$CARRELFS_STORE/damaged" ]
}

@test "repair hides the whole package that a damaged file belongs to" {
    mkdir cache
    folder=$(carrelfs env "$T/cache" | sed -n "s/.*GOMODCACHE='\{0,1\}\([^']*\).*/\1/p")
    module=${folder#"$T/"}/example.com/m@v1.0.0
    mkdir -p "$module" "${module/m@/other@}"
    cp tree/dir/victim tree/bystander "$module"
    cp tree/bystander "${module/m@/other@}"
    carrelfs base import cache
    damage_packed "of a victim"
    repair victim
    mount_view a
    [ "$(ls "$(dirname "a/${module#cache/}")")" = other@v1.0.0 ]
}

@test "a damaged directory object is hidden with all under it" {
    carrelfs base import tree
    mount_view a
    mv a/dir/victim a/moved
    carrelfs umount a
    damage_packed large
    mount_view a
    run -2 ls a/dir
    [[ $output == *"Input/output error"* ]]
    repair "dir: its content is damaged"
    [ "$(ls a)" = bystander ]
    carrelfs base import tree
    mount_view b
    diff -r tree b
}

@test "a missing pack empties its base, and the next import starts afresh" {
    carrelfs base import tree
    rm "$CARRELFS_STORE"/packs/*
    repair "is missing"
    mount_view a
    run -0 ls a
    [ -z "$output" ]
    mkdir a/dir
    echo more >tree/more
    carrelfs base import tree
    mount_view b
    diff -r tree b
}

@test "a missing pack comes back from a view's link to it" {
    carrelfs base import tree
    give_view a tree/dir/victim
    rm "$CARRELFS_STORE"/packs/*
    repair "is missing"
    mount_view b
    diff -r tree b
}

@test "a view's link to a good pack is not given up for a damaged one" {
    carrelfs base import tree
    give_view a tree/dir/victim
    pack=$(echo "$CARRELFS_STORE"/packs/*)
    cp -p "$pack" copy
    mv copy "$pack"
    damage_packed "of a victim"
    give_view a tree/bystander
    carrelfs gc
    mount_view a
    cmp tree/dir/victim a/victim
}

@test "a damaged blob gives EIO and a log line, and repair removes its files from every view" {
    give_view a tree/dir
    give_view b tree/dir
    flip_byte "$(blob_of tree/dir/victim)" 3
    mount_view a
    gives_eio a dir/victim tree/dir/victim
    repair "view b: dir/victim"
    [ "$(count_in damaged)" = 1 ]
    mount_view b
    [ "$(ls a/dir)" = large ]
    [ "$(ls b/dir)" = large ]
    cp tree/dir/victim a/dir/
    remount_view a
    diff -r tree/dir a/dir
}

@test "damage in a large blob spoils only its chunk" {
    give_view a tree/dir/large
    flip_byte "$(blob_of tree/dir/large)" 400000
    mount_view a
    run -1 dd if=a/large of=got bs=4096 status=none
    [[ $output == *"Input/output error"* ]]
    cmp got <(head -c $((3 * 131072)) tree/dir/large)
    cmp <(tail -c 100000 a/large) <(tail -c 100000 tree/dir/large)
}

@test "a second copy of good bytes replaces a damaged blob, and repair shares it" {
    give_view a tree/dir/large
    flip_byte "$(blob_of tree/dir/large)" 400000
    give_view b tree/dir/large
    mount_view a
    mount_view b
    cmp tree/dir/large b/large
    repair "view a: large"
    cmp tree/dir/large a/large
    [ "$(stat -c %h "$(blob_of tree/dir/large)")" = 3 ]
}

@test "a view that writes good bytes again keeps them, though its own blob of them is damaged" {
    give_view a tree/dir/victim
    flip_byte "$(blob_of tree/dir/victim)" 3
    mount_view a
    cp tree/dir/victim a/again
    remount_view a
    cmp tree/dir/victim a/again
}

@test "fsck reports what it cannot repair: an index, an audit log, a key and the rules" {
    carrelfs base import tree
    give_view a /etc/passwd
    carrelfs revoke "$(digest_of tree/bystander)"
    cp -a "$CARRELFS_STORE" sound
    for file in views/a/state/index.db "$(cd sound && grep -rla passwd audit/a)" \
        "$(cd sound && echo keys/store-*)" revoked/rules.json; do
        flip_byte "$CARRELFS_STORE/$file" "$([[ $file == audit/* ]] && grep -abo passwd "sound/$file" | cut -d: -f1 || echo 3)"
        run -1 carrelfs fsck --repair
        [[ $output == *"cannot be repaired"* ]]
        cp "sound/$file" "$CARRELFS_STORE/$file"
        carrelfs fsck
    done
    rm "$CARRELFS_STORE/revoked/rules.json"
    run -1 carrelfs fsck --repair
    cmp sound/revoked/digests "$CARRELFS_STORE/revoked/digests"
    carrelfs revoke "$(digest_of tree/bystander)"
    carrelfs fsck
}

@test "lost, damaged and unfinished lists of what is revoked are written again" {
    local revoked=$CARRELFS_STORE/revoked
    carrelfs base import tree
    carrelfs revoke "$(digest_of tree/bystander)"
    cp -a "$revoked" sound
    rm "$revoked"/digests "$revoked"/*-*
    repair disagree
    flip_byte "$revoked"/emptied-* 3
    repair "is damaged"
    jq '.pending = true' sound/rules.json >"$revoked/rules.json"
    repair "has not finished"
    diff -r sound "$revoked"
}

# revoke_while_damaged [COMMAND]...: COMMAND runs before the pack is whole again.
revoke_while_damaged() {
    local package=uv/archive-v0/AbCdEfGhIjKlMnOpQrStU
    mkdir -p "tree/$package"
    echo bad >"tree/$package/revoked-file"
    echo rest >"tree/$package/rest"
    carrelfs base import tree
    cp -a "$CARRELFS_STORE/packs" backup
    damage_packed revoked-file
    carrelfs revoke "$(digest_of "tree/$package/revoked-file")"
    "$@"
    cp backup/* "$CARRELFS_STORE/packs/"
    carrelfs fsck --repair
    mount_view a
    [ -e a/bystander ]
    [ ! -e "a/$package" ]
}

@test "a package that was revoked while its pack was damaged stays away once that is mended" {
    revoke_while_damaged carrelfs fsck --repair
}

@test "it also stays away if the pack is whole already, as after a repair that was killed" {
    revoke_while_damaged
}

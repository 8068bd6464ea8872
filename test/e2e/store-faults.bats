#!/usr/bin/env bats
# A failure at each step of making a store, import, gc, repair and key rotation.
# bats file_tags=slow
# shellcheck disable=SC2154 # inject_sweep sets inject_status

load helpers
load store
load inject

setup() {
    common_setup
    random_file tree/dir/large 200000
    echo "the bytes of a victim" >tree/small
}

teardown() {
    common_teardown
}

check_import() {
    carrelfs fsck
    case $(carrelfs base diff "$before" current) in
    "") [ "$inject_status" != 0 ] ;;
    "$added") ;;
    *) false ;;
    esac
    carrelfs gc --expire-bases 0s
    [ -z "$(cd "$CARRELFS_STORE" && find . -path './tmp/*' -o -name '.tmp-*' ! -path './audit/*')" ]
}

sweep_import() {
    before=$(carrelfs base import tree/dir --at old)
    random_file tree/new 150000
    added=$'added    dir/\nadded    dir/large\nadded    new\nadded    small'
    inject_sweep "$1" check_import carrelfs base import tree
}

# fsck reads every file of every view, so a clean one means that nothing was lost.
check_gc() {
    carrelfs fsck
    carrelfs gc --expire-bases 0s
    [ "$(cd "$CARRELFS_STORE" && find packs blobs bases tmp views/*/refs ! -type d | sort)" = "$after" ]
}

# There is a base to expire, a pack to leave, a copy to merge, a blob to drop and a leftover.
sweep_gc() {
    carrelfs base import tree/dir
    carrelfs base use none
    give_view a tree
    mkdir newer "$CARRELFS_STORE/tmp/dead"
    cp tree/small newer/
    carrelfs base import newer
    cp -a "$CARRELFS_STORE" trial
    carrelfs gc --expire-bases 0s --store trial --json |
        jq -e '[.packs, .blobs, .merged, .unpacked, .leftovers, (.bases | length)] | all(. == 1)'
    after=$(cd trial && find packs blobs bases tmp views/*/refs ! -type d | sort)
    inject_sweep "$1" check_gc carrelfs gc --expire-bases 0s
}

# What a repair decides: the content, what is hidden, and what each view holds.
repaired_state() {
    (cd "$CARRELFS_STORE" && find packs blobs damaged revoked views/*/refs -type l -printf '%p %l\n' \
        -o -type f ! -name '.*' -exec sha256sum {} + | sort)
}

# A second repair ends where one that met no failure does.
check_repair() {
    carrelfs fsck --repair >report
    diff <(echo "$after") <(repaired_state)
    [ -z "$(sort report | uniq -d)" ]
}

# One pack comes back from a view's link. In another, one file has a good copy in a blob and one has
# none. A view's blob has none.
sweep_repair() {
    local pack
    mkdir first second
    echo "bytes of a linked pack" >first/linked
    echo "bytes with a copy" >second/copied
    echo "bytes with none" >second/alone
    carrelfs base import first
    give_view a first/linked second/copied tree/small
    pack=$(echo "$CARRELFS_STORE"/packs/*)
    cp -p "$pack" copy
    mv copy "$pack"
    carrelfs base use none
    carrelfs base import second
    damage_packed "linked pack"
    damage_packed "with a copy"
    damage_packed "with none"
    flip_byte "$(blob_of tree/small)" 3
    cp -a "$CARRELFS_STORE" trial
    carrelfs fsck --repair --store trial --json | jq -e '.clean and (.repairs | length) == 6'
    after=$(CARRELFS_STORE=trial repaired_state)
    inject_sweep "$1" check_repair carrelfs fsck --repair
}

@test "import is killed at each step" { sweep_import KILL; }
@test "import meets EIO at each step" { sweep_import EIO; }
@test "import meets ENOSPC at each step" { sweep_import ENOSPC; }
@test "import meets ENOMEM at each step" { sweep_import ENOMEM; }
@test "gc is killed at each step" { sweep_gc KILL; }
@test "gc meets EIO at each step" { sweep_gc EIO; }
@test "gc meets ENOSPC at each step" { sweep_gc ENOSPC; }
@test "gc meets ENOMEM at each step" { sweep_gc ENOMEM; }
@test "fsck --repair is killed at each step" { sweep_repair KILL; }
@test "fsck --repair meets ENOSPC at each step" { sweep_repair ENOSPC; }

@test "the making of a store is killed at each step" {
    mkdir "$CARRELFS_STORE"
    check_store() {
        carrelfs base import tree
        carrelfs fsck
    }
    inject_sweep KILL check_store carrelfs base list
}

@test "key rotate is killed at each step" {
    carrelfs base import tree
    check_keys() {
        carrelfs base import tree
        carrelfs fsck
    }
    inject_sweep KILL check_keys carrelfs key rotate
}

@test "a store on a filesystem that refuses hard links is refused" {
    needs_strace
    run -1 traced -e trace=linkat -e inject=linkat:error=EPERM carrelfs base list
    [[ $output == *"no hard links"* ]]
    [ -z "$(ls -A "$CARRELFS_STORE")" ]
}

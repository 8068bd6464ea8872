#!/usr/bin/env bats
# promote and revoke, with a failure at each of their steps.
# bats file_tags=slow

load helpers
load inject
load promotion

setup() {
    common_setup
    put seed old
    BEFORE=$(carrelfs base import seed)
    mount_view alice
    put alice one
    ONE=$(npm_path one)
    carrelfs umount alice
    APPROVAL=$(approval_of alice npm)
}

teardown() {
    common_teardown
}

# The base is the old one, or the new one whole and on record; and trying again finishes it.
promotion_is_all_or_nothing() {
    carrelfs fsck >/dev/null 2>&1
    if [ "$(<store/current)" = "$BEFORE" ]; then
        [ "${inject_status:?}" != 0 ]
    fi
    carrelfs promote alice npm --approve "$APPROVAL" >/dev/null 2>&1
    [ "$(carrelfs trace --principal alice | grep -c "carried .* $ONE")" = 1 ]
    carrelfs base diff "$BEFORE" current | grep -qF "$ONE"
}

sweep_promotion() {
    inject_sweep "$1" promotion_is_all_or_nothing carrelfs promote alice npm --approve "$APPROVAL"
}

@test "promote survives a crash at each step" {
    sweep_promotion KILL
}

@test "promote survives an I/O error at each step" {
    sweep_promotion EIO
}

@test "promote survives a full disk at each step" {
    sweep_promotion ENOSPC
}

@test "promote survives a lack of memory at each step" {
    sweep_promotion ENOMEM
}

# It is revoked, or not, or said to be unfinished; and trying again finishes it.
revocation_is_not_lost() {
    if [[ $(carrelfs revoke --list --json 2>/dev/null) != *'"alice"'*'"pending": false'* ]]; then
        [ "${inject_status:?}" != 0 ]
        carrelfs revoke --principal alice >/dev/null
    fi
    diff -r -x rules.json -x '.tmp-*' finished store/revoked
}

@test "revoke survives a crash or an I/O error at each step" {
    promote alice npm
    cp -a store unrevoked
    carrelfs revoke --principal alice
    cp -a store/revoked finished
    for fault in KILL EIO; do
        rm -r store
        cp -a unrevoked store
        inject_sweep $fault revocation_is_not_lost carrelfs revoke --principal alice
    done
}

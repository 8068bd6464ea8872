# A store on a small disk of its own. `load disk` after `load helpers`.
# shellcheck shell=bash

# use_store_on NAME: mounts the image $T/NAME.img at $T/NAME, and points carrelfs at the store there.
use_store_on() {
    mkdir "$T/$1"
    mount -o loop "$T/$1.img" "$T/$1" || cannot "cannot mount a loop device"
    export CARRELFS_STORE=$T/$1/store
}

# store_on_disk SIZE: makes the ext4 image $T/disk.img, mounts it, and puts the store there.
store_on_disk() {
    needs_root
    truncate -s "$1" "$T/disk.img"
    mkfs.ext4 -q -m 0 -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 "$T/disk.img"
    use_store_on disk
}

# A store on a small disk of its own. `load disk` after `load helpers`.
# shellcheck shell=bash

# mount_image IMAGE DIR
mount_image() {
    mkdir -p "$2"
    mount -o loop "$1" "$2" || cannot "cannot mount a loop device"
}

# store_on_disk SIZE: makes the ext4 image $T/disk.img, mounts it, and puts the store there.
store_on_disk() {
    needs_root
    truncate -s "$1" "$T/disk.img"
    mkfs.ext4 -q -m 0 -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 "$T/disk.img"
    mount_image "$T/disk.img" "$T/disk"
    export CARRELFS_STORE=$T/disk/store
}

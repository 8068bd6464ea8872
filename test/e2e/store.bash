# What the tests of bases, gc and fsck share.
# shellcheck shell=bash

# random_file PATH SIZE
random_file() {
    mkdir -p "$(dirname "$1")"
    head -c "$2" /dev/urandom >"$1"
}

digest_of() {
    sha256sum <"$1" | cut -c1-64
}

# blob_of FILE: the path of the blob that would hold FILE's bytes.
blob_of() {
    local digest
    digest=$(digest_of "$1")
    echo "$CARRELFS_STORE/blobs/${digest:0:2}/$digest"
}

# count_in FOLDER: how many files there are under a folder of the store.
count_in() {
    find "$CARRELFS_STORE/$1" ! -type d | wc -l
}

# flip_byte FILE OFFSET: damages a file in place.
flip_byte() {
    local byte
    byte=$(od -An -tu1 -j "$2" -N1 "$1")
    printf '%b' "\\0$(printf %o $((byte ^ 1)))" |
        dd of="$1" bs=1 seek="$2" conv=notrunc,fsync status=none
}

# damage_packed TEXT: damages TEXT in the one pack that has it.
damage_packed() {
    local pack offset
    IFS=: read -r pack offset _ < <(grep -HabFo -m1 "$1" "$CARRELFS_STORE"/packs/*)
    flip_byte "$pack" "$offset"
}

# Gives a base a signature that is well formed and wrong.
break_signature() {
    local manifest=$CARRELFS_STORE/bases/$1 text
    text=$(jq -c '.signatures[0].sig |= (if .[:1] == "A" then "B" else "A" end) + .[1:]' "$manifest")
    echo "$text" >"$manifest"
}

# give_view PRINCIPAL FILE...: leaves an unmounted view that has written copies of the files.
give_view() {
    mount_view "$1"
    cp -r "${@:2}" "$T/$1/"
    carrelfs umount "$T/$1"
}

# Lists every file of the store with its digest, but for locks.
store_state() {
    (cd "$CARRELFS_STORE" && find . -type f ! -path './locks/*' -exec sha256sum {} + | sort -k2)
}

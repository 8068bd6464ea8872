# shellcheck shell=bash

download() {
    micromamba create --yes --download-only --prefix /tmp/env "$@"
}

rehearse() {
    sed '1s/^\xef\xbb\xbf//' "$LOCKFILE" | tr '\r' '\n' >/tmp/explicit.txt
    download --file /tmp/explicit.txt
}

fetch() {
    local options=(--no-deps)
    [ -z "$DEPENDENCIES" ] || options=()
    download "${options[@]}" "$@"
}

fill() {
    local url file
    echo @EXPLICIT >explicit.txt
    while read -r _ _ url file; do echo "$url#$(md5sum <"$file" | cut -c -32)"; done <archives >>explicit.txt
    download --quiet --file explicit.txt
}

# shellcheck shell=bash

install_into_tmp() {
    env -u PIP_ONLY_BINARY PIP_ROOT_USER_ACTION=ignore pip install --progress-bar off --no-compile \
        --target "$(mktemp -d)" "$@"
}

# A list is often warmed far from the checkout whose folders it names.
skip_absent_folders() {
    local line folder pattern=$'^[ \t]*((-e|--editable)[ =]*["\']?(file:)?([^]:[ \t\r"\']+)|(\\.[^]:[ \t\r"\']*))([][ \t\r"\']|$)'
    while IFS= read -r line; do
        folder=
        [[ ! $line =~ $pattern ]] || folder=${BASH_REMATCH[4]}${BASH_REMATCH[5]}
        if [[ $folder && ! -f $folder && ! -e $folder/pyproject.toml && ! -e $folder/setup.py ]]; then
            echo "skipping \"${line%$'\r'}\" in $LOCKFILE: there is no Python package in $folder" >&2
        else
            printf '%s\n' "$line"
        fi
    done
}

rehearse() {
    local from=UTF-8
    [[ $(head -c 2 "$LOCKFILE" | od -An -tx1) != *@(ff fe|fe ff) ]] || from=UTF-16
    if [ -s "$LOCKFILE" ] && iconv -f $from -t UTF-8 "$LOCKFILE" >/tmp/text; then
        sed '1s/^\xef\xbb\xbf//; s/\r$//' /tmp/text | tr '\r' '\n' | grep '' | skip_absent_folders >"$LOCKFILE"
    fi
    install_into_tmp -r "$LOCKFILE" && return
    [ -n "$KEEP_GOING" ] || return 1
    # pip stops at the first requirement that it cannot have, so try each alone.
    local line
    sed -e ':more' -e '/\\$/{N; s/\\\n//; b more}' "$LOCKFILE" | grep -Ev '^\s*(#|$)' | while IFS= read -r line; do
        echo "$line" >"$LOCKFILE.one"
        install_into_tmp --quiet -r "$LOCKFILE.one" </dev/null || true
    done
    return 1
}

fetch() {
    if [ -n "$DEPENDENCIES" ]; then
        for package; do install_into_tmp -- "$package"; done
    else
        for package; do pip download --quiet --no-deps --dest /tmp/wheels -- "$package"; done
    fi
}

fill() {
    in_rounds '{url}' '\.whl$' pip download --quiet --no-deps --dest /tmp/wheels --
}

# An OCI container under runc. `load runc` after `load helpers`.
# shellcheck shell=bash

needs_runc() {
    needs_root
    command -v runc >/dev/null || cannot "runc is not installed"
}

# in_container UID VIEW_DIR WORK_DIR COMMAND...: runs the command with the view at /cache, the
# variables of `carrelfs env`, WORK_DIR at /work, no network and no /dev/fuse. The root is a
# throwaway overlay of this machine's, so a package can be installed in it. Root has only the
# capabilities over files and users that dpkg needs; another user has none.
in_container() {
    local uid=$1 view=$2 work=$3 bundle variables
    bundle=$(mktemp -d "$T/bundle.XXXXXX")
    variables=$(carrelfs env "$view" --at /cache --json) || return
    mkdir "$bundle/rootfs" "$bundle/layer"
    (cd "$bundle" && runc spec)
    jq --argjson uid "$uid" --arg view "$view" --arg work "$work" --argjson env "$variables" '
        (if $uid == 0 then ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID"] else [] end
            | map("CAP_" + .)) as $caps
        | .root.readonly = false
        | .process += {terminal: false, cwd: "/work", args: $ARGS.positional,
            user: {uid: $uid, gid: $uid},
            capabilities: {bounding: $caps, effective: $caps, permitted: $caps}}
        | .process.env += ["HOME=/tmp"] + ($env | to_entries | map("\(.key)=\(.value)"))
        | .mounts += [
            {destination: "/tmp", type: "tmpfs", source: "tmpfs", options: ["mode=1777"]},
            {destination: "/cache", type: "bind", source: $view, options: ["bind", "rprivate"]},
            {destination: "/work", type: "bind", source: $work, options: ["bind", "rprivate"]}]
    ' "$bundle/config.json" --args -- "${@:4}" >"$bundle/new.json" || return
    mv "$bundle/new.json" "$bundle/config.json"
    # shellcheck disable=SC2016
    unshare --mount sh -ec '
        cd "$1"
        mount -t tmpfs tmpfs layer
        mkdir layer/upper layer/work
        mount -t overlay overlay -o lowerdir=/,upperdir=layer/upper,workdir=layer/work rootfs
        exec runc --root "$1/state" run "carrelfs-test-${1##*.}"' sh "$bundle" </dev/null
}

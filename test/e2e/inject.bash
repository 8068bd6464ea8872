# Fails a command at each of its steps in turn, with strace's fault injection.
# shellcheck shell=bash

# The system calls that change the store, and for the errors, those that can fail on the way.
INJECT_CHANGES="mkdirat write pwrite64 ftruncate fsync fdatasync linkat symlinkat renameat renameat2 unlinkat"

needs_strace() {
    strace -o /dev/null true 2>/dev/null || cannot "strace cannot trace here"
}

# Runs a command under strace. LeakSanitizer cannot work in a process that is being traced. The two
# take turns at every system call, which is far quicker on one core: the one that this shell is on.
traced() {
    local fields
    read -ra fields </proc/self/stat
    ASAN_OPTIONS="${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0" \
        taskset -c "${fields[38]}" strace -qq -o "$T/inject.trace" "$@"
}

all_are_traced() {
    ! grep -qs '^TracerPid:\s*0$' "/proc/$1/task/"*/status
}

restore_store() {
    rm -rf "$CARRELFS_STORE"
    cp -a "$T/inject.store" "$CARRELFS_STORE"
}

# inject_sweep FAULT CHECK COMMAND...
#
# FAULT is KILL or an errno's name. For each call that COMMAND makes of a system call that can meet
# that fault: puts the store back as it is now, runs COMMAND with that one call failing, and runs
# the function CHECK, with COMMAND's exit status in $inject_status and its standard output in
# $T/inject.out. No view may be mounted.
inject_sweep() {
    local fault=$1 check=$2 calls=$INJECT_CHANGES action="error=$1" call count step steps=0
    shift 2
    needs_strace
    case $fault in
    KILL) action=signal=KILL ;;
    EIO) calls+=" pread64" ;;
    ENOSPC) calls=${calls% unlinkat} ;;
    ENOMEM) calls="flock getdents64 readlinkat pread64 linkat renameat" ;;
    esac
    rm -rf "$T/inject.store"
    cp -a "$CARRELFS_STORE" "$T/inject.store"
    restore_store
    traced -y -e "trace=${calls// /,}" "$@" >/dev/null
    mv "$T/inject.trace" "$T/inject.steps"

    for call in $calls; do
        # Calls that do not touch the store, such as the loader's, are no steps.
        count=$(grep "^$call(" "$T/inject.steps" | grep -nF "$CARRELFS_STORE" | cut -d: -f1) || true
        for step in $count; do
            restore_store
            inject_status=0
            traced -e "trace=$call" -e "inject=$call:$action:when=$step" "$@" \
                >"$T/inject.out" 2>"$T/inject.err" || inject_status=$?
            echo "$fault at $call number $step: status $inject_status $(<"$T/inject.err")"
            if [ "$fault" = KILL ]; then
                [ "$inject_status" = 137 ]
            else
                [ "$inject_status" = 0 ] || { [ "$inject_status" = 1 ] && [ -s "$T/inject.err" ]; }
            fi
            "$check"
            steps=$((steps + 1))
        done
    done
    [ "$steps" -gt 0 ]
}

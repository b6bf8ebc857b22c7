#!/bin/sh
{ trap 'echo "stackfix: This file is damaged or incomplete. Copy it again." >&2; exit 3' 0; }
# stackfix @VERSION@, with its own Python and Ansible. Run it with --help, or with --licenses.
# These lines are followed by a .tar.gz, which the first run unpacks into a private directory.
# The trap speaks if the shell meets the file's end early. Braces make a cut within a command a syntax error.

if [ "${1-}" != --print-unpacked-copy ]; then
    # A shell of its own, so that the caller's variables, functions and PATH neither reach it nor are changed by it.
    stackfix_copy=$(/usr/bin/env -i PATH=/usr/bin:/bin /bin/sh -- "$0" --print-unpacked-copy \
        "${XDG_CACHE_HOME-}" "${HOME:+$HOME/.cache}" "${XDG_RUNTIME_DIR-}" "${TMPDIR-}" </dev/null) ||
        { trap - 0 && exit 3; }
    trap - 0
    unset PYTHONEXECUTABLE __PYVENV_LAUNCHER__ # they say where Python's library is, even under -I
    exec "$stackfix_copy/bin/stackfix-python" -I -B "$stackfix_copy/lib/start.py" "$0" "$@"
fi

{
trap - 0
digest=@SHA256@
file_bytes=@FILE_BYTES@
header_lines=@LINES@
unpacked_kb=@KILOBYTES@
# What stays free for the repair itself.
spare_kb=100000
days_kept=7

name=@VERSION@-${digest%"${digest#????????????}"}
uid=$(id -u)
case $0 in
    /*) file=$0 ;;
    *) file=$PWD/$0 ;;
esac
cd / || exit
umask 077
if [ "$uid" = 0 ]; then
    # `sudo -E` keeps a user's variables, so root takes no place from them.
    set -- /var/cache /root/.cache /var/tmp /tmp /run /dev/shm
else
    set -- "$2" "$3" /var/tmp "$5" /tmp "$4" /dev/shm
fi

fail() {
    printf 'stackfix: %s\n' "$1" >&2
    exit 1
}

# Set $store to this user's directory in the place $1. Ansible and PATH take other characters for syntax.
find_store() {
    case $1 in
        /*) cd -P "$1" 2>/dev/null || return ;;
        *) return 1 ;;
    esac
    store=${PWD%/}/stackfix-unpacked-$uid
    cd /
    case $store in
        *[!A-Za-z0-9_./+@-]*) return 1 ;;
    esac
}

# Succeed if no other user can enter $store, or replace a directory above it.
is_private() {
    set -- /
    above=${store%/*}
    while [ -n "$above" ]; do
        set -- "$@" "$above"
        above=${above%/*}
    done
    [ -n "$(find "$store" -maxdepth 0 -type d -uid "$uid" ! -perm /077 2>/dev/null)" ] || return
    # In a container or on NFS, the directories above a user's home can seem to belong to nobody.
    [ "$uid" = 0 ] && stand_in=0 || stand_in=65534
    open=$(find "$@" -maxdepth 0 \( ! -uid 0 ! -uid "$uid" ! -uid "$stand_in" -o -perm /022 ! -perm -1000 \)) &&
        [ -z "$open" ]
}

# Print a checksum of the files' names, sizes, times and modes. Reading their contents would slow each start.
listing() (
    cd "$1" && find bin lib ! -type d -printf '%p %s %T@ %m\n' | cksum
)

# Print the same of the directories, which change when a file comes or goes, and of the programs and their libraries.
outline() (
    # shellcheck disable=SC2046
    cd "$1" && find $(cat directories) bin/* lib/lib* -maxdepth 0 -printf '%p %s %T@ %m\n' | cksum
)

# Look at every file once in each boot, since a crash can leave some empty. After that the outline is enough.
is_intact() {
    copy=$store/$name
    [ -x "$copy/bin/stackfix-python" ] || return
    read -r boot </proc/sys/kernel/random/boot_id
    state="$boot $(outline "$copy")"
    [ -n "$boot" ] && read -r recorded <"$copy/checked" && [ "$state" = "$recorded" ] && return
    read -r recorded <"$copy/listing" && [ "$(listing "$copy")" = "$recorded" ] || return
    [ ! -s "$copy/directories" ] || echo "$state" >"$copy/checked" || true
} 2>/dev/null

use_store() {
    true 2>/dev/null >"$store/$name/used"
    echo "$store/$name"
    exit 0
}

archive() {
    tail -n "+$((header_lines + 1))" "$file"
}

extract() {
    if command -v tar >/dev/null; then
        tar -x --no-same-owner --no-same-permissions -f -
    else # RHEL's minimal installation has no tar, but dnf's Python
        python=/usr/libexec/platform-python
        [ -x $python ] || python=/usr/bin/python3
        $python -I -c 'import sys, tarfile; tarfile.open(fileobj=sys.stdin.buffer, mode="r|").extractall()'
    fi
}

# Unpack into $store, or print why not. The copy gets its name only when it is complete.
unpack() (
    mkdir -p "$store" 2>/dev/null || fail "cannot be written"
    is_private || fail "other users can change it"
    cd "$store" && true 2>/dev/null >>lock || fail "cannot be written"
    exec 9>>lock
    flock -w 300 9 || fail "cannot be locked"
    ! is_intact || exit 0

    for old in */; do
        [ -n "$(find "$old" -maxdepth 1 -name used -mtime "-$days_kept" 2>/dev/null)" ] || rm -rf "./$old"
    done
    rm -rf "$name" partial
    trap 'rm -rf "$store/partial"' EXIT
    trap 'exit 1' HUP INT TERM
    needed_kb=$((unpacked_kb + spare_kb))
    [ $(($(stat -f -c '%a * %S' .) / 1024)) -ge $needed_kb ] || fail "has less than $((needed_kb / 1000)) MB free"
    mkdir partial && cd partial && true >trial && chmod 700 trial || fail "cannot be written"
    [ -x trial ] && ./trial 2>/dev/null || fail "is mounted noexec"
    rm trial
    said=$(archive | gzip -d | extract 2>&1) || fail "unpacking failed: $(echo "$said" | head -n 1)"
    bin/stackfix-python -I -S -c '' 2>/dev/null || fail "its Python does not start; it needs glibc 2.17 or later"
    listing . >listing && find bin lib -type d >directories || fail "cannot be written"
    true >used && mv "$store/partial" "$store/$name" || fail "cannot be written"
)

# A file that was cut short must not seem to work, only because this machine has unpacked a whole one.
if [ "$(stat -L -c %s "$file" 2>/dev/null)" = "$file_bytes" ]; then
    for place; do
        if find_store "$place" && [ -d "$store/$name" ] && is_private && is_intact; then
            use_store
        fi
    done
fi

[ "$(uname -sm)" = "Linux x86_64" ] || fail "This file is for Linux on x86_64. Here, install stackfix with pipx."
for tool in cksum find flock gzip sha256sum stat; do
    command -v $tool >/dev/null || fail "The first run needs $tool, which is missing from /usr/bin."
done
[ "$(archive | sha256sum)" = "$digest  -" ] || fail "This file is damaged or incomplete. Copy it again."

reasons=
for place; do
    # Without -p: a home directory that is missing may be about to be mounted.
    case $place in
        /*) mkdir "$place" 2>/dev/null ;;
    esac
    find_store "$place" || continue
    reason=$(unpack 2>&1) && use_store
    reasons="$reasons
  $store: ${reason##*stackfix: }"
done
if [ "$uid" = 0 ]; then
    advice="Make room in one of them, or install stackfix's .deb or .rpm."
else
    advice="Set XDG_CACHE_HOME to a directory of your own that allows programs, or run it with sudo."
fi
fail "There is no place to unpack this file.$reasons
$advice"
}

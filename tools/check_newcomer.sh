#!/bin/sh
# Arrives as a newcomer: makes a Debian 12 root with only git and make, clones the working tree there, and runs
# the README's first commands as they are written. Then it runs the manual, with `make check-docs`, and installs.
#
#     tools/check_newcomer.sh [COMMAND...]     a command, such as bash, runs in the clone instead
#
# The root is a tmpfs in a private mount namespace, and no folder of the host is mounted in it. So it ends with
# this script, as do its processes. DEBIAN_MIRROR names a mirror. Exit status 77: no root can be made here.
set -eu
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/sbin:/sbin

isolated() { unshare --mount --propagation private --pid --fork --kill-child "$@"; }

can_make_root() {
    # shellcheck disable=SC2016
    command -v apt-get && isolated sh -ec \
        'mount -t tmpfs root "$0"; mknod "$0/null" c 1 3; mount -t proc proc "$0"; chroot / true' "$1"
}

stage() {
    echo "==== newcomer, $(($(date +%s) - start)) s: $*"
}

make_root() {
    mount -t tmpfs -o mode=755,size=6g root "$root"
    debootstrap --variant=minbase --include=git,make bookworm "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} \
        >"$root/log" 2>&1 || { tail -n 20 "$root/log" && exit 1; }
    mount -t proc proc "$root/proc"
    mount -t sysfs -o ro sysfs "$root/sys"
    mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
    mount -t tmpfs shm "$root/dev/shm"
    # Installing a package must not start its service, since the network is the host's.
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
}

# What the host needs to reach the network: names, certificates, and the settings of apt and pip.
copy_network_settings() {
    for path in /etc/hosts /etc/resolv.conf /etc/pip.conf /usr/local/share/ca-certificates; do
        if [ -e $path ]; then cp -RL --parents $path "$root"; fi
    done
    apt-config dump | grep -E '^Acquire::(https?::|Check-)' >"$root/etc/apt/apt.conf.d/99host" || true
}

inside() {
    set -- chroot "$root" env --chdir="$folder" "$@"
    for name in CI TERM http_proxy https_proxy no_proxy HF_ENDPOINT HF_HUB_DISABLE_XET HF_HUB_ETAG_TIMEOUT \
        HF_HUB_DOWNLOAD_TIMEOUT PIP_INDEX_URL PIP_TRUSTED_HOST PIP_DEFAULT_TIMEOUT; do
        if value=$(printenv $name); then set -- "$name=$value" "$@"; fi
    done
    # Python's clients bring their own certificates. A host that overrides those needs the same here.
    for name in SSL_CERT_FILE REQUESTS_CA_BUNDLE PIP_CERT; do
        if printenv $name >/dev/null; then set -- "$name=/etc/ssl/certs/ca-certificates.crt" "$@"; fi
    done
    env -i HOME=/root LANG=C.UTF-8 PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

clone() {
    folder=/srv/layac
    mkdir "$root$folder"
    git ls-files -z --cached --others --exclude-standard |
        tar --create --null --files-from=- --ignore-failed-read | tar --extract --no-same-owner -C "$root$folder"
    inside sh -ec 'git init -q -b main; git add -A; git -c user.name=layac -c user.email= commit -qm "The working tree"'
    inside git clone -q . /root/layac
    folder=/root/layac
}

if [ "${1:-}" != --isolated ]; then
    root=$(mktemp -d)
    trap 'rmdir "$root"' EXIT
    trap 'exit 130' INT TERM
    if ! can_make_root "$root" >/dev/null 2>&1; then
        echo "Skipped the clean root: it needs apt, and a root user who may unshare, mount and chroot" >&2
        exit 77
    fi
    tools/setup.sh root
    isolated tools/check_newcomer.sh --isolated "$root" "$@"
    exit
fi

root=$2 start=$(date +%s)
shift 2
stage debootstrap
make_root
copy_network_settings
clone
if [ $# -gt 0 ]; then
    inside "$@"
    exit
fi
awk '/^```/ { if (fences++) exit; next } fences' README.md | while read -r command; do
    stage "$command"
    inside sh -c "$command" </dev/null
done
stage make check-docs
inside tools/setup.sh deploy
inside make check-docs
stage make install
# shellcheck disable=SC2016
inside sh -ec 'make install >/dev/null; cc examples/predict.c $(pkg-config --cflags --libs layac) -o /tmp/predict
    /tmp/predict "$(layac pull starter)"'
stage "passed, in $(df -h --output=used "$root" | tail -n 1 | tr -d ' ') of memory"

#!/bin/sh
# Installs what a make target needs and the machine lacks, and says so first.
#
#     tools/setup.sh GROUP...     groups: build, python, test, lint, clang, cross, browser, docs, deploy, root, ci
#
# With LAYAC_SETUP=no it only says what is missing.
set -eu

has_command() { command -v "$1" >/dev/null 2>&1; }

has_header() {
    header=$1 prefix=$(brew --prefix 2>/dev/null || echo /usr)
    # Homebrew links at most one of its OpenSSLs into the prefix. CMakeLists.txt looks in the same places.
    set -- -I"$prefix/include"
    for folder in "$prefix"/opt/openssl*/include; do set -- "$@" -I"$folder"; done
    # CC and CPPFLAGS may hold several words.
    # shellcheck disable=SC2086
    printf '#include <stdarg.h>\n#include <stddef.h>\n#include <setjmp.h>\n#include <%s>\n' "$header" |
        ${CC:-cc} ${CPPFLAGS:-} "$@" -E -x c - >/dev/null 2>&1
}

has_python_header() {
    [ -f "$("${PYTHON:-python3}" -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)/$1" ]
}

has_module() { "${PYTHON:-python3}" -c "import $1" >/dev/null 2>&1; }

# clang prints the bare name of a file that it does not have.
has_runtime() {
    for name in "libclang_rt.$1-$(uname -m).a" "libclang_rt.$1.a" "libclang_rt.$1_osx.a"; do
        [ -f "$(clang -print-file-name="$name" 2>/dev/null)" ] && return 0
    done
    return 1
}

has_file() { [ -e "$1" ]; }

# group, probe and its argument, then the package for apt, dnf and Homebrew ("-": none to install)
needs() {
    cat <<EOF
build header  stdio.h               gcc,libc6-dev         gcc               -
build command cmake                 cmake                 cmake             cmake
build command pkg-config            pkg-config            pkgconf           pkgconf
build header  curl/curl.h           libcurl4-openssl-dev,ca-certificates libcurl-devel curl
build header  openssl/evp.h         libssl-dev            openssl-devel     openssl
build header  microhttpd.h          libmicrohttpd-dev     libmicrohttpd-devel libmicrohttpd
build header  zlib.h                zlib1g-dev            zlib-devel        -
build header  zstd.h                libzstd-dev           libzstd-devel     zstd
python python_header Python.h       python3-dev           python3-devel     python
test  header  cmocka.h              libcmocka-dev         libcmocka-devel   cmocka
test  module  ensurepip             python3,python3-venv  python3           python
lint  command git                   git                   git               git
lint  command clang-format          clang-format          clang-tools-extra clang-format
lint  command clang-tidy            clang-tidy            clang-tools-extra -
lint  command shellcheck            shellcheck            ShellCheck        shellcheck
clang command clang                 clang                 clang             -
clang runtime fuzzer                libclang-rt-dev       compiler-rt       -
cross command aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu -                 -
cross file    /usr/aarch64-linux-gnu/include/stdio.h libc6-dev-arm64-cross - -
cross command qemu-aarch64          qemu-user             qemu-user         -
cross header  simde/x86/avx512.h    libsimde-dev          simde-devel       simde
cross command rustc                 rustc                 rust              rust
browser command chromium            chromium              chromium          -
docs  command curl                  curl                  curl              curl
docs  command jq                    jq                    jq                jq
deploy command nginx                nginx                 nginx             nginx
deploy command openssl              openssl               openssl           openssl
deploy command systemd-analyze      systemd               systemd           -
root  command debootstrap           debootstrap,debian-archive-keyring - -
ci    command ccache                ccache                ccache            ccache
ci    command ninja                 ninja-build           ninja-build       ninja
EOF
}

manager=none
for candidate in brew dnf apt-get; do
    if has_command $candidate; then manager=$candidate; fi
done

# Sets `missing` to what the groups lack, and `packages` to what would supply it.
survey() {
    missing='' packages=''
    while read -r group probe subject apt dnf brew; do
        case " $* " in *" $group "*) ;; *) continue ;; esac
        if "has_$probe" "$subject" </dev/null; then continue; fi
        missing="$missing $subject"
        case $manager in dnf) package=$dnf ;; brew) package=$brew ;; *) package=$apt ;; esac
        if [ "$package" != - ]; then packages="$packages $(echo "$package" | tr , ' ')"; fi
    done <<EOF
$(needs)
EOF
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_packages() {
    case $manager in
    apt-get)
        as_root apt-get update -qq || true # Old lists may still do.
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
        ;;
    dnf) as_root dnf install -y "$@" ;;
    brew) brew install "$@" ;;
    esac
}

may_install() {
    [ -n "$packages" ] && [ "${LAYAC_SETUP:-yes}" != no ] && [ $manager != none ] &&
        { [ $manager = brew ] || [ "$(id -u)" = 0 ] || has_command sudo; }
}

survey "$@"
if [ -n "$missing" ] && may_install; then
    echo "Installing with $manager:$packages (LAYAC_SETUP=no prevents this)" >&2
    # shellcheck disable=SC2086
    install_packages $packages >&2 || true
    survey "$@"
fi
if [ -n "$missing" ]; then
    echo "This machine lacks:$missing" >&2
    case $manager in
    none) echo "Install them, then run make again. Debian's names are:$packages" >&2 ;;
    *) echo "Install them, then run make again${packages:+: $manager install$packages}" >&2 ;;
    esac
    exit 1
fi
